"""Each fault strikes in the middle of a search, which must end as if it had not."""

import json
import random
import shutil

import pytest

from kilowatch.lab.notices import Blob
from tests.integration.deployment import Deployment, parts, search
from tests.integration.kills import survive_kills
from tests.scenes import MERGER_JD, alert, notice, row, standing
from tests.servers import wait_until


@pytest.fixture
def deployment(tmp_path, kafka, store):
    with Deployment(tmp_path, kafka, store.url, store=store.settings) as made:
        yield made


def wait_until_down(crew, dependency, words=""):
    def are_down():
        states = (worker.dependencies().get(dependency, "") for worker in crew)
        return all(state.startswith("down") and words in state for state in states)

    wait_until(are_down)
    assert all(worker.alive() and not worker.ready() for worker in crew)


def test_kill_9_at_random_moments(tmp_path, kafka, store):
    survive_kills(tmp_path, kafka, store, kills=4, seed=1)


def test_workers_joining_and_leaving(deployment):
    messages = search(random.Random(2), 300, events=4)
    workers = list(deployment.crew())
    for part, change in zip(parts(messages, 4), "++--", strict=True):
        deployment.send(part)
        if change == "+":
            workers.append(deployment.worker())
        else:
            workers[0].stop()
            assert workers.pop(0).process.returncode == 0
    deployment.assert_nothing_lost(messages)


def test_redis_restarted_and_then_full(deployment, store):
    messages = search(random.Random(3), 200, events=4)
    first, second, third = parts(messages, 3)
    crew = deployment.crew()
    deployment.send(first)
    deployment.drain()

    store.kill()
    deployment.send(second)
    wait_until_down(crew, "alerts_processing", "store")
    assert deployment.kafka.committed(deployment.prefix, deployment.alerts) <= len(first)
    store.start()
    deployment.drain()

    store.configure("maxmemory", 1)
    deployment.send(third)
    wait_until_down(crew, "alerts_processing", "full")
    store.configure("maxmemory", 0)
    deployment.assert_nothing_lost(messages)
    wait_until(crew.ready)


def test_an_emptied_redis_forgets_no_event_retraction_or_candidate(deployment, store):
    other = {"event_id": "S230601z"}
    before = [
        notice(),
        notice(**other),
        notice("RETRACTION", None, **other),
        alert("moved", ra=146),
    ]
    before += [alert("kept", ra=152, history=[row(-1)]), alert("old", ra=152)]
    deployment.crew()
    deployment.send(before)
    deployment.drain()
    before.append(alert("old", days=2, ra=152, history=[row(-1, 19)]))
    deployment.send(before[-1:])
    deployment.drain()

    store.lose_data()
    store.start()
    shifted = notice("UPDATE", Blob(154, 20), 30)
    after = [shifted, notice("UPDATE", minutes=99, **other), alert("new", ra=152)]
    deployment.send(after)

    deployment.assert_nothing_lost(before + after)
    assert {name for _, name in standing(deployment.read("gw"))} == {"kept", "new"}


def test_a_curve_travels_once_and_restores_the_candidates_of_every_event(deployment, store):
    names = ["S230601a", "S230601b", "S230601c"]
    before = [notice(event_id=name) for name in names]
    deployment.crew()
    deployment.send(before)
    deployment.drain()
    before.append(alert("kept", ra=152, history=[row(-1)]))
    deployment.send(before[-1:])
    deployment.drain()
    records = deployment.kafka.read(f"{deployment.prefix}.gw", len(names))
    assert [bool(each.headers()) for each in records] == [True, False, False]

    store.lose_data()
    store.start()
    after = [notice("RETRACTION", None, 30), notice("UPDATE", Blob(154, 20), 30, event_id=names[2])]
    deployment.send(after)

    deployment.assert_nothing_lost(before + after)
    assert set(standing(deployment.read("gw"))) == {(name, "kept") for name in names[1:]}


def test_a_refilled_store_still_names_a_veto_and_a_telescope(deployment, store, tmp_path):
    deployment.crew()
    deployment.send([notice(), alert("kept")])
    deployment.drain()
    deployment.send([alert("kept", days=2, drb=0.01)])
    deployment.drain()
    (table := tmp_path / "kept.csv").write_text(f"jd,fid,mag,magerr\n{MERGER_JD + 3},2,20,0.1")
    deployment.command("photometry", "add", table, "--object", "kept", "--origin", "LT")

    store.lose_data()
    store.start()
    deployment.send([notice("UPDATE", Blob(151, 20), 30)])
    deployment.drain()
    assert standing(deployment.read("gw"))["S230601a", "kept"]["origin"] == "LT"
    assert "Veto bogus" in deployment.command("explain", "kept")


