"""Candidates through an event's life, with the inputs that have broken other brokers."""

import itertools
import random
from dataclasses import replace
from datetime import timedelta

import pytest

from kilowatch.errors import UnavailableError
from kilowatch.gw.watch import state_at
from kilowatch.lab.notices import Blob
from tests.scenes import (
    ELSEWHERE,
    HERE,
    MERGER,
    MERGER_JD,
    alert,
    notice,
    row,
    scattered_alerts,
    standing,
)

RETRACTION = notice("RETRACTION", None, minutes=60)
MOVED = notice("UPDATE", ELSEWHERE, minutes=30)
FUTURE = notice("UPDATE", ELSEWHERE, minutes=10**8)
FORCED = {"forcediffimfluxunc": 20, "magzpsci": 26}


def statuses(scene):
    return [(each["object_id"], each["status"], each["reason"]) for each in scene["gw"]]


def test_live_matching_and_look_back_give_the_same_record(new_scene):
    inside, outside = alert("in", history=[row(-1)]), alert("out", ra=170)
    live = new_scene().send(notice(), inside, outside)["gw"]
    assert new_scene().send(inside, outside, notice())["gw"] == live
    (candidate,) = live
    assert (candidate["object_id"], candidate["days_since_merger"]) == ("in", 1)
    assert candidate["credible_level"] < 0.01
    assert candidate["distance_mpc"] == pytest.approx(100, rel=0.01)
    assert candidate["absolute_mag"] == pytest.approx(19 - 35, abs=0.02)
    assert candidate["redshift"] == pytest.approx(0.0222, abs=2e-4)
    assert candidate["models"]["classifier"].endswith("paper_z")
    assert "unconfirmed" in candidate["flags"]


@pytest.mark.parametrize(
    ("fields", "flag"),
    [
        ({"jdstarthist": MERGER_JD - 1000}, "old_jdstarthist"),
        ({"history": [row(-100, 18)]}, "old_detection"),
        ({"history": [row(-0.5, 20.8, sigmapsf=0.3)]}, "weak_detection_before_merger"),
        ({"history": [row(-0.5, 18, rb=0.1, drb=None)]}, "weak_detection_before_merger"),
        ({"history": [row(-0.5, 18, ssdistnr=0, ssmagnr=18)]}, "weak_detection_before_merger"),
        ({"history": [row(-0.5, 18, isdiffpos="f")]}, "weak_detection_before_merger"),
        ({"forced": [row(-1, forcediffimflux=60, **FORCED)]}, "unconfirmed"),
    ],
)
def test_old_or_weak_evidence_is_only_a_flag(scene, fields, flag):
    (candidate,) = scene.send(notice(), alert(**fields))["gw"]
    assert flag in candidate["flags"]
    assert (candidate["status"], candidate["n_detections"]) == ("active", 1)


@pytest.mark.parametrize(
    "fields",
    [
        {"days": -0.1},
        {"days": 5.1},
        {"drb": 0.1},
        {"dec": 25.2},
        {"history": [row(-29, 20)]},
        {"forced": [row(-1, forcediffimflux=200, **FORCED)]},
    ],
)
def test_what_is_never_a_candidate_is_never_published(scene, fields):
    assert not scene.send(notice(), alert(**fields), MOVED, RETRACTION)["gw"]


def test_an_update_ranks_again_admits_and_withdraws(scene):
    scene.send(notice(), alert("left", ra=147), alert("stays", ra=153), alert("joins", ra=158))
    before = standing(scene["gw"])["S230601a", "stays"]
    scene.send(notice("UPDATE", Blob(155, 20), minutes=30))
    after = standing(scene["gw"])["S230601a", "stays"]
    assert scene.active() == {"stays", "joins"}
    assert ("left", "withdrawn", "outside_localization") in statuses(scene)
    assert after["gw_priority"] > before["gw_priority"]
    assert after["id"] != before["id"]
    assert after["revision"] == scene["events"][-1]["revision"] != before["revision"]
    assert {each.object_id for each in scene.store.events.candidates("S230601a")} == scene.active()


