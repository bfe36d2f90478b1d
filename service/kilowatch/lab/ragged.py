"""Rearranging whole batches of curves. Packed curves lie end to end, without overlap."""

from collections.abc import Sequence

import numpy as np

from kilowatch.arrays import Bools, Floats, Ints, Records, indices_in_spans
from kilowatch.lightcurves.points import POINT, Curves, is_positive_detection


def from_owners(points: Records, owners: Ints, count: int) -> Curves:
    """Packed curves from points that are sorted by their curve's number."""
    edges = np.searchsorted(owners, np.arange(count + 1))
    return Curves(points, edges[:-1], edges[1:])


def owners_of(curves: Curves) -> Ints:
    """The curve of each point, once packed."""
    return np.repeat(np.arange(len(curves)), curves.stops - curves.starts)


def packed(curves: Curves) -> Curves:
    """A packed copy."""
    lengths = curves.stops - curves.starts
    return Curves.of_lengths(curves.points.take(indices_in_spans(curves.starts, lengths)), lengths)


def keep_points(curves: Curves, kept: Bools) -> Curves:
    return from_owners(curves.points.compress(kept), owners_of(curves)[kept], len(curves))


def joined(batches: Sequence[Curves]) -> Curves:
    lengths = np.concatenate([batch.stops - batch.starts for batch in batches])
    # As bytes: NumPy would copy records a field at a time.
    points = np.concatenate([batch.points.view(np.uint8) for batch in batches]).view(POINT)
    return Curves.of_lengths(points, lengths)


def detection_counts(curves: Curves) -> Ints:
    detected = is_positive_detection(curves.points)
    return np.bincount(owners_of(curves)[detected], minlength=len(curves))


def first_detection_jd(curves: Curves) -> Floats:
    """Infinite for a curve without one."""
    detected = is_positive_detection(curves.points)
    first = np.full(len(curves), np.inf)
    np.minimum.at(first, owners_of(curves)[detected], curves.points["jd"][detected])
    return first
