"""What the ranker's networks are told of a curve, and what a verdict shows of it."""

import math
from dataclasses import dataclass

import numpy as np

from kilowatch.arrays import Floats, Floats32, Ints, Records, compiled
from kilowatch.classify.context import Context
from kilowatch.classify.episode import (
    BAND,
    DAYS,
    EARLIER_DETECTIONS,
    ERROR,
    MAG,
    MAX_POINTS,
    NEGATIVE_DETECTIONS,
    NIGHT_DAYS,
    WEAK_SNR,
    forced_snr,
    gather_episode,
)
from kilowatch.lightcurves.points import FOLLOW_UP, FORCED, NEGATIVE, Curves, G, R

# A feature that cannot be measured is 0, and so is one from a limit too shallow to matter.
CURVE_FEATURES = 27
BAND_FEATURES = 43
FEATURE_COUNT = CURVE_FEATURES + 3 * BAND_FEATURES
HAS_DETECTION, REBRIGHTENING = 0, 26

FADE_RATE, FADE_RATE_ERROR, COLOR, AGE, LAST_LIMIT_MAG, LAST_LIMIT_JD = range(6)
FADE_DAYS = 5.4
MIN_BASELINE_DAYS = 0.01
COLOR_PAIR_DAYS = 0.6
# How long before the first detection a limit was taken.
LIMIT_AGES_DAYS = (0.4, 1.4, 2.4, 4.4, 8.4)
SYSTEMATIC_ERROR_MAG = 0.03
NOISE_SIGMAS = 0.7


@dataclass(frozen=True)
class Description:
    """`features` is [curve, FEATURE_COUNT]; `evidence` is [FADE_RATE ... LAST_LIMIT_JD, curve]."""

    features: Floats32
    evidence: Floats


def describe(curves: Curves, context: Context) -> Description:
    features = np.zeros((len(curves), FEATURE_COUNT), np.float32)
    evidence = np.full((6, len(curves)), np.nan)
    _describe_curves(
        curves.points,
        curves.starts,
        curves.stops,
        np.array([context.merger_jd, context.distance_mpc, context.distance_err_mpc], np.float64),
        np.empty((MAX_POINTS, 4)),
        np.empty(2),
        features,
        evidence,
    )
    return Description(features, evidence)


@compiled
def _squash(value: float, scale: float) -> float:
    """Into (-1, 1), so that no input, however odd, is far from those seen in training."""
    return value / (scale + abs(value))


@compiled
def _sigmas(difference: float, weight: float, other_weight: float) -> float:
    return difference / math.sqrt(1 / weight + 1 / other_weight)


@compiled
def _depth_past(limit_mag: float, mag: float) -> float:
    """Grows from 0 once a limit comes within a magnitude of ruling `mag` out."""
    return _squash(max(limit_mag - mag + 1.0, 0.0), 3.0)


@compiled
def _miss(limit_mag: float, mag: float) -> float:
    """How surprising it is not to detect `mag`: from 0 well past the limit, to 1 above it."""
    return min(max((limit_mag - mag + 0.35) / 0.6, 0.0), 1.0)