@pytest.mark.parametrize("since", [[], [alert("stays", days=7, ra=153)]], ids=["empty", "regrown"])
def test_a_candidate_whose_curve_is_lost_is_judged_by_its_position(scene, shared_redis, since):
    scene.send(notice(), alert("left", ra=147), alert("stays", ra=153))
    client = shared_redis.client
    assert client.delete(*client.keys("*}:left"), *client.keys("*}:stays")) == 2
    assert scene.send(*since, notice("UPDATE", Blob(155, 20), minutes=30)).active() == {"stays"}
    assert not scene.send(RETRACTION).active()


def test_a_retraction_withdraws_all_for_good(scene):
    scene.send(notice(), alert(), RETRACTION, notice("UPDATE", minutes=600), alert(days=2))
    assert statuses(scene) == [("ZTF23a", "active", None), ("ZTF23a", "withdrawn", "retracted")]
    assert [event["state"] for event in scene["events"]] == ["active", "retracted"]


def test_a_retraction_before_its_preliminary(scene):
    scene.send(alert(), RETRACTION, notice("PRELIMINARY"), alert(days=2))
    assert not scene["gw"]
    assert [event["state"] for event in scene["events"]] == ["retracted"]


@pytest.mark.parametrize("days", [2, 20])
def test_a_later_alert_that_reveals_an_earlier_detection_withdraws_once(scene, days):
    scene.send(notice(), alert(), alert(days=days, history=[row(-2, 19)]), alert(days=days + 1))
    assert [status[1:] for status in statuses(scene)] == [
        ("active", None),
        ("withdrawn", "detected_before_merger"),
    ]


def test_a_later_veto_is_only_a_flag(scene):
    first, second = scene.send(notice(), alert(), alert(days=2, drb=0.1))["gw"]
    assert (second["status"], second["candid"], second["vetoes"]) == ("active", first["candid"], [])
    assert "later_veto" in second["flags"]
    assert second["id"] != first["id"]


def test_a_bogus_twin_does_not_hide_a_candidate(scene):
    assert scene.send(alert(candid=1), alert(candid=2, drb=0), notice()).active() == {"ZTF23a"}


def test_a_candidate_is_followed_for_14_days_and_then_its_event_expires(scene):
    def state():
        (event,) = scene.store.events.events()
        return state_at(event, scene.store.recent.latest_jd(), scene.settings.gw)

    scene.send(notice(), alert(), alert(days=13.9))
    assert state() == "active"
    scene.send(alert(days=14.1))
    assert state() == "expired"
    assert [each["days_since_merger"] for each in scene["gw"]] == [1, 13.9]


def test_a_burst_is_matched_on_the_sky_alone(scene):
    burst = notice(blob=replace(HERE, distance_mpc=None), classification={}, properties={})
    (candidate,) = scene.send(burst, alert())["gw"]
    assert [candidate[name] for name in ("distance_mpc", "absolute_mag", "redshift")] == [None] * 3
    assert 0 < candidate["gw_priority"] < 1


def test_a_host_gives_its_redshift_and_a_level_in_volume(new_scene, tmp_path):
    catalogue = tmp_path / "galaxies.csv"
    catalogue.write_text("name,ra,dec,z\nNGC 1,150.001,20,0.025\n")
    hosts = {"catalogue": catalogue, "name_column": "name", "redshift_column": "z"}
    scene = new_scene(hosts=hosts).send(notice(), alert())
    for record in (*scene["priority"], *scene["gw"]):
        assert (record["host"]["name"], record["redshift"]) == ("NGC 1", 0.025)
        assert record["models"]["classifier"].endswith("paper_z")
    assert 0 < scene["gw"][0]["credible_level_3d"] < 0.5


