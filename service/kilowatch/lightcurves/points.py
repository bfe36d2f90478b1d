"""A photometric point, and batches of light curves made of them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntFlag

import numpy as np
from numpy.typing import ArrayLike

from kilowatch.arrays import Bools, Floats, Ints, Records

# Bands, numbered as ZTF's `fid`.
G, R, I = 1, 2, 3  # noqa: E741
BAND_NAMES = ("", "g", "r", "i")

# Kinds of point. Of two points of one exposure, the greater kind is kept.
LIMIT = 0
FOLLOW_UP_LIMIT = 1
FORCED = 2  # a clean forced flux of any sign and significance
FOLLOW_UP = 3  # this kind and those below it in this list are detections
HISTORY = 4  # a detection copied from the history of a later alert
ALERT = 5  # an alert's own measurement

MAX_MAG = 40
MAG_ERR_TIMES_SNR = 2.5 / math.log(10)
POSITION_STEPS_PER_DEG = 1e7  # ZTF gives positions to seven decimals

# This layout is the stored format: see stream.connect.FORMAT_VERSION before changing it.
POINT = np.dtype(
    [
        ("jd", "<f8"),
        ("candid", "<i8"),  # for a forced flux its alert's; for follow-up, see store.stamp
        ("mag", "<f4"),  # of the absolute difference flux; NaN on a limit
        ("mag_err", "<f4"),
        ("limit_mag", "<f4"),  # 5 sigma; NaN where unknown. A forced flux's comes from its error.
        ("ra_steps", "<u4"),  # the position, on ALERT and FOLLOW_UP points only
        ("dec_steps", "<i4"),
        ("band", "u1"),
        ("kind", "u1"),
        ("vetoes", "u1"),  # Veto bits. NEGATIVE is the flux's sign, on every kind with a flux.
        ("flags", "u1"),  # the low Flag bits, and PASSED
    ]
)


class Veto(IntFlag):
    NEGATIVE = 1
    BOGUS = 2
    ASTEROID = 4
    STAR = 8
    BRIGHT_STAR = 16


class Flag(IntFlag):
    """Each is published under its name in lower case."""

    # From the alert's own fields; these are stored with its point.
    FAINT_ASTEROID = 1
    BRIGHT_NEIGHBOUR = 2
    OLD_JDSTARTHIST = 4
    # From the curve.
    UNCONFIRMED = 1 << 8
    NO_R_BAND = 1 << 9
    SINGLE_BAND = 1 << 10
    BEYOND_MODEL_SPAN = 1 << 11
    NO_PROBABILITIES = 1 << 12
    # From the curve and an event.
    OLD_DETECTION = 1 << 13
    WEAK_DETECTION_BEFORE_MERGER = 1 << 14
    LATER_VETO = 1 << 15
    LATER_LIMIT = 1 << 16


# Compiled loops need plain integers.
NEGATIVE = int(Veto.NEGATIVE)
PASSED = 128  # in `flags`: a verdict of this exposure had no veto


@dataclass(frozen=True)
class Curves:
    """Curve n is `points[starts[n]:stops[n]]`, sorted by (jd, band), one point for each.

    Curves may overlap: the history of one object is the same start with a growing stop.
    """

    points: Records
    starts: Ints
    stops: Ints

    def __len__(self) -> int:
        return len(self.starts)

    def curve(self, index: int) -> Records:
        return self.points[self.starts[index] : self.stops[index]]

    @classmethod
    def of_lengths(cls, points: Records, lengths: ArrayLike) -> "Curves":
        """Curves that lie end to end in `points`."""
        counts = np.asarray(lengths, np.int64)
        stops = np.cumsum(counts)
        return cls(points, stops - counts, stops)

    def views(self) -> Iterator[memoryview]:
        """Each curve's points, as they are stored."""
        starts, stops = ((edge * POINT.itemsize).tolist() for edge in (self.starts, self.stops))
        return map(self.points.view(np.uint8).data.__getitem__, map(slice, starts, stops))

    def packed(self) -> list[bytes]:
        return list(map(memoryview.tobytes, self.views()))

    @classmethod
    def unpacked(cls, packed: Sequence[bytes]) -> "Curves":
        points = np.frombuffer(bytearray().join(packed), POINT)
        return cls.of_lengths(points, [len(each) // POINT.itemsize for each in packed])

    def take(self, indices: Ints | Bools | slice) -> "Curves":
        return Curves(self.points, self.starts[indices], self.stops[indices])


def blank_points(count: int) -> Records:
    points = np.zeros(count, POINT)
    points["mag"] = points["mag_err"] = points["limit_mag"] = np.nan
    return points


def is_positive_detection(points: Records) -> Bools:
    positive: Bools = (points["kind"] >= FOLLOW_UP) & (points["vetoes"] & NEGATIVE == 0)
    return positive


def set_positions(points: Records, ra_deg: Floats, dec_deg: Floats) -> None:
    points["ra_steps"] = np.round(ra_deg * POSITION_STEPS_PER_DEG)
    points["dec_steps"] = np.round(dec_deg * POSITION_STEPS_PER_DEG)


def positions_deg(points: Records) -> tuple[Floats, Floats]:
    return points["ra_steps"] / POSITION_STEPS_PER_DEG, points["dec_steps"] / POSITION_STEPS_PER_DEG


def is_follow_up(points: Records) -> Bools:
    follow_up: Bools = (points["kind"] == FOLLOW_UP) | (points["kind"] == FOLLOW_UP_LIMIT)
    return follow_up


def is_removed(points: Records) -> Bools:
    """A follow-up point that was taken back stays as a blank, which outranks its old copies."""
    removed: Bools = np.isnan(points["mag"]) & np.isnan(points["limit_mag"])
    return removed
