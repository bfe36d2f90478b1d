"""The measurements that a verdict shows, so that a person can check its priority.

The networks are given the colours and the slope over the recent days too.
"""

import math
from typing import Any

import numpy as np

from kilowatch.arrays import Floats, Records, kernel
from kilowatch.classify.episode import BAND, DAYS, ERROR, MAG, NIGHT_DAYS, WEAK_SNR, forced_snr
from kilowatch.lightcurves.points import FOLLOW_UP, FORCED, NEGATIVE, G, I, R

EVIDENCE_FIELDS = (
    *("fade_rate_mag_per_day", "fade_rate_err_mag_per_day", "color_g_r_mag"),
    *("age_days", "last_limit_mag", "last_limit_jd"),
)
EVIDENCE = np.dtype((np.record, [(name, "f8") for name in EVIDENCE_FIELDS]))
# One record of that type.
Evidence = Any

FADE_DAYS = 5.4
MIN_BASELINE_DAYS = 0.01
COLOR_PAIR_DAYS = 0.6
COLOR_SHOWN_DAYS = 3.4  # a kilonova reddens by the night, so an older colour would mislead


@kernel
def note_discovery(points: Records, start: int, stop: int, out: Evidence) -> None:
    """The age since the first positive detection, and the last limit before it."""
    limit_index = -1
    for index in range(start, stop):
        point = points[index]
        if point["kind"] >= FOLLOW_UP:
            if point["vetoes"] & NEGATIVE:
                continue
            out.age_days = points[stop - 1]["jd"] - point["jd"]
            if limit_index >= 0:
                out.last_limit_mag = points[limit_index]["limit_mag"]
                out.last_limit_jd = points[limit_index]["jd"]
            return
        if point["limit_mag"] > 0 and (
            point["kind"] != FORCED
            or forced_snr(point["mag"], point["limit_mag"], point["vetoes"]) < WEAK_SNR
        ):
            limit_index = index


@kernel
def first_and_latest_color(rows: Floats) -> tuple[float, float, float]:
    """And the day of the latter."""
    last_g = last_r = -1
    first_color = color = color_days = math.nan
    for row in range(len(rows)):
        if rows[row, ERROR] == 0:
            continue
        last_g = row if rows[row, BAND] == G else last_g
        last_r = row if rows[row, BAND] == R else last_r
        both = last_g >= 0 and last_r >= 0
        if both and abs(rows[last_g, DAYS] - rows[last_r, DAYS]) < COLOR_PAIR_DAYS:
            color = rows[last_g, MAG] - rows[last_r, MAG]
            color_days = max(rows[last_g, DAYS], rows[last_r, DAYS])
            first_color = color if math.isnan(first_color) else first_color
    return first_color, color, color_days


@kernel
def start_of_recent_days(rows: Floats, last: int) -> float:
    """FADE_DAYS before row `last`, or on a sparse curve that band's previous night."""
    since_days = float(rows[last, DAYS] - FADE_DAYS)
    for row in range(last, -1, -1):
        earlier_night = rows[last, DAYS] - rows[row, DAYS] > NIGHT_DAYS
        if earlier_night and rows[row, ERROR] > 0 and rows[row, BAND] == rows[last, BAND]:
            return min(since_days, float(rows[row, DAYS]))
    return since_days


@kernel
def start_of_trend(nights: Records, since_days: float) -> float:
    """The eve of the night on which a band turned, or `since_days` if it has not turned since.

    That is its brightest night or, while the latest is the brightest, its faintest.
    """
    earliest = brightest = faintest = len(nights) - 1
    while earliest > 0 and nights[earliest - 1].closing_days >= since_days:
        earliest -= 1
        brightest = earliest if nights[earliest].mag < nights[brightest].mag else brightest
        faintest = earliest if nights[earliest].mag > nights[faintest].mag else faintest
    turn = brightest if brightest < len(nights) - 1 else faintest
    turned = earliest < turn < len(nights) - 1
    return float(nights[turn].opening_days - NIGHT_DAYS) if turned else since_days


@kernel
def fit_fade_rate(rows: Floats, first: int, since_days: float) -> tuple[float, float]:
    """One weighted slope for all bands, each with a level of its own; and its error."""
    spread = covariance = 0.0
    measurable = False
    for band in range(G, I + 1):
        total = mean_days = mean_mag = 0.0
        for row in range(first, len(rows)):
            if rows[row, BAND] == band and rows[row, ERROR] > 0 and rows[row, DAYS] >= since_days:
                weight = 1 / (rows[row, ERROR] * rows[row, ERROR])
                step_days = rows[row, DAYS] - mean_days
                measurable |= total > 0 and step_days > MIN_BASELINE_DAYS
                total += weight
                mean_days += step_days * weight / total
                mean_mag += (rows[row, MAG] - mean_mag) * weight / total
                spread += weight * step_days * (rows[row, DAYS] - mean_days)
                covariance += weight * step_days * (rows[row, MAG] - mean_mag)
    return (covariance / spread, 1 / math.sqrt(spread)) if measurable else (math.nan, math.nan)
