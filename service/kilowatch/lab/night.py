"""The demo's search for a kilonova: simulated alerts and notices, in the order of their arrival."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
from numpy.random import Generator

from kilowatch.arrays import Floats, Ints
from kilowatch.lab.notices import Blob, as_json, notice_record, skymap_fits
from kilowatch.lab.observing import observe
from kilowatch.lab.packets import alert_record, packet
from kilowatch.lab.sources import Source, at_distance, gw170817_like, magnitude, supernova
from kilowatch.lightcurves.points import G, R
from kilowatch.times import jd_from_time

EVENT_ID = "MS240309sim"
MERGER = datetime(2024, 3, 9, 2, 30, tzinfo=UTC)
FIRST_MAP = Blob(182, 27, 11, 3.5, bend_per_deg=0.02, distance_mpc=115, distance_err_mpc=32)
UPDATED_MAP = Blob(192, 28.5, 4, 2, bend_per_deg=0.02, distance_mpc=95, distance_err_mpc=18)
KILONOVA_POSITION = 194.1, 29.3
KILONOVA_DISTANCE_MPC = 90

# Days since the merger, band and depth. The routine survey comes first; the search goes deeper.
_EXPOSURES = [
    *(
        (night + lag, band, 20.5)
        for night in (-9, -6, -3, -1)
        for lag, band in ((0.2, G), (0.25, R))
    ),
    (0.12, G, 21.0),
    (0.26, R, 21.3),
    *((night + lag, band, 21.5) for night in (1, 2) for lag, band in ((0.18, G), (0.24, R))),
]
_DAYS, _BANDS, _DEPTHS = map(np.array, zip(*_EXPOSURES, strict=True))
_SEARCH = np.flatnonzero(_DAYS > 0)
_FIELD_RA_DEG, _FIELD_DEC_DEG = (150, 215), (14, 42)
_FIRST_CANDID = 2_624_000_000_000_000_000


@dataclass(frozen=True)
class Step:
    """Alert packets, or one notice as GCN's JSON."""

    caption: str
    packets: list[bytes] = field(default_factory=list)
    notice: bytes | None = None


@dataclass(frozen=True)
class Night:
    event_id: str
    kilonova_id: str
    steps: list[Step]
    truth: dict[str, str]  # what each object that raised an alert really is


@dataclass(frozen=True)
class _Object:
    kind: str
    mags: Floats  # in each exposure
    fields: dict[str, Any] = field(default_factory=dict)  # of its alerts, beyond the photometry
    position: tuple[float, float] | None = None  # None is anywhere in the field


def _since(start_days: float, source: Source) -> Floats:
    return source(_DAYS - start_days, _BANDS)


def _once(rng: Generator, mag: float) -> Floats:
    return np.where(np.arange(len(_DAYS)) == rng.choice(_SEARCH), mag, np.inf)


def _dwarf_nova(days: Floats, bands: Ints) -> Floats:
    rise = magnitude(np.clip(days / 0.8, 0, 1) ** 3)
    return np.where(bands == G, 18.0, 18.2) + rise + 0.45 * np.maximum(days - 0.8, 0)


def _afterglow(days: Floats, bands: Ints) -> Floats:
    return np.where(bands == G, 20.55, 20.3) + magnitude((days > 0) / (np.abs(days) + 0.005))


