"""One pass over each curve, for the networks' inputs and the evidence in its verdict."""

import math
from dataclasses import dataclass

import numpy as np

from kilowatch.arrays import Bools, Floats, Floats32, Ints, Records, kernel
from kilowatch.classify.band_features import (
    BAND_FEATURES,
    describe_limits,
    describe_misses,
    describe_nights,
)
from kilowatch.classify.context import Context
from kilowatch.classify.curve_features import (
    CURVE_FEATURES,
    SPAN_SCALE_DAYS,
    describe_measurements,
    describe_merger,
    describe_trends,
)
from kilowatch.classify.episode import (
    EARLIER_DETECTIONS,
    MAX_POINTS,
    NEGATIVE_DETECTIONS,
    NIGHT_DAYS,
    gather_episode,
    measured_span,
)
from kilowatch.classify.evidence import (
    COLOR_SHOWN_DAYS,
    EVIDENCE,
    EVIDENCE_FIELDS,
    first_and_latest_color,
    fit_fade_rate,
    note_discovery,
    start_of_recent_days,
    start_of_trend,
)
from kilowatch.classify.nights import NIGHT, average_nights, rebrightening_sigmas
from kilowatch.classify.scaling import squash
from kilowatch.lightcurves.points import Curves, G, I

FEATURE_NAMES = (
    *(CURVE_FEATURES.names or ()),
    *(f"{band}_{name}" for band in "gri" for name in BAND_FEATURES.names or ()),
)
FEATURE_COUNT = len(FEATURE_NAMES)
HAS_DETECTION = FEATURE_NAMES.index("has_detection")
REBRIGHTENING = FEATURE_NAMES.index("rebrightening")
_SPAN_DAYS = FEATURE_NAMES.index("span_days")
_EARLIER_MISSES = [FEATURE_NAMES.index(f"{band}_missed_if_steady") for band in "gri"]
# A rebrightening of less than this is taken for noise.
NOISE_SIGMAS = 0.7


@dataclass(frozen=True)
class Description:
    """`features` is [curve, FEATURE_NAMES]. `evidence` has an EVIDENCE record for each curve."""

    features: Floats32
    evidence: Records


def describe(curves: Curves, context: Context, vetoed: Bools | None = None) -> Description:
    """A vetoed curve gets only its evidence. Its features stay 0, as if it had no detection."""
    of_curves = np.zeros((len(curves), 1), CURVE_FEATURES)
    of_bands = np.zeros((len(curves), 3), BAND_FEATURES)
    evidence = np.full(len(curves) * len(EVIDENCE_FIELDS), np.nan).view(EVIDENCE)
    _describe_curves(
        curves.points,
        curves.starts,
        curves.stops,
        np.zeros(len(curves), np.bool_) if vetoed is None else np.ascontiguousarray(vetoed),
        np.array([context.merger_jd, context.distance_mpc, context.distance_err_mpc], np.float64),
        np.empty((MAX_POINTS, 4)),
        np.empty(MAX_POINTS, NIGHT),
        np.empty(2),
        of_curves,
        of_bands,
        evidence,
    )
    features = np.concatenate([of_curves.view(np.float32), of_bands.view(np.float32)], axis=1)
    return Description(features, evidence)


def may_be_old(features: Floats32, rows: Ints) -> Bools:
    """Of the chosen rows: seen on one night, and no earlier image could have shown it."""
    one_night = features[rows, _SPAN_DAYS] < squash(NIGHT_DAYS, SPAN_SCALE_DAYS)
    return np.asarray(one_night & ~features[rows[:, None], _EARLIER_MISSES].any(axis=1))


@kernel
def _describe_curves(
    points: Records,
    starts: Ints,
    stops: Ints,
    vetoed: Bools,
    events: Floats,
    spare_rows: Floats,
    spare_nights: Records,
    tallies: Floats,
    of_curves: Records,
    of_bands: Records,
    evidence: Records,
) -> None:
    for curve in range(len(starts)):
        start, stop, merger_jd = starts[curve], stops[curve], events[0, curve]
        distance_mpc, distance_err_mpc = events[1, curve], events[2, curve]
        out, shown = of_curves[curve, 0], evidence[curve]
        note_discovery(points, start, stop, shown)
        count = gather_episode(points, start, stop, merger_jd, spare_rows, tallies)
        first, last, count = measured_span(spare_rows, count)
        if first < 0:
            continue
        rows = spare_rows[:count]

        trend_days = recent_days = start_of_recent_days(rows, last)
        for band in range(G, I + 1):
            nights = spare_nights[: average_nights(rows, band, spare_nights)]
            if len(nights):
                trend_days = max(trend_days, start_of_trend(nights, recent_days))
            if vetoed[curve]:
                continue
            of_band = of_bands[curve, band - G]
            describe_limits(rows, first, last, band, nights, of_band)
            describe_misses(rows, first, band, nights, of_band)
            if len(nights):
                describe_nights(rows, first, last, nights, of_band)
                sigmas = rebrightening_sigmas(nights) - NOISE_SIGMAS
                out.rebrightening = max(out.rebrightening, squash(sigmas, 2.0))

        # A slope across a peak would show a fading source as level.
        rate, rate_error = fit_fade_rate(rows, first, trend_days)
        shown.fade_rate_mag_per_day, shown.fade_rate_err_mag_per_day = rate, rate_error
        first_color, color, color_days = first_and_latest_color(rows)
        shown.color_g_r_mag = color if color_days > -COLOR_SHOWN_DAYS else np.nan
        if vetoed[curve]:
            continue

        peak_mag = describe_measurements(rows, first, last, out)
        out.earlier_detections = squash(tallies[EARLIER_DETECTIONS], 1.0)
        out.negative_detections = squash(tallies[NEGATIVE_DETECTIONS], 1.0)
        if trend_days > recent_days:
            rate, rate_error = fit_fade_rate(rows, first, recent_days)
        describe_trends(rate, rate_error, first_color, color, out)
        if math.isfinite(merger_jd):
            days = points[stop - 1]["jd"] - merger_jd
            describe_merger(rows, first, last, peak_mag, days, distance_mpc, distance_err_mpc, out)
