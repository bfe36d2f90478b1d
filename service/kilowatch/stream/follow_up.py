"""Adding other telescopes' points to an object's curve."""

import hashlib
from dataclasses import dataclass
from itertools import repeat
from time import time as unix_time

import numpy as np

from kilowatch.arrays import Records
from kilowatch.errors import BadInputError
from kilowatch.lightcurves import points as pt
from kilowatch.lightcurves.points import Curves
from kilowatch.lightcurves.store import stamp
from kilowatch.lightcurves.tables import PhotometryTable
from kilowatch.records import Candidate, Verdict
from kilowatch.stream.pipeline import Pipeline
from kilowatch.text import printable
from kilowatch.times import latest_possible_jd

MAX_OFFSET_ARCSEC = 10
MAX_ORIGIN_LENGTH = 64
SAME_MEASUREMENT = ["jd", "band", "kind", "mag", "mag_err", "limit_mag", "vetoes"]


@dataclass(frozen=True)
class Outcome:
    changed_points: int
    ztf_rows: int  # left out: the stream has them, and a copy's rounded time would double them
    later_limits: int  # later than their object's latest detection, and so not in its verdict
    verdicts: list[Verdict]  # as published
    candidates: list[Candidate]


def _origins(table: PhotometryTable, default: str | None) -> list[str]:
    origins = [printable(each or default or "", MAX_ORIGIN_LENGTH) for each in table.origins]
    if not all(origins):
        raise BadInputError(
            "the table does not say which telescope measured each point: "
            "give --origin NAME, or fill an instrument column"
        )
    return origins


def _reference_alert(name: str, curve: Records) -> Records:
    """The alert that lends its position and vetoes: the first, so that it never changes."""
    alerts = curve[curve["kind"] == pt.ALERT]
    if not len(alerts):
        raise BadInputError(
            f"{name!r} is not in the store, so nothing was added. "
            "Objects go by their ZTF names: use an object_id column, or --object NAME"
        )
    first_passed: Records = alerts[[np.argmax(alerts["flags"] >= pt.PASSED)]]
    return first_passed


def _check_place_and_time(table: PhotometryTable, names: list[str], alerts: Records) -> None:
    ra_deg, dec_deg = pt.positions_deg(alerts)
    east_deg = ((table.ra_deg - ra_deg + 180) % 360 - 180) * np.cos(np.radians(dec_deg))
    offset_arcsec = 3600 * np.hypot(east_deg, table.dec_deg - dec_deg)
    for row in np.flatnonzero(offset_arcsec > MAX_OFFSET_ARCSEC)[:1]:
        raise BadInputError(
            f"the table's position is {offset_arcsec[row]:.0f} arcsec from "
            f"{names[table.owners[row]]!r}: is it another object? Nothing was added"
        )
    if (latest_jd := table.curves.points["jd"].max()) > latest_possible_jd():
        raise BadInputError(f"jd {latest_jd:.5f} is in the future. Nothing was added")


def _follow_up_points(measured: Records, alerts: Records, origins: list[str]) -> Records:
    points = measured.copy()
    detected = points["kind"] != pt.LIMIT
    points["kind"] = np.where(detected, pt.FOLLOW_UP, pt.FOLLOW_UP_LIMIT)
    points["candid"] = list(map(stamp, origins, repeat(int(unix_time()))))
    points["ra_steps"], points["dec_steps"] = alerts["ra_steps"], alerts["dec_steps"]
    inherited = detected & (alerts["flags"] < pt.PASSED)
    points["vetoes"] |= inherited * (alerts["vetoes"] & ~np.uint8(pt.NEGATIVE))
    points["flags"] = (detected & (points["vetoes"] == 0)) * pt.PASSED
    return points


