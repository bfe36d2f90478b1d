"""Many curves from few real ones, so that none can be learnt by heart."""

import numpy as np
from numpy.random import Generator

from kilowatch.classify.episode import NIGHT_DAYS
from kilowatch.lab.logs import around_discovery
from kilowatch.lab.observing import ALERT_NOISE, depth_from_error, quoted_error
from kilowatch.lab.ragged import (
    detection_counts,
    first_detection_jd,
    keep_points,
    owners_of,
    packed,
)
from kilowatch.lightcurves.points import LIMIT, Curves, I, R


def varied(curves: Curves, count: int, days: float, rng: Generator) -> Curves:
    """Real curves as other weather, another filter or a deeper telescope might have given them."""
    curves = packed(curves.take(rng.integers(len(curves), size=count)))
    owners, points = owners_of(curves), curves.points
    deeper = np.where(rng.random(count) < 0.2, rng.uniform(-0.5, 2, count), 0)[owners]
    points["mag"] += deeper
    points["limit_mag"] += deeper
    in_i = rng.random(len(points)) < rng.choice([0, 0.4, 1], count, p=[0.9, 0.08, 0.02])[owners]
    points["band"][in_i & (points["band"] == R)] = I
    kept = rng.random(len(points)) > rng.choice([0, 0.15, 0.3], count)[owners]
    # Some fields come out from behind the Sun with the object already there.
    hidden_days = np.where(rng.random(count) < 0.05, rng.uniform(0, 60, count), -np.inf)
    kept &= points["jd"] > (first_detection_jd(curves) + hidden_days)[owners]
    curves = around_discovery(keep_points(curves, kept), days)
    return packed(curves.take(detection_counts(curves) >= 2))


def _reverse_some_nights(curves: Curves, rng: Generator) -> None:
    """Which filter came first is chance."""
    points = curves.points
    jd = points["jd"].copy()
    opens = np.diff(jd, prepend=-np.inf) > NIGHT_DAYS
    opens[curves.starts] = True
    nights, (firsts,) = np.cumsum(opens) - 1, np.nonzero(opens)
    lasts, places = np.append(firsts[1:], len(jd)) - 1, np.arange(len(jd))
    turned = (rng.random(len(firsts)) < 0.5)[nights]
    points[:] = points.take(np.where(turned, (firsts + lasts)[nights] - places, places))
    points["jd"] = jd


def _dim_some(curves: Curves, rng: Generator) -> None:
    """Errors grow, and a detection that sinks past its exposure's depth becomes a limit."""
    points, count = curves.points, len(curves)
    dimming = (rng.exponential(0.3, count) * (rng.random(count) < 0.4))[owners_of(curves)]
    depths = depth_from_error(points["mag"], points["mag_err"])
    past_depth = points["mag"] - depths
    points["mag"] += dimming
    points["mag_err"] *= quoted_error(past_depth + dimming) / quoted_error(past_depth)
    margin = ALERT_NOISE.half_efficiency_past_depth_mag - past_depth
    lost = (margin >= 0) & (dimming > margin)
    points["kind"][lost], points["limit_mag"][lost] = LIMIT, depths[lost]
    points["mag"][lost] = points["mag_err"][lost] = np.nan


def jittered(curves: Curves, rng: Generator) -> Curves:
    """Reorder, dim and shift the points, and add a little noise. Those given are changed."""
    _reverse_some_nights(curves, rng)
    _dim_some(curves, rng)
    points, owners = curves.points, owners_of(curves)
    shifts = rng.normal(0, 0.22, (len(curves), 1)) + rng.normal(0, 0.06, (len(curves), 4))
    shifts = shifts[owners, points["band"]]
    points["limit_mag"] += shifts + rng.normal(0, 0.1, len(points))
    points["mag"] += shifts + points["mag_err"] * rng.normal(0, 0.2, len(points))
    points["mag_err"] *= np.exp(rng.normal(0, 0.1, len(points)))
    return packed(curves.take(detection_counts(curves) >= 2))