def _objects(rng: Generator) -> Iterator[_Object]:
    kilonova = at_distance(gw170817_like, KILONOVA_DISTANCE_MPC)
    yield _Object("kilonova", _since(0, kilonova), position=KILONOVA_POSITION)
    yield _Object("dwarf nova", _since(-0.6, _dwarf_nova), position=(190.2, 27.6))
    yield _Object("afterglow", _since(-0.25, _afterglow), position=(179.5, 26.4))
    for _ in range(60):
        source = at_distance(supernova, rng.uniform(200, 600))
        yield _Object("old supernova", _since(-rng.uniform(12, 40), source))
    for _ in range(90):  # young, or so far that only the deeper search finds them
        distance_mpc = rng.uniform(200, 900)
        start_days = -distance_mpc / 125 * rng.uniform(0.6, 1.1)
        yield _Object("young supernova", _since(start_days, at_distance(supernova, distance_mpc)))
    for _ in range(60):
        swing = rng.uniform(0.3, 1) * np.sin(rng.uniform(0, 7) + _DAYS * rng.uniform(1, 20))
        star = {"sgscore1": rng.uniform(0.85, 1), "distpsnr1": rng.uniform(0, 0.5), "srmag1": 17.5}
        yield _Object("variable star", rng.uniform(18.5, 21) + swing, star)
    for _ in range(50):
        mag = rng.uniform(17, 19.8)
        yield _Object("asteroid", _once(rng, mag), {"ssdistnr": rng.uniform(0, 2), "ssmagnr": mag})
    for _ in range(60):
        scores = {"drb": rng.uniform(0, 0.25), "rb": rng.uniform(0, 0.3)}
        sign = {"isdiffpos": "f" if rng.random() < 0.3 else "t"}
        yield _Object("artefact", _once(rng, rng.uniform(18, 21)), scores | sign)


def _alerts(number: int, name: str, thing: _Object, rng: Generator) -> Iterator[tuple[int, bytes]]:
    """A packet for each exposure of the search that detects the object, with that exposure."""
    ra, dec = thing.position or (rng.uniform(*_FIELD_RA_DEG), rng.uniform(*_FIELD_DEC_DEG))
    depths = _DEPTHS + rng.normal(0, 0.1, len(_DEPTHS))
    seen = observe(thing.mags, depths, rng)
    # The telescope sweeps the field from west to east in a quarter of an hour.
    jds = jd_from_time(MERGER) + _DAYS + 0.01 * (ra - _FIELD_RA_DEG[0]) / np.ptp(_FIELD_RA_DEG)
    history: list[dict[str, Any]] = []
    for exposure, (jd, band, depth) in enumerate(zip(jds, _BANDS.tolist(), depths, strict=True)):
        row = {"jd": jd, "fid": band, "diffmaglim": depth}
        if seen.detected[exposure]:
            row |= thing.fields | {
                "candid": _FIRST_CANDID + exposure * 10**6 + number,
                "magpsf": seen.mag[exposure],
                "sigmapsf": seen.mag_err[exposure],
            }
            if exposure in _SEARCH:
                yield exposure, packet(alert_record(name, row | {"ra": ra, "dec": dec}, history))
        history.append(row)


def _notice(alert_type: str, days: float, blob: Blob) -> bytes:
    created = MERGER + timedelta(days=days)
    fits = skymap_fits(blob, EVENT_ID, MERGER)
    return as_json(notice_record(EVENT_ID, alert_type, created, MERGER, fits))


def demo_night(seed: int = 0) -> Night:
    rng = np.random.default_rng(seed)
    objects = list(_objects(rng))
    by_exposure: dict[int, list[bytes]] = defaultdict(list)
    truth = {}
    for number, index in enumerate(rng.permutation(len(objects)).tolist()):
        name = f"SIM24{number:04d}"
        for exposure, alert in _alerts(number, name, objects[index], rng):
            by_exposure[exposure].append(alert)
            truth[name] = objects[index].kind
    first, second, *later = (by_exposure[exposure] for exposure in _SEARCH.tolist())
    steps = [
        Step("Night 1: simulated alerts arrive. No merger is known yet.", first),
        Step(
            f"The notice of the mock merger {EVENT_ID} comes 4 hours late: look back.",
            notice=_notice("INITIAL", 4 / 24, FIRST_MAP),
        ),
        Step("Night 1, second pass: alerts are matched as they come.", second),
        Step("Night 2: supernovae brighten, and a few objects fade.", later[0] + later[1]),
        Step(
            "An updated, smaller map withdraws the candidates outside it.",
            notice=_notice("UPDATE", 1.6, UPDATED_MAP),
        ),
        Step("Night 3: one candidate fades fast and turns red.", later[2] + later[3]),
    ]
    kilonova_id = next(name for name, kind in truth.items() if kind == "kilonova")
    return Night(EVENT_ID, kilonova_id, steps, truth)