@compiled
def _describe_band(rows: Floats, first: int, last: int, band: int, out: Floats32) -> float:
    """Returns the significance, in sigmas, with which the band has faded and then brightened.

    `first` and `last` are the rows of the episode's first and last measurement in any band.
    """
    # Measurements are averaged by night. These are the latest night, the one before it, the
    # first and the brightest; `faintest` is over the nights before the latest.
    mag = days = weight = opening_mag = opening_days = closing_mag = closing_days = 0.0
    prior_mag = prior_days = prior_weight = first_mag = first_days = peak_days = 0.0
    peak_mag, peak_weight, faintest = 99.0, 0.0, 0.0
    # The night that lies most surely below an earlier peak.
    trough_mag = trough_weight = trough_sigmas = 0.0
    # The deepest limits: between measurements, since the latest, and when the latter was.
    dip = since = since_days = 0.0
    nights = 0
    for row in range(len(rows)):
        if rows[row, BAND] != band:
            continue
        row_days, row_mag = rows[row, DAYS], rows[row, MAG]
        if rows[row, ERROR] == 0:
            lead_days = rows[first, DAYS] - row_days
            past_first = _depth_past(row_mag, rows[first, MAG])
            for slot in range(len(LIMIT_AGES_DAYS)):
                if 0 < lead_days < LIMIT_AGES_DAYS[slot]:
                    out[slot] = max(out[slot], past_first)
            if -NIGHT_DAYS < lead_days <= 0:
                out[5] = max(out[5], past_first)
            if rows[last, DAYS] - row_days < NIGHT_DAYS:
                out[6] = max(out[6], _depth_past(row_mag, rows[last, MAG]))
            if lead_days <= 0 and row_mag > since:
                since, since_days = row_mag, row_days
            continue
        dip, since = max(dip, since), 0.0
        if nights == 0 or row_days - opening_days > NIGHT_DAYS:
            if nights:
                prior_mag, prior_days, prior_weight = mag, days, weight
                faintest = max(faintest, mag)
                if mag < peak_mag:
                    peak_mag, peak_days, peak_weight = mag, days, weight
                sigmas = _sigmas(mag - peak_mag, weight, peak_weight)
                if sigmas > trough_sigmas:
                    trough_mag, trough_weight, trough_sigmas = mag, weight, sigmas
            nights += 1
            opening_mag, opening_days, weight = row_mag, row_days, 0.0
        row_weight = 1 / (rows[row, ERROR] * rows[row, ERROR] + SYSTEMATIC_ERROR_MAG**2)
        weight += row_weight
        mag += (row_mag - mag) * row_weight / weight
        days += (row_days - days) * row_weight / weight
        closing_mag, closing_days = row_mag, row_days
        if nights == 1:
            first_mag, first_days = mag, days

    # Any one image can miss a source, so count the misses: of a source that was steady, fading
    # or rising before its discovery, and of one that was steady after it.
    found_mag = first_mag if nights else rows[first, MAG]
    for row in range(len(rows)):
        if rows[row, BAND] != band or rows[row, ERROR] > 0:
            continue
        lead_days, limit_mag = rows[first, DAYS] - rows[row, DAYS], rows[row, MAG]
        steady = _miss(limit_mag, found_mag)
        if lead_days > 0:
            out[33] += steady
            out[34] += steady / (1 + lead_days * lead_days / 50)
            out[35] += steady / (1 + lead_days * lead_days / 4)
            out[36] += _miss(limit_mag, found_mag - 0.2 - 0.04 * lead_days)
            out[37] += _miss(limit_mag, found_mag + 0.1 * lead_days)
            out[38] += _miss(limit_mag, found_mag + 0.4 * lead_days)
            out[39] += _miss(limit_mag, found_mag + 0.6) / (1 + lead_days * lead_days / 50)
        else:
            out[40] += steady
            out[41] += _miss(limit_mag, found_mag + 0.6)
            out[42] += _miss(limit_mag, mag) if nights and rows[row, DAYS] > days else 0.0
    for slot in range(33, 43):
        out[slot] = _squash(float(out[slot]), 2.0)

    out[7] = _depth_past(since, mag if nights else rows[last, MAG])
    if nights == 0:
        return 0.0
    out[8] = out[7] / (1 + abs(since_days - days))
    out[9] = _depth_past(dip, mag)
    out[10] = 1
    out[11] = _squash(mag - rows[last, MAG], 1.0)
    out[12] = _squash(rows[last, DAYS] - days, 1.0)
    out[13] = _squash(1 / math.sqrt(weight), 0.3)
    out[14] = _squash(first_mag - rows[first, MAG], 1.0)
    out[15] = _squash(first_days - rows[first, DAYS], 1.0)
    out[16] = _squash(closing_mag - opening_mag, 0.5)
    out[17] = _squash(closing_days - opening_days, 0.1)
    out[18] = _squash((closing_mag - opening_mag) * math.sqrt(weight), 6.0)
    out[19] = _squash(mag - 20, 3.0)
    if nights == 1:
        return 0.0
    out[20] = 1
    out[21] = _squash(nights - 2.0, 3.0)
    out[22] = _squash(mag - prior_mag, 1.0)
    out[23] = _squash(days - prior_days, 2.0)
    out[24] = _squash((mag - prior_mag) / (days - prior_days + 0.05), 0.5)
    out[25] = _squash(_sigmas(mag - prior_mag, weight, prior_weight), 4.0)
    out[26] = _squash(mag - first_mag, 1.0)
    out[27] = _squash(days - first_days, 3.0)
    out[28] = _squash((mag - first_mag) / (days - first_days + 0.05), 0.5)
    out[29] = _squash(mag - peak_mag, 1.0)
    out[30] = _squash((mag - peak_mag) / (days - peak_days + 0.05), 0.5)
    out[31] = _squash(max(faintest - mag, 0.0), 0.5)
    out[32] = _squash(peak_days - first_days, 2.0)
    return min(trough_sigmas, _sigmas(trough_mag - mag, weight, trough_weight))


@compiled
def _fit_fade_rate(rows: Floats, first: int, last: int) -> tuple[float, float]:
    """One weighted slope for all bands, each with a level of its own; and its error."""
    # On a sparse curve, reach back to the last band's previous night.
    since_days = rows[last, DAYS] - FADE_DAYS
    for row in range(last, first - 1, -1):
        earlier_night = rows[last, DAYS] - rows[row, DAYS] > NIGHT_DAYS
        if earlier_night and rows[row, ERROR] > 0 and rows[row, BAND] == rows[last, BAND]:
            since_days = min(since_days, rows[row, DAYS])
            break
    spread = covariance = 0.0
    measurable = False
    for band in range(1, 4):
        total = mean_days = mean_mag = 0.0
        for row in range(first, last + 1):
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


