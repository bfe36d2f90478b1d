"""Alerts from packet to verdict, with the inputs that have broken other brokers."""

import csv
import hashlib
import io
import json
import time

import fastavro
import numpy as np
import pytest

from kilowatch.lab.packets import packet
from kilowatch.lightcurves import points as pt
from kilowatch.times import jd_from_unix
from tests.scenes import MERGER_JD, alert, dump, notice, record, row


def test_real_supernovae_get_upstreams_probabilities_and_classes(scene, test_data):
    with (test_data / "astrorapid/expected-stream.csv").open() as file:
        expected = list(csv.DictReader(file))
    folder = test_data / "data/ztf_alerts/by_object"
    paths = ("{object_id}/{object_id}_{candid}.avro".format(**each) for each in expected)
    scene.send(*((folder / path).read_bytes() for path in paths))

    assert len(scene["priority"]) == len(expected) == 73
    for verdict, upstream in zip(scene["classified"], expected, strict=True):
        assert verdict["candid"] == upstream["candid"]
        assert verdict["preferred_class"] == upstream["preferred_class"]
        wanted = {name: float(upstream[name]) for name in ("KN", "SN", "Others") if upstream[name]}
        assert (verdict["probabilities"] or {}) == pytest.approx(wanted, abs=1e-3)


def test_any_batch_size_gives_the_same_output(new_scene, real_packets):
    outputs = [
        new_scene(alerts={"batch_size": size}).send(*real_packets).sink.topics
        for size in (1, 7, 500)
    ]
    assert outputs[0] == outputs[1] == outputs[2]
    assert len(outputs[0]["classified"]) > 700


def test_every_schema_and_variant_in_one_batch(new_scene, real_files):
    scene = new_scene(alerts={"batch_size": 1000})
    scene.send(*(path.read_bytes() for path in real_files))
    candidates = [
        each["candidate"]
        for path in real_files
        for each in fastavro.reader(io.BytesIO(path.read_bytes()))
    ]
    public = [str(each["candid"]) for each in candidates if each["programid"] == 1]
    assert [verdict["candid"] for verdict in scene["classified"]] == public
    assert not scene["dead-letter"]
    assert sum(scene.metrics.funnel().left_out.values()) == len(candidates) - len(public) > 0


def test_history_rows_without_a_magnitude_field_are_not_limits(scene, real_files):
    for path in real_files:
        if "ampel_archive" in path.parts:
            (found,) = fastavro.reader(io.BytesIO(path.read_bytes()))
            if "magpsf" not in (found["prv_candidates"] or [{"magpsf": 0}])[0]:
                break
    else:
        pytest.fail("no such packet among the real ones")
    found["candidate"]["programid"] = 1
    stream = io.BytesIO()
    schema = fastavro.reader(io.BytesIO(path.read_bytes())).writer_schema
    fastavro.writer(stream, schema, [found])
    kinds = set(scene.send(stream.getvalue()).curve(found["objectId"])["kind"])
    assert pt.ALERT in kinds
    assert kinds <= {pt.ALERT, pt.FORCED}


def test_limits_are_neither_the_first_detection_nor_a_flux(new_scene):
    detections = [row(-2, 19.5), row(-1, 19.2)]
    limits = [row(-9), row(-5), row(-1.5), row(0, fid=1)]
    plain = new_scene().verdict(alert(history=detections))
    with_limits = new_scene().verdict(alert(history=limits + detections))
    assert with_limits["templates"] == plain["templates"] is not None
    assert (with_limits["n_detections"], with_limits["age_days"]) == (3, 3)


def test_an_asteroid_with_four_detections_is_vetoed(scene):
    match = {"ssdistnr": 0.0, "ssmagnr": 18}
    history = [row(1 - n / 100, 18, **match) for n in (1, 2, 3)]
    verdict = scene.verdict(alert(history=history, **match))
    assert (verdict["vetoes"], verdict["n_detections"]) == (["asteroid"], 4)


def test_the_sign_of_history_rows(scene):
    history = [row(-n, 19, isdiffpos=sign) for n, sign in enumerate("t1f0")]
    assert scene.verdict(alert(history=history))["n_detections"] == 3


@pytest.mark.parametrize("order", [1, -1])
def test_an_alerts_own_magnitude_beats_its_rounded_copy(scene, order):
    own = alert(days=1, mag=19.12345, candid=77)
    later = alert(days=2, history=[row(1, 19.1235, candid=77)])
    curve = scene.send(*[own, later][::order]).curve()
    assert curve["mag"].tolist() == [np.float32(19.12345), 19]


@pytest.mark.parametrize("order", [1, -1])
def test_two_candids_of_one_exposure_are_one_point_and_two_verdicts(scene, order):
    scene.send(*[alert(mag=19, candid=1), alert(mag=18, candid=2)][::order])
    assert scene.curve()["mag"].tolist() == [18]
    assert {(v["candid"], v["magpsf"]) for v in scene["classified"]} == {("1", 19), ("2", 18)}


@pytest.mark.parametrize(
    "history", [None, [row(-1, diffmaglim=None)], [row(-1, diffmaglim=-1006.9)], [row(-1, fid=7)]]
)
def test_an_unusable_history_costs_no_verdict(scene, history):
    assert scene.verdict(alert(history=history))["templates"]
    assert len(scene.curve()) == 1


