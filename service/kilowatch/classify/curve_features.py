"""What the networks are told of a curve as a whole, and of the merger that it may follow.

`first` and `last` are the rows of the episode's first and last measurement.
"""

import math

from kilowatch.arrays import Floats, kernel
from kilowatch.classify.episode import BAND, DAYS, ERROR, MAG
from kilowatch.classify.scaling import Features, feature_type, squash
from kilowatch.lightcurves.points import G, I, R

CURVE_FEATURES = feature_type(
    *("has_detection", "last_is_g", "last_is_r", "last_is_i"),
    *("span_hours", "span_days", "further_measurements"),
    *("mag", "fade_since_first", "fade_since_peak", "earlier_detections", "negative_detections"),
    # The slope over the last days, whether or not they hold the peak.
    *("rate", "rate_sigmas", "rate_precision"),
    *("has_color", "color", "reddening"),
    *("days_since_merger", "days_to_discovery", "hours_to_discovery"),
    # Magnitudes against a typical kilonova's at the map's distance.
    *("has_distance", "last_dimness", "peak_dimness", "first_dimness", "distance_error"),
    "rebrightening",
)
SPAN_SCALE_DAYS = 3.0
TYPICAL_ABSOLUTE_MAG = -15.5
MAX_RELATIVE_DISTANCE_ERROR = 0.6
USUAL_RELATIVE_DISTANCE_ERROR = 0.25


@kernel
def describe_measurements(rows: Floats, first: int, last: int, out: Features) -> float:
    """Returns the peak magnitude."""
    peak_mag = rows[first, MAG]
    further = 0.0
    for row in range(first + 1, last + 1):
        if rows[row, ERROR] > 0:
            peak_mag = min(peak_mag, rows[row, MAG])
            further += 1
    band, span_days = rows[last, BAND], rows[last, DAYS] - rows[first, DAYS]
    out.has_detection = 1
    out.last_is_g, out.last_is_r, out.last_is_i = band == G, band == R, band == I
    out.span_hours = squash(span_days, 0.1)
    out.span_days = squash(span_days, SPAN_SCALE_DAYS)
    out.further_measurements = squash(further, 3.0)
    out.mag = squash(rows[last, MAG] - 20, 3.0)
    out.fade_since_first = squash(rows[last, MAG] - rows[first, MAG], 1.0)
    out.fade_since_peak = squash(rows[last, MAG] - peak_mag, 1.0)
    return float(peak_mag)


@kernel
def describe_trends(
    rate: float, rate_error: float, first_color: float, color: float, out: Features
) -> None:
    if not math.isnan(rate):
        out.rate = squash(rate / (1 + 4 * rate_error * rate_error), 0.5)
        out.rate_sigmas = squash(rate / rate_error, 4.0)
        out.rate_precision = squash(1 / rate_error, 8.0)
    if not math.isnan(color):
        out.has_color = 1
        out.color = squash(color, 1.0)
        out.reddening = squash(color - first_color, 1.0)


@kernel
def describe_merger(
    rows: Floats,
    first: int,
    last: int,
    peak_mag: float,
    days_since_merger: float,
    distance_mpc: float,
    distance_err_mpc: float,
    out: Features,
) -> None:
    out.days_since_merger = squash(days_since_merger + rows[last, DAYS], 2.0)
    out.days_to_discovery = squash(days_since_merger + rows[first, DAYS], 2.0)
    out.hours_to_discovery = squash(days_since_merger + rows[first, DAYS], 0.3)
    if 0 < distance_mpc < math.inf:
        typical_mag = 5 * math.log10(distance_mpc) + (25 + TYPICAL_ABSOLUTE_MAG)
        out.has_distance = 1
        out.last_dimness = squash(rows[last, MAG] - typical_mag, 2.0)
        out.peak_dimness = squash(peak_mag - typical_mag, 2.0)
        out.first_dimness = squash(rows[first, MAG] - typical_mag, 2.0)
        error = distance_err_mpc / distance_mpc
        out.distance_error = (
            min(error, MAX_RELATIVE_DISTANCE_ERROR) if error >= 0 else USUAL_RELATIVE_DISTANCE_ERROR
        )