@compiled
def _describe_curves(
    points: Records,
    starts: Ints,
    stops: Ints,
    events: Floats,
    rows: Floats,
    tallies: Floats,
    features: Floats32,
    evidence: Floats,
) -> None:
    for curve in range(len(starts)):
        start, stop = starts[curve], stops[curve]
        limit_index = -1
        for index in range(start, stop):
            point = points[index]
            if point["kind"] >= FOLLOW_UP:
                if point["vetoes"] & NEGATIVE:
                    continue
                evidence[AGE, curve] = points[stop - 1]["jd"] - point["jd"]
                if limit_index >= 0:
                    evidence[LAST_LIMIT_MAG, curve] = points[limit_index]["limit_mag"]
                    evidence[LAST_LIMIT_JD, curve] = points[limit_index]["jd"]
                break
            if point["limit_mag"] > 0 and (
                point["kind"] != FORCED
                or forced_snr(point["mag"], point["limit_mag"], point["vetoes"]) < WEAK_SNR
            ):
                limit_index = index

        merger_jd, distance_mpc = events[0, curve], events[1, curve]
        first = last = last_g = last_r = latest = -1
        measurements = 0.0
        peak_mag, first_color, color = 99.0, math.nan, math.nan
        for row in range(gather_episode(points, start, stop, merger_jd, rows, tallies)):
            if rows[row, ERROR] == 0:
                # A limit counts up to the instant of the last measurement.
                latest = row if last >= 0 and rows[row, DAYS] == rows[last, DAYS] else latest
                continue
            first, last, latest = row if first < 0 else first, row, row
            measurements += 1
            peak_mag = min(peak_mag, rows[row, MAG])
            last_g = row if rows[row, BAND] == G else last_g
            last_r = row if rows[row, BAND] == R else last_r
            both = last_g >= 0 and last_r >= 0
            if both and abs(rows[last_g, DAYS] - rows[last_r, DAYS]) < COLOR_PAIR_DAYS:
                color = rows[last_g, MAG] - rows[last_r, MAG]
                first_color = color if math.isnan(first_color) else first_color
        if first < 0:
            continue
        rate, rate_error = _fit_fade_rate(rows, first, last)
        evidence[FADE_RATE, curve] = rate
        evidence[FADE_RATE_ERROR, curve] = rate_error
        evidence[COLOR, curve] = color

        out = features[curve]
        span_days = rows[last, DAYS] - rows[first, DAYS]
        out[HAS_DETECTION] = 1
        out[int(rows[last, BAND])] = 1
        out[4] = _squash(span_days, 0.1)
        out[5] = _squash(span_days, 3.0)
        out[6] = _squash(measurements - 1, 3.0)
        out[7] = _squash(rows[last, MAG] - 20, 3.0)
        out[8] = _squash(rows[last, MAG] - rows[first, MAG], 1.0)
        out[9] = _squash(rows[last, MAG] - peak_mag, 1.0)
        out[10] = _squash(tallies[EARLIER_DETECTIONS], 1.0)
        out[11] = _squash(tallies[NEGATIVE_DETECTIONS], 1.0)
        if not math.isnan(rate):
            out[12] = _squash(rate / (1 + 4 * rate_error * rate_error), 0.5)
            out[13] = _squash(rate / rate_error, 4.0)
            out[14] = _squash(1 / rate_error, 8.0)
        if not math.isnan(color):
            out[15] = 1
            out[16] = _squash(color, 1.0)
            out[17] = _squash(color - first_color, 1.0)
        if math.isfinite(merger_jd):
            merger_days = points[stop - 1]["jd"] - merger_jd
            out[18] = _squash(merger_days + rows[last, DAYS], 2.0)
            out[19] = _squash(merger_days + rows[first, DAYS], 2.0)
            out[20] = _squash(merger_days + rows[first, DAYS], 0.3)
            if 0 < distance_mpc < math.inf:
                # The apparent magnitude of a typical kilonova, M = -15.5, at that distance.
                typical_mag = 5 * math.log10(distance_mpc) + 9.5
                relative_error = events[2, curve] / distance_mpc
                out[21] = 1
                out[22] = _squash(rows[last, MAG] - typical_mag, 2.0)
                out[23] = _squash(peak_mag - typical_mag, 2.0)
                out[24] = _squash(rows[first, MAG] - typical_mag, 2.0)
                out[25] = min(relative_error, 0.6) if relative_error >= 0 else 0.25
        for band in range(1, 4):
            offset = CURVE_FEATURES + (band - 1) * BAND_FEATURES
            sigmas = _describe_band(rows[: latest + 1], first, last, band, out[offset:])
            out[REBRIGHTENING] = max(out[REBRIGHTENING], _squash(sigmas - NOISE_SIGMAS, 2.0))