def test_only_clean_forced_fluxes_are_kept(scene):
    clean = {"forcediffimflux": -100.0, "forcediffimfluxunc": 20.0, "magzpsci": 26.0}
    spoilt = [{"forcediffimflux": -99999.0}, {"procstatus": "56"}, {"procstatus": "0,56"}]
    forced = [row(-1, **clean), *(row(-2 - n, **clean | bad) for n, bad in enumerate(spoilt))]
    assert scene.verdict(alert(forced=forced))["n_detections"] == 1
    point, _ = scene.curve()
    assert (point["kind"], point["vetoes"]) == (pt.FORCED, pt.NEGATIVE)
    assert (point["mag"], point["limit_mag"]) == pytest.approx((21, 21))


def test_a_late_alert_is_judged_without_its_future(new_scene):
    early, late = alert(days=1), alert(days=5, mag=18)
    assert new_scene().verdict(early) == new_scene().verdict(late, early)


def test_a_repeated_alert_repeats_its_id(scene):
    once = alert()
    first, other, again = scene.send(once, alert(days=2), once)["classified"]
    assert first["id"] == again["id"] != other["id"]


@pytest.mark.parametrize(
    ("fields", "flags"),
    [
        ({"fid": 1}, {"no_r_band", "single_band", "no_probabilities"}),
        ({"fid": 3}, {"no_r_band", "no_probabilities"}),
    ],
)
def test_a_curve_that_astrorapid_drops_still_has_a_priority(scene, fields, flags):
    verdict = scene.verdict(alert(**fields))
    assert (verdict["preferred_class"], verdict["probabilities"]) == ("Indistinguishable", None)
    assert set(verdict["flags"]) == flags | {"unconfirmed"}
    assert 0 < verdict["kn_priority"] < 1


def test_flags_of_the_curves_span(scene):
    assert "unconfirmed" in scene.verdict(alert(days=1), alert(days=1.005))["flags"]
    assert scene.verdict(alert(days=1.02, fid=1))["flags"] == []
    assert scene.verdict(alert(days=90))["flags"] == ["beyond_model_span"]


def test_a_colour_is_published_only_while_it_is_recent(scene):
    scene.send(alert(days=1, mag=19.5, fid=1), alert(days=1.05), alert(days=4), alert(days=5))
    assert [verdict["color_g_r_mag"] for verdict in scene["classified"]] == [None, 0.5, 0.5, None]


def test_beta_and_the_threshold_are_settings(new_scene):
    second = alert(history=[row(-2, 19.5)])
    usual = new_scene().verdict(second)
    eager = new_scene(classifier={"beta": 1, "threshold": 0}).verdict(second)
    ratio = eager["probabilities"]["SN"] / usual["probabilities"]["SN"]
    assert ratio == pytest.approx((1 - np.exp(-1)) / (1 - np.exp(-1 / 4)), rel=1e-3)
    assert usual["preferred_class"] == "Indistinguishable" != eager["preferred_class"]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (alert("bad")[:-40], "cut short"),
        (b"", "empty"),
        (b"\x00\x00\x00\x03\x84rubin", "not an Avro container"),
        (alert("bad", ra=float("nan")), "candidate.ra is nan"),
        (alert("bad", dec=91), "candidate.dec is 91"),
        (alert("bad", fid=4), "candidate.fid is 4"),
        (alert("bad", magpsf=None), "candidate.magpsf"),
        (alert("bad", isdiffpos=None), "candidate.isdiffpos"),
        (alert("bad", programid=None), "candidate.programid"),
        (alert("bad", jd=jd_from_unix(time.time()) + 2), "candidate.jd"),
        (alert("bad\n"), "objectId"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_dead_lettered_and_costs_no_neighbour(scene, bad, cause):
    scene.send(alert("before"), bad, alert("after"))
    assert [verdict["object_id"] for verdict in scene["classified"]] == ["before", "after"]
    (letter,) = scene["dead-letter"]
    assert cause in letter["reason"]
    assert (letter["origin"], letter["size_bytes"]) == ("test:0:1", len(bad))
    assert letter["sha256"] == hashlib.sha256(bad).hexdigest()
    assert not len(scene.curve("bad"))
    funnel = scene.metrics.funnel()
    assert (funnel.read, funnel.dead_lettered, funnel.passed) == (3, 1, 2)


def test_a_bad_record_costs_no_neighbour_in_its_own_packet(scene):
    scene.send(packet(record("before"), record("bad", dec=91), record("after")))
    assert (len(scene["classified"]), len(scene["dead-letter"])) == (2, 1)


def test_private_data_leave_no_trace_but_a_count(new_scene, shared_redis):
    public = {"candid": 9, "history": [row(-3)]}
    secret = row(-1, 17, programid=2)
    flux = {"forcediffimflux": 900, "forcediffimfluxunc": 20, "magzpsci": 26, "programid": 3}
    expected = new_scene().send(notice(), alert(**public)).sink.topics
    expected_store = dump(shared_redis.client)

    scene = new_scene().send(
        notice(),
        alert("private", programid=3),
        alert("private", programid=3, dec=91),
        alert(candid=9, history=[*public["history"], secret], forced=[row(-2, **flux)]),
    )

    assert json.dumps(scene.sink.topics) == json.dumps(expected)
    assert dump(shared_redis.client) == expected_store
    assert (scene.metrics.funnel().left_out, scene.pipeline.rows_left_out) == ({3: 2}, 2)


def test_private_programmes_are_a_setting(new_scene):
    scene = new_scene(alerts={"programids": [1, 2]}, output={"prefix": "private"})
    verdict = scene.verdict(alert(programid=2, history=[row(0, 19), row(-1, 19, programid=3)]))
    assert (verdict["n_detections"], verdict["jd"]) == (2, MERGER_JD + 1)
