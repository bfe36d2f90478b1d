"""Merging points into curves, with a result that does not depend on their order."""

from typing import Any

import numpy as np

from kilowatch.arrays import Floats, Ints, Records, compiled, kernel
from kilowatch.lightcurves.points import ALERT, FOLLOW_UP, NEGATIVE, PASSED, POINT, Curves

# A long curve keeps its latest points, and the earliest positive detections of each band:
# astrorapid reads no more than these, so the cap never changes a class.
MAX_LATEST_POINTS = 2000
EARLIEST_DETECTIONS_PER_BAND = 50
MAX_POINTS = MAX_LATEST_POINTS + 3 * EARLIEST_DETECTIONS_PER_BAND


@kernel
def _outranks(new: Any, old: Any) -> bool:
    """A total order on the points of one exposure: kind, then candid, then any difference."""
    if new.kind != old.kind:
        return bool(new.kind > old.kind)
    if new.candid != old.candid:
        return bool(new.candid > old.candid)
    for mine, theirs in (
        (-np.float64(new.mag_err), -np.float64(old.mag_err)),
        (np.float64(new.mag), np.float64(old.mag)),
        (np.float64(new.limit_mag), np.float64(old.limit_mag)),
        (np.float64(new.vetoes), np.float64(old.vetoes)),
        (np.float64(new.ra_steps), np.float64(old.ra_steps)),
        (np.float64(new.dec_steps), np.float64(old.dec_steps)),
        (np.float64(new.flags | PASSED), np.float64(old.flags | PASSED)),
    ):
        if mine != theirs and not np.isnan(mine):
            return not mine < theirs
        if np.isnan(mine) and not np.isnan(theirs):
            return False
    return False


@kernel
def _insert(points: Records, start: int, stop: int, new: Any) -> int:
    """Put a point in its place in the sorted `points[start:stop]`; returns the new stop."""
    low, high = start, stop
    while low < high:
        middle = (low + high) // 2
        old = points[middle]
        if old.jd < new.jd or (old.jd == new.jd and old.band < new.band):
            low = middle + 1
        else:
            high = middle
    if low < stop and points[low].jd == new.jd and points[low].band == new.band:
        # An alert that passed vetting still counts when a twin of the same exposure replaces it.
        are_twins = new.kind == points[low].kind == ALERT
        passed = (points[low].flags | new.flags) & PASSED if are_twins else 0
        if _outranks(new, points[low]):
            points[low] = new
        points[low].flags |= passed
        return stop
    for index in range(stop, low, -1):
        points[index] = points[index - 1]
    points[low] = new
    return stop + 1


@compiled
def _cap(points: Records, start: int, stop: int) -> int:
    kept_in_band = np.zeros(4, np.int64)
    end = start
    for index in range(start, stop):
        point = points[index]
        early = point.kind >= FOLLOW_UP and point.vetoes & NEGATIVE == 0
        early = early and kept_in_band[point.band] < EARLIEST_DETECTIONS_PER_BAND
        kept_in_band[point.band] += early
        if early or index >= stop - MAX_LATEST_POINTS:
            points[end] = point
            end += 1
    return end


@compiled
def _grow(
    stored: Records,
    starts: Ints,
    stops: Ints,
    new: Records,
    new_starts: Ints,
    new_stops: Ints,
    owners: Ints,
) -> tuple[Records, Ints, Ints]:
    lengths = np.empty(len(starts), np.int64)
    for owner in range(len(starts)):
        lengths[owner] = stops[owner] - starts[owner]
    room = 0
    for step in range(len(owners)):
        owner = owners[step]
        lengths[owner] = min(lengths[owner], MAX_POINTS) + new_stops[step] - new_starts[step]
        room += lengths[owner]

    grown = np.empty(room, POINT)
    grown_starts = np.empty(len(owners), np.int64)
    grown_stops = np.empty(len(owners), np.int64)
    steps_done = np.zeros(len(starts), np.int64)  # one past each owner's latest step
    stop = np.int64(0)
    for step in range(len(owners)):
        owner, start = owners[step], stop
        if steps_done[owner]:
            previous = steps_done[owner] - 1
            source, first, last = grown, grown_starts[previous], grown_stops[previous]
        else:
            source, first, last = stored, starts[owner], stops[owner]
        for index in range(first, last):
            grown[stop] = source[index]
            stop += 1
        for index in range(new_starts[step], new_stops[step]):
            stop = _insert(grown, start, stop, new[index])  # type: ignore[arg-type,assignment]
        if stop - start > MAX_LATEST_POINTS:
            stop = _cap(grown, start, stop)  # type: ignore[arg-type,assignment]
        grown_starts[step], grown_stops[step], steps_done[owner] = start, stop, step + 1
    return grown[:stop], grown_starts, grown_stops


def grow_curves(stored: Curves, additions: Curves, owners: Ints) -> Curves:
    """Add each group of unsorted points, in turn, to the stored curve `owners[n]`.

    Curve n of the result is its owner's just after addition n, so a batch gives what its
    members would have given one by one.
    """
    return Curves(
        *_grow(
            stored.points,
            stored.starts,
            stored.stops,
            additions.points,
            additions.starts,
            additions.stops,
            owners,
        )
    )


@compiled
def _winners(points: Records, owners: Ints, order: Ints) -> Ints:
    winners = np.empty(len(order), np.int64)
    count = 0
    for index in order:
        if count:
            best = winners[count - 1]
            new, old = points[index], points[best]
            if owners[index] == owners[best] and new.jd == old.jd and new.band == old.band:
                if _outranks(new, old):
                    winners[count - 1] = index
                continue
        winners[count] = index
        count += 1
    return winners[:count]


def unique_points(points: Records, owners: Ints) -> Ints:
    """Indices of the points that the store would keep, sorted by (owner, jd, band)."""
    return _winners(points, owners, np.lexsort((points["band"], points["jd"], owners)))


@compiled
def _stops_until(points: Records, starts: Ints, stops: Ints, jd: Floats) -> Ints:
    cut = stops.copy()
    for curve in range(len(starts)):
        while cut[curve] > starts[curve] and points[cut[curve] - 1].jd > jd[curve]:
            cut[curve] -= 1
    return cut


def until(curves: Curves, jd: Floats) -> Curves:
    """Each curve without its points later than `jd[n]`."""
    stops = _stops_until(curves.points, curves.starts, curves.stops, np.ascontiguousarray(jd))
    return Curves(curves.points, curves.starts, stops)
