"""A curve's recent points, reduced to two kinds: measurements and upper limits.

The ranker sees nothing else, so it cannot tell which kind of file or packet a point came from.
"""

import math

from kilowatch.arrays import Floats, Records, kernel
from kilowatch.lightcurves.points import (
    FOLLOW_UP,
    FORCED,
    MAG_ERR_TIMES_SNR,
    MAX_MAG,
    NEGATIVE,
    Veto,
)

# Spans end between whole and half days, so that rounding a date moves no point across an edge.
NIGHT_DAYS = 0.4
EPISODE_DAYS = 30.4
MAX_POINTS = 256

# The columns of a row. Days count from the curve's last point; a limit's error is 0.
DAYS, BAND, MAG, ERROR = range(4)
# What else the window holds.
EARLIER_DETECTIONS, NEGATIVE_DETECTIONS = range(2)

WEAK_SNR = 3.0
SECURE_SNR = 5.0
WEAK_PAIR_DAYS = 3.4
MIN_ERROR_MAG = 0.01
UNKNOWN_ERROR_MAG = 0.2
NOT_THE_OBJECT = int(Veto.BOGUS | Veto.ASTEROID)


@kernel
def forced_snr(mag: float, limit_mag: float, vetoes: int) -> float:
    """A forced flux over its error; 0 for a flux that is not positive."""
    snr = SECURE_SNR * math.pow(10.0, 0.4 * (limit_mag - mag))
    return snr if snr > 0 and not vetoes & NEGATIVE else 0.0


@kernel
def gather_episode(
    points: Records, start: int, stop: int, merger_jd: float, rows: Floats, tallies: Floats
) -> int:
    """Fill `rows` in time order, and return how many. Detections before a merger are tallied."""
    tallies[EARLIER_DETECTIONS] = tallies[NEGATIVE_DETECTIONS] = 0
    count = 0
    begun = False
    weak_row = -1
    for index in range(max(start, stop - MAX_POINTS), stop):
        point = points[index]
        days = point["jd"] - points[stop - 1]["jd"]
        mag, error = float(point["mag"]), 0.0
        early = days < -EPISODE_DAYS or point["jd"] < merger_jd
        if point["kind"] >= FOLLOW_UP:
            if point["vetoes"] & NOT_THE_OBJECT and index < stop - 1:
                continue
            if point["vetoes"] & NEGATIVE:
                tallies[NEGATIVE_DETECTIONS] += 1
                continue
            known = point["mag_err"] >= 0
            error = max(float(point["mag_err"]), MIN_ERROR_MAG) if known else UNKNOWN_ERROR_MAG
        elif days < -EPISODE_DAYS:
            continue
        elif point["kind"] == FORCED:
            snr = forced_snr(point["mag"], point["limit_mag"], point["vetoes"])
            if snr >= WEAK_SNR:
                error = max(MAG_ERR_TIMES_SNR / snr, MIN_ERROR_MAG)
            else:  # the flux plus three sigma: deeper than the image's limit where the flux is low
                mag = point["limit_mag"] - 2.5 * math.log10((snr + WEAK_SNR) / SECURE_SNR)
        else:
            mag = point["limit_mag"]
        if not (0 < mag < MAX_MAG and error < MAX_MAG):
            continue
        if error > 0:
            weak = point["kind"] == FORCED and error > MAG_ERR_TIMES_SNR / SECURE_SNR
            if early:
                tallies[EARLIER_DETECTIONS] += 0 if weak else 1
                continue
            # A month of forced fluxes holds a 3-sigma one by chance. It starts the episode only
            # if another measurement soon follows, and otherwise says nothing.
            if not begun:
                if weak_row >= 0 and days - rows[weak_row, DAYS] > WEAK_PAIR_DAYS:
                    rows[weak_row, MAG] = rows[weak_row, ERROR] = 0
                    weak_row = -1
                begun = weak_row >= 0 or not weak
                weak_row = count
        rows[count, DAYS] = days
        rows[count, BAND] = point["band"]
        rows[count, MAG] = mag
        rows[count, ERROR] = error
        count += 1
    return count


@kernel
def measured_span(rows: Floats, count: int) -> tuple[int, int, int]:
    """The rows of the first and last measurement (-1 without any), and how many rows count.

    A limit counts up to the instant of the last measurement.
    """
    first = last = -1
    counted = 0
    for row in range(count):
        if rows[row, ERROR] > 0:
            first, last = row if first < 0 else first, row
        if last >= 0 and rows[row, DAYS] == rows[last, DAYS]:
            counted = row + 1
    return first, last, counted
