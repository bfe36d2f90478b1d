"""An object's light curve and verdicts, laid out in shares of a frame from its top left."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from kilowatch.lightcurves.points import MAG_ERR_TIMES_SNR
from kilowatch.records import Verdict
from kilowatch.stream.explain import Point
from kilowatch.times import UNIX_EPOCH_JD, jd_from_time, time_from_jd

FORCED_SNR = 3  # a weaker forced flux is drawn as its limit
_MOST_TICKS = 5
_TIME_STEPS_HOURS = (1, 2, 3, 6, 12, *(24 * days for days in (1, 2, 3, 5, 10, 20, 30, 60, 120)))
_MAG_STEPS = (0.2, 0.5, 1, 2, 5, 10)
_LEAST_SPAN_DAYS = 0.2
_ROOM_FOR_ERROR_MAG = 0.15
_MARGIN = 0.06


class Axis(NamedTuple):
    start: float
    stop: float

    @classmethod
    def around(cls, values: Sequence[float], least_span: float) -> "Axis":
        low, high = min(values), max(values)
        reach = max(high - low, least_span) * (0.5 + _MARGIN)
        return cls((low + high) / 2 - reach, (low + high) / 2 + reach)

    def share(self, value: float) -> float:
        return (value - self.start) / (self.stop - self.start)

    def multiples(self, steps: Sequence[float], origin: float = 0) -> list[float]:
        """Of the first step that gives few enough, if any does."""
        start, stop = self.start - origin, self.stop - origin
        step = next((step for step in steps if stop - start <= _MOST_TICKS * step), None)
        if step is None:
            return []
        return [origin + n * step for n in range(math.ceil(start / step), math.ceil(stop / step))]


class Tick(NamedTuple):
    share: float
    text: str


class Dot(NamedTuple):
    across: float
    down: float
    error: float
    shape: str  # a band, or `limit`
    point: Point


@dataclass(frozen=True)
class Charts:
    time_ticks: list[Tick]
    mergers: list[Tick]
    mag_ticks: list[Tick]
    dots: list[Dot]
    score_ticks: list[Tick]
    scores: dict[str, list[tuple[float, float]]]
    earlier_points: int  # left out


def _time_ticks(axis: Axis) -> list[Tick]:
    ticks = []
    for jd in axis.multiples([hours / 24 for hours in _TIME_STEPS_HOURS], UNIX_EPOCH_JD):
        time = time_from_jd(jd + 1e-6)  # rounding must not give 23:59
        ticks.append(Tick(axis.share(jd), f"{time:%H:%M}" if time.hour else f"{time:%b %d}"))
    if ticks:
        return ticks
    years = Axis(time_from_jd(axis.start).year + 1, time_from_jd(axis.stop).year + 1)
    return [
        Tick(axis.share(jd_from_time(datetime(int(year), 1, 1, tzinfo=UTC))), f"{year:.0f}")
        for year in years.multiples((1, 2, 5, 10, 50))
    ]


def _shown_mag(point: Point) -> tuple[float | None, bool]:
    """The magnitude at which to draw a point, and whether that is a limit."""
    weak = (point.mag_err or math.inf) > MAG_ERR_TIMES_SNR / FORCED_SNR or bool(point.vetoes)
    is_limit = point.mag is None or (point.kind == "forced" and weak)
    return point.limit_mag if is_limit else point.mag, is_limit


def _light_curve(points: Sequence[Point], time: Axis) -> tuple[list[Tick], list[Dot]]:
    shown = [
        (point, mag, is_limit)
        for point, (mag, is_limit) in zip(points, map(_shown_mag, points), strict=True)
        if mag is not None
    ]
    mags = [mag for _, mag, _ in shown] or [20]
    axis = Axis.around([min(mags) - _ROOM_FOR_ERROR_MAG, max(mags) + _ROOM_FOR_ERROR_MAG], 1)
    dots = [
        Dot(
            time.share(point.jd),
            axis.share(mag),
            0 if is_limit else (point.mag_err or 0) / (axis.stop - axis.start),
            "limit" if is_limit else point.band,
            point,
        )
        for point, mag, is_limit in shown
    ]
    dots.sort(key=lambda dot: dot.shape != "limit")
    return [Tick(axis.share(mag), f"{mag:.1f}") for mag in axis.multiples(_MAG_STEPS)], dots


def lay_out(
    points: Sequence[Point],
    verdicts: Sequence[Verdict],
    merger_jds: Mapping[str, float],
    last_days: float,
) -> Charts:
    """Both charts share their time axis: `last_days` back from the latest point, at most."""
    first_jd = points[-1].jd - last_days
    recent = [point for point in points if point.jd >= first_jd]
    mergers = {name: jd for name, jd in merger_jds.items() if jd >= first_jd}
    time = Axis.around([recent[0].jd, recent[-1].jd, *mergers.values()], _LEAST_SPAN_DAYS)
    score = Axis(1 + _MARGIN, -_MARGIN)
    judged = [(time.share(each.jd), each) for each in verdicts if each.jd >= first_jd]
    scores = {
        name: [
            (across, score.share(getattr(verdict.probabilities, name)))
            for across, verdict in judged
            if verdict.probabilities
        ]
        for name in ("Others", "SN", "KN")
    }
    scores["priority"] = [(across, score.share(verdict.kn_priority)) for across, verdict in judged]
    return Charts(
        [tick for tick in _time_ticks(time) if tick.share < 1 - _MARGIN / 2],  # room for the text
        [Tick(time.share(jd), name) for name, jd in mergers.items()],
        *_light_curve(recent, time),
        [Tick(score.share(value), f"{value:g}") for value in (0, 0.5, 1)],
        scores,
        len(points) - len(recent),
    )
