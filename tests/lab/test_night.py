import io
import time

import fastavro
import numpy as np
import pytest

from kilowatch.classify.classifier import Classifier
from kilowatch.classify.context import Context
from kilowatch.classify.cosmology import redshift_at
from kilowatch.gw.notices import parse_notice
from kilowatch.gw.priority import event_factor, priority_factors
from kilowatch.gw.skymap import pixels_at
from kilowatch.lab.night import demo_night
from kilowatch.lightcurves.points import ALERT, LIMIT, Curves, blank_points
from kilowatch.settings import ClassifierSettings
from kilowatch.times import jd_from_unix

VETOED = {"variable star", "asteroid", "artefact"}


@pytest.fixture(scope="module")
def night():
    return demo_night()


def records(step):
    return [next(fastavro.reader(io.BytesIO(packet))) for packet in step.packets]


def curves_of(alerts):
    histories = [[*alert["prv_candidates"], alert["candidate"]] for alert in alerts]
    rows = [row for history in histories for row in history]
    points = blank_points(len(rows))
    names = {"jd": "jd", "band": "fid", "mag": "magpsf", "mag_err": "sigmapsf"}
    for ours, theirs in (names | {"limit_mag": "diffmaglim"}).items():
        points[ours] = np.array([row[theirs] for row in rows], float)
    points["kind"] = np.where(np.isnan(points["mag"]), LIMIT, ALERT)
    edges = np.cumsum([0, *map(len, histories)])
    return Curves(points, edges[:-1], edges[1:])


def ranked(alerts, notice):
    """The objects that are new since the merger and inside its map, the most urgent first."""
    merger_jd = notice.event.merger_jd
    alerts = [
        alert
        for alert in alerts
        if not any(row["magpsf"] and row["jd"] < merger_jd for row in alert["prv_candidates"])
    ]
    ra, dec, jd, mag = np.array(
        [[alert["candidate"][name] for name in ("ra", "dec", "jd", "magpsf")] for alert in alerts]
    ).T
    found = notice.skymap.locate(pixels_at(ra, dec))
    context = Context(redshift_at(found.distance_mpc), np.full(len(jd), merger_jd), *found[2:])
    ranking = Classifier(ClassifierSettings()).classify(curves_of(alerts), context).ranking
    priority = priority_factors(
        found,
        days_since_merger=jd - merger_jd,
        mag=mag,
        host_distance_mpc=np.full(len(jd), np.nan),
        event=np.full(len(jd), event_factor(notice.event)),
        kn_priority=ranking.kn_priority,
    ).gw_priority
    inside = [n for n in np.argsort(-priority) if found.credible_level[n] <= 0.95]
    return {alerts[n]["objectId"]: priority[n] for n in inside}


def rankings(night):
    """After each step from the first notice on."""
    latest, notice = {}, None
    for step in night.steps:
        notice = parse_notice(step.notice) if step.notice else notice
        for alert in records(step):
            if night.truth[alert["objectId"]] not in VETOED:
                latest[alert["objectId"]] = alert
        if notice:
            yield ranked(latest.values(), notice)


def test_the_kilonova_rises_to_the_top_by_its_scores(night):
    look_back, _, before_update, after_update, last = rankings(night)
    assert night.kilonova_id in list(look_back)[1:]
    assert set(before_update) - set(after_update)
    assert next(iter(last)) == night.kilonova_id
    best, second, *_ = last.values()
    assert best > 3 * second


def test_everything_is_labelled_as_simulated_and_lies_in_the_past(night):
    alerts = [alert for step in night.steps for alert in records(step)]
    assert {alert["objectId"] for alert in alerts} == set(night.truth)
    assert len(night.truth) > 200
    assert all(name.startswith("SIM") for name in night.truth)
    assert len({alert["candidate"]["candid"] for alert in alerts}) == len(alerts)
    assert max(alert["candidate"]["jd"] for alert in alerts) < jd_from_unix(time.time())
    events = [parse_notice(step.notice).event for step in night.steps if step.notice]
    assert [(event.event_id, event.mock) for event in events] == [(night.event_id, True)] * 2
    assert all(bool(step.packets) != bool(step.notice) for step in night.steps)


def test_the_night_is_the_same_every_time(night):
    again = demo_night()
    assert again.truth == night.truth
    assert records(again.steps[0]) == records(night.steps[0])
    assert again.steps[1].notice == night.steps[1].notice
