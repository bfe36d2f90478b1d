"""Columns to published verdicts."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import repeat
from typing import Any

import numpy as np

from kilowatch.arrays import Floats, Records, or_none
from kilowatch.classify.classifier import Classification
from kilowatch.classify.rule import CLASSES
from kilowatch.lightcurves.points import ALERT, BAND_NAMES, PASSED, Flag, Veto, positions_deg
from kilowatch.records import SCHEMA_VERSION, Host, Probabilities, Templates, Verdict

PROBABILITY_DECIMALS = 6


@dataclass(frozen=True)
class Detections:
    """The detections being judged, one for each classified curve."""

    ids: Sequence[str]
    object_ids: Sequence[str]
    candids: Sequence[str | None]
    origins: Sequence[str]
    points: Records  # POINT rows, with the vetoes and flags of each
    ra_deg: Floats  # NaN where unknown
    dec_deg: Floats
    hosts: Sequence[Host | None]


def _verdict_ids(
    object_ids: Sequence[str], points: Records, candids: list[str | None]
) -> list[str]:
    return [
        f"{name}/{candid}" if candid else f"{name}/{zlib.crc32(points[index].tobytes()):08x}"
        for index, (name, candid) in enumerate(zip(object_ids, candids, strict=True))
    ]


def stored_detections(
    object_ids: Sequence[str],
    points: Records,
    origins: Sequence[str],
    hosts: Sequence[Host | None],
    ids: Sequence[str] | None = None,  # by default a verdict's
) -> Detections:
    """From ALERT and FOLLOW_UP points, which hold their own position."""
    candids: list[str | None] = list(map(str, points["candid"].tolist()))
    for index in np.flatnonzero(points["kind"] != ALERT).tolist():
        candids[index] = None
    ids = ids or _verdict_ids(object_ids, points, candids)
    return Detections(ids, object_ids, candids, origins, points, *positions_deg(points), hosts)


def host_redshifts(hosts: Sequence[Host | None]) -> Floats:
    return np.array([host.redshift if host else np.nan for host in hosts])


@cache
def veto_names(bits: int) -> tuple[str, ...]:
    return tuple(str(veto.name).lower() for veto in Veto(bits))


@cache
def flag_names(bits: int) -> tuple[str, ...]:
    return tuple(str(flag.name).lower() for flag in Flag(bits & ~PASSED))


def _structs(kind: type[Any], table: Floats) -> list[Any]:
    structs: list[Any] = list(map(kind, *table.round(PROBABILITY_DECIMALS).T.tolist()))
    for index in np.flatnonzero(np.isnan(table[:, 0])).tolist():
        structs[index] = None
    return structs


def verdict_columns(detections: Detections, classification: Classification) -> list[Any]:
    """An iterable for each field of Verdict, in its order."""
    points, ranking = detections.points, classification.ranking
    knows_redshift = ~np.isnan(classification.redshift)
    columns = {
        "id": detections.ids,
        "schema_version": repeat(SCHEMA_VERSION),
        "object_id": detections.object_ids,
        "candid": detections.candids,
        "origin": detections.origins,
        "jd": points["jd"].tolist(),
        "ra": or_none(detections.ra_deg, 7),
        "dec": or_none(detections.dec_deg, 7),
        "band": map(BAND_NAMES.__getitem__, points["band"].tolist()),
        "magpsf": or_none(points["mag"], 5),
        "sigmapsf": or_none(points["mag_err"], 6),
        "n_detections": classification.n_detections.tolist(),
        "redshift": or_none(classification.redshift, 6),
        "host": detections.hosts,
        "preferred_class": map(CLASSES.__getitem__, classification.preferred.tolist()),
        "probabilities": _structs(Probabilities, classification.probabilities),
        "templates": _structs(Templates, classification.templates),
        "kn_priority": ranking.kn_priority.round(PROBABILITY_DECIMALS).tolist(),
        "fade_rate_mag_per_day": or_none(ranking.fade_rate_mag_per_day, 4),
        "fade_rate_err_mag_per_day": or_none(ranking.fade_rate_err_mag_per_day, 4),
        "color_g_r_mag": or_none(ranking.color_g_r_mag, 4),
        "age_days": or_none(ranking.age_days, 5),
        "last_limit_mag": or_none(ranking.last_limit_mag, 4),
        "last_limit_jd": or_none(ranking.last_limit_jd, 7),
        "vetoes": map(list, map(veto_names, points["vetoes"].tolist())),
        "flags": map(list, map(flag_names, (classification.flags | points["flags"]).tolist())),
        "models": map(classification.models.__getitem__, knows_redshift.tolist()),
    }
    return [columns[name] for name in Verdict.__struct_fields__]


def build_verdicts(detections: Detections, classification: Classification) -> list[Verdict]:
    return list(map(Verdict, *verdict_columns(detections, classification)))