def _blanks_for(points: Records, before: Records) -> Records:
    """What takes the place of each stored follow-up point that shares an exposure with these."""
    exposures = set(points[["jd", "band"]].tolist())
    listed = [exposure in exposures for exposure in before[["jd", "band"]].tolist()]
    blanks = before.compress(pt.is_follow_up(before) & np.array(listed))
    blanks["mag"] = blanks["mag_err"] = blanks["limit_mag"] = np.nan
    blanks["vetoes"] = (blanks["kind"] == pt.FOLLOW_UP) * int(pt.Veto.NEGATIVE | pt.Veto.BOGUS)
    blanks["flags"], blanks["candid"] = 0, points["candid"].max(initial=0)
    return blanks


def _measurements(points: Records) -> list[str]:
    """As text, in which a NaN equals itself."""
    return list(map(str, points[SAME_MEASUREMENT].tolist()))


def _unlike(points: Records, others: Records) -> Records:
    known = set(_measurements(others))
    return points.compress([each not in known for each in _measurements(points)])


def _latest_judged(curve: Records) -> Records:
    """The latest detection without a veto, or else the latest."""
    judged = curve[np.isin(curve["kind"], (pt.ALERT, pt.FOLLOW_UP)) & ~pt.is_removed(curve)][::-1]
    return judged[[np.argmax(judged["vetoes"] == 0)]]


def change_follow_up(
    pipeline: Pipeline,
    table: PhotometryTable,
    origin: str | None,
    object_id: str | None,
    *,
    remove: bool,
) -> Outcome:
    """Add, correct or remove the table's points. All of it is checked before any is stored."""
    if not len(table.owners):
        raise BadInputError("the table has no point in g, r or i")
    if object_id and len(table.object_ids) > 1:
        raise BadInputError(f"--object names one object, but the table has {len(table.object_ids)}")
    if private := table.programids - pipeline.settings.alerts.programids:
        raise BadInputError(
            f"the table has rows of programid {min(private)}, which alerts.programids does not "
            "admit to these topics. Nothing was added"
        )
    store, names = pipeline.store, [object_id] if object_id else table.object_ids
    origins = _origins(table, origin)
    pipeline.prepare()
    before = store.curves.load(names)
    alerts = np.concatenate(
        [_reference_alert(name, before.curve(n)) for n, name in enumerate(names)]
    )
    _check_place_and_time(table, names, alerts[table.owners])

    points = _follow_up_points(table.curves.points, alerts[table.owners], origins)
    foreign = np.array([each.upper() != "ZTF" for each in origins])
    changes = []
    for owner in range(len(names)):
        rows = slice(table.curves.starts[owner], table.curves.stops[owner])
        wanted, stored = points[rows][foreign[rows]], before.curve(owner)
        changes.append(_unlike(_blanks_for(wanted, stored) if remove else wanted, stored))
    store.curves.add_origins(set(origins))
    additions = Curves.of_lengths(np.concatenate(changes), [*map(len, changes)])
    curves = store.curves.merge(names, additions)
    changed = sum(len(_unlike(curves.curve(n), before.curve(n))) for n in range(len(names)))

    # The receipt tells a second addition from the retry of one that failed to publish.
    follow_up = curves.points[pt.is_follow_up(curves.points)]
    receipt = hashlib.sha256(follow_up.tobytes() + " ".join(names).encode()).hexdigest()
    ztf_rows = int((~foreign).sum())
    if not len(follow_up) or (not changed and store.curves.has_receipt(receipt)):
        return Outcome(0, ztf_rows, 0, [], [])
    latest = np.concatenate([_latest_judged(curves.curve(n)) for n in range(len(names))])
    verdicts = pipeline.science.verdicts(names, latest, curves, store.curves.origins(latest))
    for verdict in verdicts:
        verdict.id += f"/{receipt[:8]}"  # the detection may have had a verdict without these points
    state, matched = pipeline.match(names, curves, np.zeros(len(names)))
    pipeline.publish(verdicts, matched, state)
    store.curves.add_receipt(receipt)
    later = (points["kind"] == pt.FOLLOW_UP_LIMIT) & (points["jd"] > latest["jd"][table.owners])
    candidates = matched.records()
    return Outcome(changed, ztf_rows, 0 if remove else int(later.sum()), verdicts, candidates)
