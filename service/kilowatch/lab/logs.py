"""Observing logs: real ones, and ones made up for a chosen cadence."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from kilowatch.arrays import Floats, Ints
from kilowatch.lab.observing import depth_from_error
from kilowatch.lab.ragged import (
    first_detection_jd,
    from_owners,
    joined,
    keep_points,
    owners_of,
    packed,
)
from kilowatch.lightcurves.points import BAND_NAMES, FOLLOW_UP, Curves, blank_points

HISTORY_DAYS = 30
SIMULATED_MERGER_JD = 2460000.0
PUBLIC_SURVEY_DEPTH_MAG = 20.3


@dataclass(frozen=True)
class Logs:
    """Packed curves of upper limits, one for each exposure, and when each search begins.

    In an anchored log that is the exposure which must first detect the source. In any other it is
    the merger, before which nothing may be detected. `depths` is each search's typical depth.
    """

    exposures: Curves
    begin_jd: Floats
    depths: Floats
    anchored: bool

    def __len__(self) -> int:
        return len(self.begin_jd)

    def take(self, chosen: Ints) -> "Logs":
        exposures = packed(self.exposures.take(chosen))
        return Logs(exposures, self.begin_jd[chosen], self.depths[chosen], self.anchored)


def joined_logs(batches: Sequence[Logs]) -> Logs:
    return Logs(
        joined([logs.exposures for logs in batches]),
        np.concatenate([logs.begin_jd for logs in batches]),
        np.concatenate([logs.depths for logs in batches]),
        batches[0].anchored,
    )


def around_discovery(curves: Curves, days_after: float) -> Curves:
    """What an alert's history would hold at the first detection, and the days that follow."""
    days = curves.points["jd"] - first_detection_jd(curves)[owners_of(curves)]
    return keep_points(curves, (days >= -HISTORY_DAYS) & (days <= days_after))


def real_logs(curves: Curves) -> Logs:
    """The exposures of real objects, anchored at their first detections."""
    points = curves.points
    exposures = blank_points(len(points))
    exposures["jd"], exposures["band"] = points["jd"], points["band"]
    inferred = depth_from_error(points["mag"], points["mag_err"])
    # A bright source's error says little of the sky's, and would give too shallow a depth.
    inferred = np.where(points["mag_err"] < 0.04, np.maximum(inferred, 19.8), inferred)
    exposures["limit_mag"] = np.where(points["kind"] >= FOLLOW_UP, inferred, points["limit_mag"])
    begin_jd, owners = first_detection_jd(curves), owners_of(curves)
    depths = np.empty(len(curves))
    anchors = points["jd"] == begin_jd[owners]
    depths[owners[anchors]] = exposures["limit_mag"][anchors]
    return Logs(Curves(exposures, curves.starts, curves.stops), begin_jd, depths, anchored=True)


@dataclass(frozen=True)
class Cadence:
    """Each clear night has an exposure for each letter of `filters`, `gap_days` apart or so.

    A search that is `triggered` starts within a day of the merger, and before it there is only
    ZTF's public survey. Any other has been running all along.
    """

    filters: str = "gr"
    depth_mag: float = 21.5
    every_days: float = 1
    span_days: float = 5
    gap_days: float = 1.5 / 24
    clear_share: float = 0.75
    depth_scatter_mag: float = 0.3
    triggered: bool = True
    history_days: float = 20
    shared_weather: float = 0.8  # how closely an exposure's depth follows its night's

    def logs(self, count: int, rng: Generator) -> Logs:
        wait_days = rng.uniform(0.05, 1 if self.triggered else self.every_days + 0.05, (count, 1))
        nights = wait_days + np.arange(0, self.span_days, self.every_days)
        past = replace(
            self, filters="gr", depth_mag=PUBLIC_SURVEY_DEPTH_MAG, every_days=3, clear_share=2 / 3
        )
        past_end = -rng.uniform(0.2, 3.2, (count, 1))
        if not self.triggered:
            past, past_end = self, wait_days - self.every_days
        past_nights = past_end - np.arange(0, self.history_days, past.every_days)[::-1]
        days, bands, depths, clear = (
            np.hstack(parts)
            for parts in zip(past._visit(past_nights, rng), self._visit(nights, rng), strict=True)
        )
        owners = np.nonzero(clear)[0]
        order = np.lexsort((days[clear], owners))
        points = blank_points(len(owners))
        points["jd"] = SIMULATED_MERGER_JD + days[clear][order]
        points["band"], points["limit_mag"] = bands[clear][order], depths[clear][order]
        return Logs(
            from_owners(points, owners, count),
            np.full(count, SIMULATED_MERGER_JD),
            np.full(count, self.depth_mag),
            anchored=False,
        )

    def _visit(self, nights: Floats, rng: Generator) -> list[NDArray[Any]]:
        """Days, band, depth and clearness of each exposure, as [log, exposure]."""
        shape, nightly = (*nights.shape, len(self.filters)), (*nights.shape, 1)
        gaps = self.gap_days * rng.uniform(0.5, 1.5, shape)
        gaps[..., 0] = rng.uniform(0, 0.08, nights.shape)
        weather = self.shared_weather * rng.normal(size=nightly)
        weather = weather + np.sqrt(1 - self.shared_weather**2) * rng.normal(size=shape)
        columns = (
            nights[..., None] + gaps.cumsum(axis=2),
            np.array([BAND_NAMES.index(letter) for letter in self.filters]),
            self.depth_mag + self.depth_scatter_mag * weather,
            rng.random(nightly) < self.clear_share,
        )
        return [np.broadcast_to(column, shape).reshape(len(nights), -1) for column in columns]