@pytest.mark.parametrize("event_id", ["MS230601a", "TS230601a"])
def test_mock_events_stay_out_unless_admitted(new_scene, event_id):
    messages = notice(event_id=event_id), alert()
    scene = new_scene().send(*messages)
    assert not scene["gw"] + scene["events"]
    assert new_scene(gw={"admit_mock": True}).send(*messages).active() == {"ZTF23a"}


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"significant_only": True}, "not significant"),
        ({"min_has_ns": 0.5}, "HasNS is 0.1"),
        ({"max_area90_deg2": 100}, "gw.max_area90_deg2"),
    ],
)
def test_no_real_event_is_skipped_unless_a_setting_says_so(new_scene, settings, reason):
    poor = notice("UPDATE", Blob(150, 20, 9, 9), 30, significant=False, properties={"HasNS": 0.1})
    assert new_scene().send(notice(), alert(), poor).active() == {"ZTF23a"}
    scene = new_scene(gw=settings).send(notice(), alert(), poor)
    assert statuses(scene)[-1] == ("ZTF23a", "withdrawn", "event_skipped")
    assert reason in scene["events"][-1]["reason"]


@pytest.mark.parametrize(
    "broken",
    [MOVED[:-100], MOVED.replace(b"U0lNUExF", b"AAAAAAAA"), notice("UPDATE", None, 30), FUTURE],
    ids=["cut short", "damaged map", "no map", "from the future"],
)
def test_a_broken_notice_leaves_the_previous_revision_in_force(scene, broken):
    scene.send(notice(), broken, alert())
    (letter,) = scene["dead-letter"]
    assert letter["kind"] == "notice"
    assert (len(scene["events"]), scene.active()) == (1, {"ZTF23a"})


def test_a_notice_of_2_mb_and_a_broken_one(new_scene, test_data):
    large = (test_data / "data/gw_notices/mock/MS181101ab-ext-update.json").read_bytes()
    scene = new_scene(gw={"admit_mock": True}).send(large[:-9], large)
    assert scene["dead-letter"][0]["size_bytes"] > 2_000_000
    assert [event.skymap for event in scene.store.events.events()] == ["combined"]


def life_of_two_events(rng):
    later = MERGER + timedelta(days=1.5)
    messages = [
        notice("PRELIMINARY", Blob(147, 20), 1),
        notice("INITIAL", Blob(153, 20), 30),
        notice("UPDATE", Blob(150, 21), 30),
        notice(event_id="S230602b", merger=later),
        notice(event_id="S230601c"),
        notice("RETRACTION", None, 60, "S230601c"),
    ]
    return [*messages, *scattered_alerts(rng, 25, (143, 157), (17, 23))]


@pytest.mark.parametrize("seed", range(5))
def test_every_order_ends_in_the_same_records(new_scene, seed):
    rng = random.Random(seed)
    messages = life_of_two_events(rng)
    expected = standing(new_scene().send(*messages)["gw"])
    assert {event for event, _ in expected} == {"S230601a", "S230602b"}
    for _ in range(3):
        shuffled = messages + rng.choices(messages, k=15)
        rng.shuffle(shuffled)
        published = new_scene().send(*shuffled)["gw"]
        assert standing(published) == expected
        assert new_scene(alerts={"batch_size": 1}).send(*shuffled)["gw"] == published


def interrupt_before_command(scene, number, intruder, monkeypatch):
    """Runs `intruder` before the nth round trip, and then puts an entry in the list returned."""
    run, counter, happened = scene.store.database.run, itertools.count(), []

    def interrupted(commands, **options):
        if next(counter) == number:
            happened.append(True)
            intruder()
        return run(commands, **options)

    monkeypatch.setattr(scene.store.database, "run", interrupted)
    return happened


