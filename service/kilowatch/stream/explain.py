"""Why an object is, or is not, among the results."""

import numpy as np
from msgspec import Struct

from kilowatch.alerts.vetting import describe_veto
from kilowatch.arrays import Records, or_none
from kilowatch.classify.verdicts import veto_names
from kilowatch.errors import KilowatchError
from kilowatch.gw.matching import NONE, admitting_alerts, weigh
from kilowatch.gw.skymap import pixels_at
from kilowatch.gw.store import StaleRevisionError
from kilowatch.lightcurves import points as pt
from kilowatch.lightcurves.points import Curves, Veto
from kilowatch.records import Candidate, Event, Verdict
from kilowatch.settings import Settings
from kilowatch.stream.connect import Store
from kilowatch.stream.science import Science

KIND_NAMES = {
    pt.LIMIT: "limit",
    pt.FOLLOW_UP_LIMIT: "limit",
    pt.FORCED: "forced",
    pt.FOLLOW_UP: "follow-up",
    pt.HISTORY: "history",
    pt.ALERT: "alert",
}


class UnknownObjectError(KilowatchError):
    pass


class Point(Struct):
    jd: float
    band: str
    kind: str  # one of KIND_NAMES
    origin: str
    mag: float | None  # of the absolute flux; `vetoes` says if that is negative
    mag_err: float | None
    limit_mag: float | None
    vetoes: tuple[str, ...]


class Standing(Struct):
    """An object's standing with one event."""

    event_id: str
    is_candidate: bool
    reason: str  # for one that is not, the failed cut with its value
    candidate: Candidate | None = None


class Explanation(Struct):
    object_id: str
    points: list[Point]
    verdicts: list[Verdict]  # on each alert and follow-up detection, computed afresh
    vetoes: dict[str, str]  # of the latest alert, each with the values that caused it
    events: list[Standing]


def _latest_vetoes(points: Records, values: Records | None, settings: Settings) -> dict[str, str]:
    """A curve that was restored from Kafka has its vetoes, but not the values behind them."""
    alerts = points[points["kind"] == pt.ALERT]
    if values is not None and values["jd"] < alerts["jd"].max(initial=0):
        values = None
    latest = alerts[-1:] if values is None else alerts[alerts["candid"] == values["candid"]]
    return {
        veto_names(veto)[0]: "its values were lost with the store"
        if values is None
        else describe_veto(veto, values, settings.vetting)
        for veto in Veto(int(np.bitwise_or.reduce(latest["vetoes"])))
    }


def _points(points: Records, origins: list[str]) -> list[Point]:
    return list(
        map(
            Point,
            points["jd"].tolist(),
            [pt.BAND_NAMES[band] for band in points["band"]],
            [KIND_NAMES[kind] for kind in points["kind"]],
            origins,
            *(or_none(points[name], 4) for name in ("mag", "mag_err", "limit_mag")),
            map(veto_names, points["vetoes"].tolist()),
        )
    )


def _no_admitting_alert(points: Records, merger_jd: float, admit_days: float) -> str:
    alerts = points[points["kind"] == pt.ALERT]
    days = alerts["jd"] - merger_jd
    window = f"within {admit_days:g} days after the merger"
    if len(in_window := alerts[(days > 0) & (days <= admit_days)]):
        causes = ", ".join(veto_names(int(np.bitwise_or.reduce(in_window["vetoes"]))))
        return f"every alert {window} is vetoed: {causes}"
    nearest = f"; the nearest is at {days[np.abs(days).argmin()]:+.2f} days" if len(days) else ""
    return f"no alert {window}{nearest}"


def _failed_cut(curves: Curves, event: Event, store: Store, settings: Settings) -> str | None:
    if event.state != "active" or event.merger_jd is None:
        return f"the event is {event.state}" + (f": {event.reason}" if event.reason else "")
    points, merger_jd, cuts = curves.points, event.merger_jd, settings.gw
    alerts = admitting_alerts(points, merger_jd, merger_jd + cuts.admit_days)
    if not len(alerts):
        return _no_admitting_alert(points, merger_jd, cuts.admit_days)
    pixels = pixels_at(*pt.positions_deg(points[alerts]))
    level = store.events.skymap(event).locate(pixels).credible_level.min()
    if level > cuts.credible_level:
        return f"outside the localization: credible level {level:.4f} > {cuts.credible_level:g}"
    (secure,) = weigh(curves, np.array([merger_jd]), cuts)["secure"]
    if secure == NONE:
        return None
    point = points[secure]
    return (
        f"detected {merger_jd - point['jd']:.2f} days before the merger: "
        f"{pt.BAND_NAMES[point['band']]} {point['mag']:.2f} at "
        f"S/N {pt.MAG_ERR_TIMES_SNR / point['mag_err']:.1f} >= {cuts.secure_snr:g}"
    )


def _standing(
    name: str, curves: Curves, event: Event, store: Store, settings: Settings
) -> Standing:
    if candidate := store.events.candidate(event.event_id, name):
        reason = (
            f"credible level {candidate.credible_level:.3f}, {candidate.days_since_merger:.2f} "
            f"days after the merger, gw_priority {candidate.gw_priority:.3g}"
        )
        return Standing(event.event_id, True, reason, candidate)
    try:
        failed = _failed_cut(curves, event, store, settings)
    except StaleRevisionError:
        failed = "the event has just changed: ask again"
    unmatched = "passes every cut, but has not been matched yet, or only under other settings"
    return Standing(event.event_id, False, failed or unmatched)


def explain(object_id: str, settings: Settings, science: Science, store: Store) -> Explanation:
    curves = store.curves.load([object_id])
    points = curves.points[~pt.is_removed(curves.points)]
    curves = Curves.of_lengths(points, [len(points)])
    if not len(points):
        raise UnknownObjectError(
            f"{object_id!r} is not in the store. Names are case-sensitive. Either no alert of it "
            "has been read, its alerts were dead-lettered or of a programme outside "
            "alerts.programids, or it has expired."
        )
    origins = store.curves.origins(points)
    (judged,) = np.nonzero(np.isin(points["kind"], (pt.ALERT, pt.FOLLOW_UP)))
    verdicts = science.verdicts(
        [object_id] * len(judged),
        points[judged],
        curves.take(np.zeros(len(judged), np.int64)),
        [origins[index] for index in judged],
    )
    vetoes = _latest_vetoes(points, store.curves.latest_vetting(object_id), settings)
    standings = [
        _standing(object_id, curves, event, store, settings) for event in store.events.events()
    ]
    standings.sort(key=lambda standing: not standing.is_candidate)
    return Explanation(object_id, _points(points, origins), verdicts, vetoes, standings)
