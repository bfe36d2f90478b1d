"""Adding other telescopes' points to an object's curve."""

import hashlib
from dataclasses import dataclass

import numpy as np

from kilowatch.arrays import Records
from kilowatch.errors import BadInputError
from kilowatch.lightcurves import points as pt
from kilowatch.lightcurves.points import Curves
from kilowatch.lightcurves.store import origin_number
from kilowatch.lightcurves.tables import PhotometryTable
from kilowatch.stream.pipeline import Pipeline
from kilowatch.text import printable
from kilowatch.times import latest_possible_jd

MAX_OFFSET_ARCSEC = 10
MAX_ORIGIN_LENGTH = 64
RAW_POINT = np.dtype((np.void, pt.POINT.itemsize))  # compares NaN as equal


@dataclass(frozen=True)
class Added:
    new_points: int
    ztf_rows: int  # left out: the stream has them, and a copy's rounded time would double them
    published: list[str]  # object ids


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
    points["candid"] = list(map(origin_number, origins))
    points["ra_steps"], points["dec_steps"] = alerts["ra_steps"], alerts["dec_steps"]
    inherited = detected & (alerts["flags"] < pt.PASSED)
    points["vetoes"] |= inherited * (alerts["vetoes"] & ~np.uint8(pt.NEGATIVE))
    points["flags"] = (detected & (points["vetoes"] == 0)) * pt.PASSED
    return points


def _latest_judged(curve: Records) -> Records:
    """The latest detection without a veto, or else the latest."""
    judged = curve[np.isin(curve["kind"], (pt.ALERT, pt.FOLLOW_UP))][::-1]
    return judged[[np.argmax(judged["vetoes"] == 0)]]


def add_follow_up(
    pipeline: Pipeline, table: PhotometryTable, origin: str | None, object_id: str | None
) -> Added:
    """All of the table is checked before any of it is stored."""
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
    owners, lengths = np.unique(table.owners[foreign], return_counts=True)
    names, additions = [names[n] for n in owners], Curves.of_lengths(points[foreign], lengths)
    store.curves.add_origins(set(origins))
    curves = store.curves.merge(names, additions)
    new_points = sum(
        len(
            set(curves.curve(n).view(RAW_POINT).tolist())
            - set(before.curve(old).view(RAW_POINT).tolist())
        )
        for n, old in enumerate(owners)
    )
    # The receipt tells a second addition from the retry of one that failed to publish.
    receipt = hashlib.sha256(additions.points.tobytes() + " ".join(names).encode()).hexdigest()
    if not names or (not new_points and store.curves.has_receipt(receipt)):
        return Added(0, int((~foreign).sum()), [])

    latest = np.concatenate([_latest_judged(curves.curve(n)) for n in range(len(names))])
    verdicts = pipeline.science.verdicts(names, latest, curves, store.curves.origins(latest))
    for verdict in verdicts:
        verdict.id += f"/{receipt[:8]}"  # the detection may have had a verdict without these points
    pipeline.publish(verdicts, names, curves, additions.points["jd"][additions.starts])
    store.curves.add_receipt(receipt)
    return Added(new_points, int((~foreign).sum()), names)
