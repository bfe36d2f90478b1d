import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from kilowatch.errors import KilowatchError, UnavailableError
from kilowatch.lightcurves.merge import MAX_POINTS
from kilowatch.lightcurves.points import is_positive_detection
from kilowatch.stream.connect import FORMAT_KEY
from tests.scenes import MERGER_JD, Scene, alert, dump, row


def clashing_alerts(rng):
    """Few objects and exposures, so that limits, copies, twins and forced fluxes all collide."""

    def exposure():
        return rng.randrange(12) / 4, rng.choice([1, 2])

    def history_row():
        days, fid = exposure()
        if rng.random() < 0.5:
            return row(days, fid=fid, diffmaglim=rng.choice([20.1, 20.2]))
        return row(days, rng.uniform(18, 20), fid, candid=rng.choice([None, 5, 6]))

    def forced_row():
        days, fid = exposure()
        return row(
            days, fid=fid, forcediffimflux=rng.gauss(0, 50), forcediffimfluxunc=30, magzpsci=26
        )

    for _ in range(150):
        days, fid = exposure()
        history = [history_row() for _ in range(rng.randrange(5))]
        fields = {"fid": fid, "drb": rng.choice([0.1, 0.9]), "ra": rng.uniform(150, 150.0001)}
        yield alert(
            f"ZTF{rng.randrange(8)}", days, rng.uniform(18, 20), history, [forced_row()], **fields
        )


def stores_after_two_racing_workers(new_scene, client, packets, rng):
    new_scene().send(*packets)
    expected = dump(client)
    workers = [new_scene(alerts={"batch_size": size}) for size in (3, 17)]
    repeated = packets + rng.choices(packets, k=len(packets) // 2)
    rng.shuffle(repeated)
    with ThreadPoolExecutor() as threads:
        list(threads.map(lambda n: workers[n].send(*repeated[n::2]), (0, 1)))
    return dump(client), expected


@pytest.mark.parametrize("seed", range(4))
def test_shuffled_repeated_input_and_two_workers_leave_the_same_store(
    new_scene, shared_redis, seed
):
    rng = random.Random(seed)
    packets = list(clashing_alerts(rng))
    got, expected = stores_after_two_racing_workers(new_scene, shared_redis.client, packets, rng)
    assert got == expected
    assert len(expected) > 8


def test_the_same_holds_for_real_packets(new_scene, shared_redis, real_packets):
    rng, client = random.Random(0), shared_redis.client
    got, expected = stores_after_two_racing_workers(new_scene, client, real_packets, rng)
    assert got == expected


def test_a_write_between_another_workers_read_and_write_is_kept(new_scene, monkeypatch):
    slow, quick = new_scene(), new_scene()
    write, intruders = slow.store.curves._write, [alert(days=1)]

    def interrupted(*arguments):
        if intruders:
            quick.send(intruders.pop())
        return write(*arguments)

    monkeypatch.setattr(slow.store.curves, "_write", interrupted)
    assert slow.verdict(alert(days=2), alert("ZTF23b"), alert(days=3))["n_detections"] == 3
    assert len(slow.curve()) == 3


def test_the_cap_keeps_the_first_detection_in_any_order(new_scene):
    def month(start):
        history = [row(start + n / 30, 19 if n % 3 else None, 1 + n % 2) for n in range(900)]
        return alert(days=start + 30, history=history)

    packets = [month(start) for start in (0, 31, 62, 93)]
    forwards = new_scene().send(*packets).curve()
    backwards = new_scene().send(*reversed(packets)).curve()
    assert forwards.tobytes() == backwards.tobytes()
    assert 2000 < len(forwards) <= MAX_POINTS
    assert forwards[is_positive_detection(forwards)]["jd"][0] == MERGER_JD + 1 / 30
    assert forwards["jd"][-1] == MERGER_JD + 123


def test_only_objects_that_never_passed_expire_in_days(scene, shared_redis):
    scene.send(alert("never", drb=0), alert("once"), alert("once", days=2, drb=0))
    client = shared_redis.client
    days = {name: client.ttl(*client.keys(f"*:{name}")) / 86400 for name in ("never", "once")}
    assert days == pytest.approx({"never": 7, "once": 90}, abs=0.01)


def test_a_store_of_a_newer_format_is_refused(scene, shared_redis):
    shared_redis.client.set(FORMAT_KEY, '{"version": 2, "programids": [1]}')
    with pytest.raises(KilowatchError, match="format version 2"):
        scene.send(alert())
    assert not len(scene.curve())


def test_a_store_never_serves_two_sets_of_programmes(new_scene):
    new_scene().send(alert())
    private = new_scene(keep=True, alerts={"programids": [1, 2]}, output={"prefix": "private"})
    with pytest.raises(KilowatchError, match=r"holds programids \[1\]"):
        private.send(alert(programid=2))


def test_a_full_store_is_unavailable_and_the_alert_is_not_dead_lettered(start_redis):
    server = start_redis()
    with Scene(server.url) as scene:
        scene.send(alert("first"))
        server.client.config_set("maxmemory", 1)
        with pytest.raises(UnavailableError, match="full"):
            scene.send(alert())
        server.client.config_set("maxmemory", 0)
        assert scene.verdict(alert())["n_detections"] == 1
        assert not scene["dead-letter"]
