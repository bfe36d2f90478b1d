"""Decoded rows to checked, vetted points."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from kilowatch.alerts.checks import MAX_MAG, NO_DETECTION, SOUND, describe_fault
from kilowatch.alerts.decoder import DecodedAlerts
from kilowatch.alerts.program import CANDIDATE_ROW, HISTORY_ROW
from kilowatch.alerts.vetting import vet_detections, vet_surroundings, vetting_values
from kilowatch.arrays import Bools, Floats, Records
from kilowatch.lightcurves import points as pt
from kilowatch.lightcurves.points import Curves
from kilowatch.settings import VettingSettings

MISSING_FLUX = -99999
LIMIT_SIGMAS = 5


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


def _is_magnitude(values: Floats) -> Bools:
    return (values > 0) & (values < MAX_MAG)


def _points(rows: Records, settings: VettingSettings) -> tuple[Records, Bools]:
    """A point for every row, and which of them hold a usable measurement."""
    detected = rows["fault"] == SOUND
    has_depth = _is_magnitude(rows["diffmaglim"])
    is_limit = (rows["role"] == HISTORY_ROW) & np.isnan(rows["magpsf"]) & has_depth
    points = np.zeros(len(rows), pt.POINT)
    points["jd"], points["band"] = rows["jd"], rows["fid"]
    points["kind"] = np.where(detected, pt.HISTORY, pt.LIMIT)
    points["candid"] = rows["candid"] * detected
    points["vetoes"] = vet_detections(rows, settings) * detected
    points["mag"] = np.where(detected, rows["magpsf"], np.nan)
    points["mag_err"] = np.where(detected, rows["sigmapsf"], np.nan)
    points["limit_mag"] = np.where(has_depth, rows["diffmaglim"], np.nan)
    return points, detected | is_limit


def _forced_points(rows: Records, alert_candids: Records) -> tuple[Records, Bools]:
    flux, error, zero_point = rows["forcediffimflux"], rows["forcediffimfluxunc"], rows["magzpsci"]
    # A magnitude cannot hold a flux of zero; a millionth of the error is as good.
    size = np.maximum(np.abs(flux), 1e-6 * error)
    points = np.zeros(len(rows), pt.POINT)
    points["jd"], points["band"], points["kind"] = rows["jd"], rows["fid"], pt.FORCED
    points["candid"] = alert_candids  # later alerts measure at a better position, and win
    points["vetoes"] = (flux < 0) * pt.NEGATIVE
    points["mag"] = zero_point - 2.5 * np.log10(size)
    points["mag_err"] = 2.5 / np.log(10) * error / size
    points["limit_mag"] = zero_point - 2.5 * np.log10(LIMIT_SIGMAS * error)
    clean = (flux != MISSING_FLUX) & (points["mag"] > 0) & _is_magnitude(points["limit_mag"])
    return points, clean


@np.errstate(all="ignore")  # rows are converted first, and judged afterwards
def make_batch(
    decoded: DecodedAlerts, programids: frozenset[int], settings: VettingSettings
) -> AlertBatch:
    rows = decoded.rows
    is_candidate = rows["role"] == CANDIDATE_ROW
    alert_of_row = np.cumsum(is_candidate) - 1
    candidates = rows.compress(is_candidate)
    in_programme = np.logical_or.reduce([rows["programid"] == each for each in programids])

    # A private alert is left out before it is checked, or a dead letter could quote its values.
    left_out = ~in_programme[is_candidate] & np.isfinite(candidates["programid"])
    rejected = ~left_out & (candidates["fault"] != SOUND)
    admitted = ~left_out & ~rejected

    points, usable = _points(rows, settings)
    (forced,) = np.nonzero(rows["procstatus"] == ord("0"))
    if len(forced):
        alert_candids = candidates["candid"][alert_of_row[forced]]
        points[forced], usable[forced] = _forced_points(rows.take(forced), alert_candids)

    detections = points[is_candidate]
    vetoes, flags = vet_surroundings(candidates, settings)
    detections["kind"] = pt.ALERT
    detections["vetoes"] |= vetoes
    detections["flags"] = flags | (detections["vetoes"] == 0) * pt.PASSED
    pt.set_positions(detections, candidates["ra"], candidates["dec"])
    points[is_candidate] = detections

    of_admitted = admitted[alert_of_row]
    is_exposure = (rows["fault"] == SOUND) | (rows["fault"] >= NO_DETECTION)
    kept = of_admitted & in_programme & usable & is_exposure
    lengths = np.bincount(alert_of_row[kept], minlength=len(candidates))
    return AlertBatch(
        object_ids=[decoded.object_ids[n].decode() for n in np.flatnonzero(admitted).tolist()],
        detections=detections[admitted],
        points=Curves.of_lengths(points.compress(kept), lengths[admitted]),
        vetting=vetting_values(candidates, settings)[admitted],
        rejected=[
            (decoded.packet_numbers[index], describe_fault(candidates[index]))
            for index in np.flatnonzero(rejected).tolist()
        ],
        left_out=Counter(map(int, candidates["programid"][left_out].tolist())),
        rows_left_out=int(np.count_nonzero(of_admitted & ~in_programme)),
    )
