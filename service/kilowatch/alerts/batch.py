"""Decoded rows to checked, vetted points."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from kilowatch.alerts.checks import NO_DETECTION, SOUND, describe_fault
from kilowatch.alerts.decoder import DecodedAlerts
from kilowatch.alerts.program import CANDIDATE_ROW, HISTORY_ROW
from kilowatch.alerts.vetting import VETTING_VALUES, cuts_of, vet_exposure, vet_surroundings
from kilowatch.arrays import Floats, Ints, Records, kernel
from kilowatch.lightcurves import points as pt
from kilowatch.lightcurves.points import MAX_MAG, Curves
from kilowatch.settings import VettingSettings

MISSING_FLUX = -99999
LIMIT_SIGMAS = 5
CLEAN_STATUS = ord("0")


@dataclass(frozen=True)
class AlertBatch:
    """The admitted alerts, in the order of their arrival, and what became of the others."""

    object_ids: list[str]
    detections: Records  # each alert's own POINT
    points: Curves  # the same with its history, not yet sorted or made unique
    vetting: Records  # vetting.VETTING_VALUES
    rejected: list[tuple[int, str]]  # packet number and cause
    left_out: Counter[int]  # alerts by programid
    rows_left_out: int  # history rows of other programmes, in admitted alerts


@kernel
def _fill_point(row: Any, alert_candid: int, cuts: Any, point: Any) -> bool:
    """Returns whether the row holds a usable measurement."""
    if SOUND < row.fault < NO_DETECTION:
        return False
    point.jd, point.band = row.jd, row.fid
    point.ra_steps = point.dec_steps = point.vetoes = point.flags = 0
    if row.procstatus == CLEAN_STATUS:
        return _fill_forced_point(row, alert_candid, point)
    has_depth = 0 < row.diffmaglim < MAX_MAG
    point.limit_mag = row.diffmaglim if has_depth else np.nan
    if row.fault == SOUND:
        point.kind, point.candid, point.vetoes = pt.HISTORY, row.candid, vet_exposure(row, cuts)
        point.mag, point.mag_err = row.magpsf, row.sigmapsf
        return True
    point.kind, point.candid = pt.LIMIT, 0
    point.mag = point.mag_err = np.nan
    return bool(row.role == HISTORY_ROW and math.isnan(row.magpsf) and has_depth)


@kernel
def _fill_forced_point(row: Any, alert_candid: int, point: Any) -> bool:
    flux, error = row.forcediffimflux, row.forcediffimfluxunc
    # A magnitude cannot hold a flux of zero; a millionth of the error is as good.
    size = np.maximum(abs(flux), 1e-6 * error)
    point.kind, point.vetoes = pt.FORCED, (flux < 0) * pt.NEGATIVE
    point.candid = alert_candid  # later alerts measure at a better position, and win
    point.mag = row.magzpsci - 2.5 * math.log10(size)
    point.mag_err = pt.MAG_ERR_TIMES_SNR * error / size
    point.limit_mag = row.magzpsci - 2.5 * math.log10(LIMIT_SIGMAS * error)
    return bool(flux != MISSING_FLUX and point.mag > 0 and 0 < point.limit_mag < MAX_MAG)


@kernel
def _fill_points(
    rows: Records,
    programids: Floats,
    cuts: Any,
    points: Records,
    own_rows: Ints,
    lengths: Ints,
    seen: Records,
) -> int:
    """Each admitted alert's own point, then its history. The other alerts keep a length of 0.

    Returns how many history rows of admitted alerts are of other programmes.
    """
    alert, filled, rows_left_out = -1, 0, 0
    for index in range(len(rows)):
        row, in_programme = rows[index], False
        for programid in programids:
            in_programme |= row.programid == programid
        if row.role == CANDIDATE_ROW:
            alert += 1
            own_rows[alert] = index
            if row.fault != SOUND or not in_programme:
                continue
        elif not lengths[alert]:
            continue
        elif not in_programme:
            rows_left_out += 1
            continue
        point = points[filled]
        if not _fill_point(row, rows[own_rows[alert]].candid, cuts, point):
            continue
        if row.role == CANDIDATE_ROW:
            vet_surroundings(row, cuts, point, seen[alert])
            point.kind = pt.ALERT
            point.flags |= pt.PASSED * (point.vetoes == 0)
        lengths[alert] += 1
        filled += 1
    return rows_left_out


def make_batch(
    decoded: DecodedAlerts, programids: frozenset[int], settings: VettingSettings
) -> AlertBatch:
    rows, admissible = decoded.rows, np.array(list(programids), float)
    own_rows, lengths = np.zeros((2, len(decoded.object_ids)), np.int64)
    points = np.empty(len(rows), pt.POINT)
    seen = np.empty(len(lengths), VETTING_VALUES.newbyteorder("="))
    rows_left_out = _fill_points(
        rows, admissible, cuts_of(settings), points, own_rows, lengths, seen
    )

    admitted = lengths > 0
    curves = Curves.of_lengths(points[: lengths.sum()], lengths[admitted])
    detections = points.take(curves.starts)
    pt.set_positions(detections, rows["ra"][own_rows[admitted]], rows["dec"][own_rows[admitted]])
    points.put(curves.starts, detections)

    # A private alert is left out before it is checked, or a dead letter could quote its values.
    others = rows.take(own_rows[~admitted])
    left_out = np.isfinite(others["programid"]) & ~np.isin(others["programid"], admissible)
    return AlertBatch(
        object_ids=decoded.object_ids.compress(admitted).tolist(),
        detections=detections,
        points=curves,
        vetting=seen.compress(admitted).astype(VETTING_VALUES),
        rejected=[(int(row["packet_number"]), describe_fault(row)) for row in others[~left_out]],
        left_out=Counter(map(int, others["programid"][left_out].tolist())),
        rows_left_out=rows_left_out,
    )