def test_a_notice_that_a_full_store_refuses_leaves_no_copy(deployment, store):
    crew = deployment.crew()
    deployment.send([notice()])
    deployment.drain()
    store.configure("maxmemory", 1)
    assert "full" in deployment.command("gw", "retract", "S230601a", status=1)
    deployment.send([notice("UPDATE", minutes=30)])
    wait_until(
        lambda: any("full" in each.dependencies().get("notices_processing", "") for each in crew)
    )
    store.configure("maxmemory", 0)
    deployment.drain()
    assert deployment.kafka.count(f"{deployment.prefix}.notices") == 2


def test_a_redis_that_loses_its_last_writes_forgets_no_notice(deployment, store, tmp_path):
    gone = {"event_id": "S230601z"}
    first = [notice(), notice(**gone), alert("left", ra=146), alert("kept", ra=152)]
    lost = [notice("UPDATE", Blob(154, 20), 30), notice("RETRACTION", None, 30, **gone)]
    lost += [notice(event_id="S230601y"), alert("found", ra=152)]
    after = [alert("left", days=2, ra=146), alert("new", ra=152), alert("joins", ra=158)]
    crew = deployment.crew()
    deployment.send(first)
    deployment.drain()
    wait_until(crew.ready)
    store.stop()
    for number, node in enumerate(store.nodes):
        shutil.copytree(node.folder / "appendonlydir", tmp_path / f"copy{number}")
    store.start()
    deployment.send(lost)
    deployment.drain()

    store.lose_data()
    for number, node in enumerate(store.nodes):
        shutil.copytree(tmp_path / f"copy{number}", node.folder / "appendonlydir")
    store.start()
    deployment.send(after)
    deployment.drain()

    def listed():
        events = map(json.loads, deployment.command("gw", "list", "--json").splitlines())
        return {each["event_id"]: (each["state"], each["candidates"]) for each in events}

    expected = {"S230601a": ("active", 4), "S230601y": ("active", 4), "S230601z": ("retracted", 0)}
    wait_until(lambda: listed() == expected)
    wait_until(lambda: len(standing(deployment.read("gw"))) == 8)
    deployment.assert_nothing_lost(first + lost + after)


def test_since_reads_the_alerts_of_an_emptied_redis_again(deployment, store):
    messages = search(random.Random(4), 100)
    first, second = parts(messages, 2)
    crew = deployment.crew()
    deployment.send(first)
    deployment.drain()
    verdicts = len(deployment.read("classified"))
    crew.stop()
    store.lose_data()
    store.start()

    deployment.crew("--since", "2020-01-01")
    deployment.read("classified", at_least=2 * verdicts)
    deployment.send(second)
    deployment.assert_nothing_lost(messages)


def test_the_output_cluster_away_and_then_the_input_restarted(tmp_path, kafka, start_kafka, store):
    messages, output = search(random.Random(5), 200, events=4), start_kafka()
    first, second, third = parts(messages, 3)
    with Deployment(tmp_path, kafka, store.url, output, store=store.settings) as deployment:
        crew = deployment.crew()
        deployment.send(first)
        deployment.drain()

        output.kill()
        deployment.send(second)
        wait_until_down(crew, "alerts_processing", "cannot publish")
        assert kafka.committed(deployment.prefix, deployment.alerts) <= len(first)
        output.start()

        kafka.stop()
        wait_until_down(crew, "alerts")
        kafka.start()
        deployment.send(third)
        deployment.assert_nothing_lost(messages)
        wait_until(crew.ready)


@pytest.mark.parametrize("seed", [6, 7])
def test_every_order_ends_in_the_same_candidates_with_several_workers(deployment, seed):
    messages = search(random.Random(0), 150, events=4)
    repeated = messages + messages[::5]
    random.Random(seed).shuffle(repeated)
    workers = *deployment.crew(), deployment.worker()
    wait_until(lambda: all(worker.ready() for worker in workers))
    for part in parts(repeated, 12):
        deployment.send(part)
    deployment.assert_nothing_lost(messages)


def test_three_workers_on_a_redis_cluster(tmp_path, kafka, redis_cluster):
    messages = search(random.Random(8), 400, events=4)
    with Deployment(tmp_path, kafka, redis_cluster.url, store=redis_cluster.settings) as deployment:
        crew = deployment.crew()
        for part in parts(messages, 8):
            deployment.send(part)
        deployment.assert_nothing_lost(messages)
        assert all(node.client.dbsize() > 20 for node in redis_cluster.nodes)
        assert [worker.metric("alerts_read_total") > 0 for worker in crew] == [True] * 3
        assert crew.ready()
        listed = deployment.command("gw", "candidates", "S2306000", "--json").splitlines()
        expected = [key for key in standing(deployment.read("gw")) if key[0] == "S2306000"]
        assert len(listed) == len(expected) > 0
