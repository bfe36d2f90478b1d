"""One band's measurements in an episode, averaged by night."""

import math
from typing import Any

import numpy as np

from kilowatch.arrays import Floats, Records, kernel
from kilowatch.classify.episode import BAND, DAYS, ERROR, MAG, NIGHT_DAYS

SYSTEMATIC_ERROR_MAG = 0.03
# The weighted means, their weight (1 / error squared), and the first and last measurement.
_FIELDS = ("days", "mag", "weight", "opening_days", "opening_mag", "closing_days", "closing_mag")
NIGHT = np.dtype((np.record, [(name, "f8") for name in _FIELDS]))

Night = Any


@kernel
def average_nights(rows: Floats, band: int, nights: Records) -> int:
    """Fill `nights` in time order, and return how many."""
    count = 0
    days = mag = 0.0
    for row in range(len(rows)):
        if rows[row, BAND] != band or rows[row, ERROR] == 0:
            continue
        row_days, row_mag = rows[row, DAYS], rows[row, MAG]
        if count == 0 or row_days - nights[count - 1].opening_days > NIGHT_DAYS:
            night = nights[count]
            night.opening_days, night.opening_mag, night.weight = row_days, row_mag, 0.0
            count += 1
        night = nights[count - 1]
        row_weight = 1 / (rows[row, ERROR] * rows[row, ERROR] + SYSTEMATIC_ERROR_MAG**2)
        night.weight += row_weight
        days += (row_days - days) * row_weight / night.weight
        mag += (row_mag - mag) * row_weight / night.weight
        night.days, night.mag = days, mag
        night.closing_days, night.closing_mag = row_days, row_mag
    return count


@kernel
def fade_sigmas(earlier: Night, later: Night) -> float:
    return float((later.mag - earlier.mag) / math.sqrt(1 / later.weight + 1 / earlier.weight))


@kernel
def rebrightening_sigmas(nights: Records) -> float:
    """How surely the band has faded and then, by its latest night, brightened."""
    peak = trough = 0
    trough_sigmas = 0.0
    for index in range(1, len(nights) - 1):
        peak = index if nights[index].mag < nights[peak].mag else peak
        sigmas = fade_sigmas(nights[peak], nights[index])
        if sigmas > trough_sigmas:
            trough, trough_sigmas = index, sigmas
    return min(trough_sigmas, fade_sigmas(nights[-1], nights[trough])) if trough else 0.0