@pytest.mark.parametrize(
    ("before", "racing", "expected"),
    [
        ([], [alert(), notice()], {"ZTF23a"}),
        ([notice()], [alert(), MOVED], set()),
        ([notice()], [alert(), RETRACTION], set()),
        ([notice()], [alert(), alert(days=2, history=[row(-1, 19)])], set()),
        ([alert()], [notice(), MOVED], set()),
        ([alert(), MOVED], [notice(minutes=40), alert(days=2, history=[row(-1, 19)])], set()),
    ],
    ids=["first notice", "update", "retraction", "revealing alert", "two notices", "look-back"],
)
@pytest.mark.parametrize("direction", [1, -1])
def test_another_worker_may_act_between_any_two_steps(
    new_scene, monkeypatch, before, racing, expected, direction
):
    mine, theirs = racing[::direction]
    for step in itertools.count():
        other, scene = new_scene().send(*before), new_scene(keep=True)
        happened = interrupt_before_command(
            scene, step, lambda o=other: o.send(theirs), monkeypatch
        )
        scene.send(mine)
        if not happened:
            break
        assert {name for _, name in standing(scene["gw"] + other["gw"])} == expected
    assert step > 3


def test_a_worker_may_be_overtaken_and_then_die(new_scene, monkeypatch):
    def die():
        raise UnavailableError("killed")

    mine, revealing = alert(), alert(days=2, history=[row(-1, 19)])
    for overtaken, killed in itertools.combinations(range(3, 16), 2):
        other, dying = new_scene().send(notice()), new_scene(keep=True)
        happened = interrupt_before_command(
            dying, overtaken, lambda o=other: o.send(revealing), monkeypatch
        )
        interrupt_before_command(dying, killed, die, monkeypatch)
        try:
            dying.send(mine)
        except UnavailableError:
            other.send(mine)
        assert bool(standing(dying["gw"] + other["gw"])) == (not happened)
        assert bool(other.store.events.candidates("S230601a")) == (not happened)


def test_among_thousands_of_old_objects_only_former_candidates_are_withdrawn(scene, shared_redis):
    former = ["ZTF0", "ZTF999", "ZTF1000", "ZTF1999"]
    scene.send(notice(), notice(event_id="S230601b"), *map(alert, former))
    scene.send(*(alert(f"ZTF{n}", days=2, history=[row(-1, 19)]) for n in range(2000)))
    withdrawn = [name for name, status, _ in statuses(scene) if status == "withdrawn"]
    assert withdrawn == [name for name in former for _ in range(2)]
    client = shared_redis.client
    assert [client.hlen(key) for key in client.keys("*:orders:*")] == [4, 4]


@pytest.mark.parametrize(
    "last", [alert("new"), MOVED, RETRACTION, alert(days=2, history=[row(-1, 19)])], ids=range(4)
)
def test_a_worker_may_die_between_any_two_steps(new_scene, monkeypatch, last):
    def die():
        raise UnavailableError("killed")

    def ids(*scenes):
        topics = ("classified", "gw", "events")
        return {record["id"] for each in scenes for topic in topics for record in each[topic]}

    first = notice(), alert()
    expected = ids(new_scene().send(*first, last))
    for step in itertools.count():
        dying = new_scene().send(*first)
        interrupt_before_command(dying, step, die, monkeypatch)
        try:
            dying.send(last)
            break
        except UnavailableError:
            assert ids(dying, new_scene(keep=True).send(last)) == expected
    assert step > 3


def test_a_withdrawal_that_was_not_delivered_is_sent_again(new_scene, monkeypatch):
    dying = new_scene().send(notice(), alert())
    send = dying.sink.send

    def refuse_candidates(topic, *arguments):
        if topic == "gw":
            raise UnavailableError("away")
        send(topic, *arguments)

    monkeypatch.setattr(dying.sink, "send", refuse_candidates)
    with pytest.raises(UnavailableError):
        dying.send(MOVED)
    (withdrawal,) = new_scene(keep=True).send(MOVED)["gw"]
    assert withdrawal["status"] == "withdrawn"
