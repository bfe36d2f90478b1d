"""Decoded rows to checked, vetted points."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from kilowatch.alerts.decoder import DecodedAlerts
from kilowatch.alerts.program import CANDIDATE_ROW, HISTORY_ROW
from kilowatch.alerts.vetting import vet_detections, vet_surroundings, vetting_values
from kilowatch.arrays import Bools, Floats, Records
from kilowatch.lightcurves import points as pt
from kilowatch.lightcurves.points import Curves
from kilowatch.settings import VettingSettings

OBJECT_ID = re.compile(rb"[!-~]{1,64}")
EARLIEST_JD = 2451545.0  # the year 2000
MAG_RANGE = (0, 40)
MAX_MAG_ERR = 100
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


def _between(values: Floats, low: float, high: float) -> Bools:
    return (values > low) & (values < high)


def _exposure_checks(rows: Records, latest_jd: float) -> dict[str, tuple[Bools, str]]:
    fid = rows["fid"]
    return {
        "jd": (_between(rows["jd"], EARLIEST_JD, latest_jd), "between the year 2000 and tomorrow"),
        "fid": ((fid == pt.G) | (fid == pt.R) | (fid == pt.I), "1, 2 or 3"),
    }


def _detection_checks(rows: Records) -> dict[str, tuple[Bools, str]]:
    return {
        "magpsf": (_between(rows["magpsf"], *MAG_RANGE), "between {} and {}".format(*MAG_RANGE)),
        "sigmapsf": (_between(rows["sigmapsf"], 0, MAX_MAG_ERR), f"between 0 and {MAX_MAG_ERR}"),
        "isdiffpos": (np.isin(rows["isdiffpos"], list(b"tf10")), "t, f, 1 or 0"),
    }


def _all_hold(checks: dict[str, tuple[Bools, str]]) -> Bools:
    return np.logical_and.reduce([held for held, _ in checks.values()])  # type: ignore[no-any-return]


def _faults(candidates: Records, object_ids: list[bytes], latest_jd: float) -> dict[int, str]:
    """The first fault of each alert that has one. Damage often decodes, to other values."""
    checks = (
        _exposure_checks(candidates, latest_jd)
        | _detection_checks(candidates)
        | {
            "ra": ((candidates["ra"] >= 0) & (candidates["ra"] <= 360), "from 0 to 360"),
            "dec": (np.abs(candidates["dec"]) <= 90, "from -90 to 90"),
            "candid": (candidates["candid"] > 0, "a positive integer"),
            "programid": (np.isfinite(candidates["programid"]), "a number"),
        }
    )
    faults = {
        index: "objectId is not 1 to 64 printable ASCII characters"
        for index, object_id in enumerate(object_ids)
        if not OBJECT_ID.fullmatch(object_id)
    }
    for index in np.flatnonzero(~_all_hold(checks)).tolist():
        name = next(name for name, (held, _) in checks.items() if not held[index])
        value = "" if name == "isdiffpos" else f"{candidates[name][index]:.10g}, "
        faults[index] = f"candidate.{name} is {value}not {checks[name][1]}"
    return faults


def _points(rows: Records, settings: VettingSettings) -> tuple[Records, Bools]:
    """A point for every row, and which of them hold a usable measurement."""
    detected = _all_hold(_detection_checks(rows))
    has_depth = _between(rows["diffmaglim"], *MAG_RANGE)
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
    clean = (flux != MISSING_FLUX) & (points["mag"] > 0) & _between(points["limit_mag"], *MAG_RANGE)
    return points, clean


@np.errstate(all="ignore")  # rows are converted first, and judged afterwards
def make_batch(
    decoded: DecodedAlerts, programids: frozenset[int], settings: VettingSettings, latest_jd: float
) -> AlertBatch:
    rows = decoded.rows
    is_candidate = rows["role"] == CANDIDATE_ROW
    alert_of_row = np.cumsum(is_candidate) - 1
    candidates = rows[is_candidate]
    in_programme = np.isin(rows["programid"], list(programids))

    # A private alert is left out before it is checked, or a dead letter could quote its values.
    left_out = ~in_programme[is_candidate] & np.isfinite(candidates["programid"])
    faults = _faults(candidates, decoded.object_ids, latest_jd)
    admitted = ~left_out
    admitted[list(faults)] = False

    points, usable = _points(rows, settings)
    (forced,) = np.nonzero(rows["procstatus"] == ord("0"))
    if len(forced):
        alert_candids = candidates["candid"][alert_of_row[forced]]
        points[forced], usable[forced] = _forced_points(rows[forced], alert_candids)

    detections = points[is_candidate]
    vetoes, flags = vet_surroundings(candidates, settings)
    detections["kind"] = pt.ALERT
    detections["vetoes"] |= vetoes
    detections["flags"] = flags | (detections["vetoes"] == 0) * pt.PASSED
    pt.set_positions(detections, candidates["ra"], candidates["dec"])
    points[is_candidate] = detections

    of_admitted = admitted[alert_of_row]
    kept = of_admitted & in_programme & usable & _all_hold(_exposure_checks(rows, latest_jd))
    lengths = np.bincount(alert_of_row[kept], minlength=len(candidates))
    return AlertBatch(
        object_ids=[decoded.object_ids[n].decode() for n in np.flatnonzero(admitted).tolist()],
        detections=detections[admitted],
        points=Curves.of_lengths(points.compress(kept), lengths[admitted]),
        vetting=vetting_values(candidates, settings)[admitted],
        rejected=[
            (decoded.packet_numbers[index], cause)
            for index, cause in sorted(faults.items())
            if not left_out[index]
        ],
        left_out=Counter(map(int, candidates["programid"][left_out].tolist())),
        rows_left_out=int(np.count_nonzero(of_admitted & ~in_programme)),
    )
