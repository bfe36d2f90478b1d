"""What the networks are told of each band: its limits, its nights and its misses.

`first` and `last` are the rows of the episode's first and last measurement, in any band.
"""

import math

from kilowatch.arrays import Floats, Records, kernel
from kilowatch.classify.episode import BAND, DAYS, ERROR, MAG, NIGHT_DAYS
from kilowatch.classify.nights import fade_sigmas
from kilowatch.classify.scaling import Features, feature_type, squash

BAND_FEATURES = feature_type(
    # How far the deepest limit goes past the source: in a span before the discovery, or later.
    *("limit_same_night", "limit_1_day", "limit_2_days", "limit_4_days", "limit_8_days"),
    *("limit_after_discovery", "limit_tonight", "limit_since", "prompt_limit_since", "limit_dip"),
    # From one night on.
    *("has_night", "mag_from_last", "days_to_last", "error", "mag_from_first", "days_from_first"),
    *("fade_in_night", "days_in_night", "sigmas_in_night", "mag"),
    # From two nights on: the latest against the one before, the first and the brightest.
    *("has_two_nights", "further_nights"),
    *("fade_since_prior", "days_since_prior", "rate_since_prior", "sigmas_since_prior"),
    *("fade_since_first", "days_since_first", "rate_since_first"),
    *("fade_since_peak", "rate_since_peak", "rise_since_faintest", "days_to_peak"),
    # The images that should have shown the source, before its discovery and after.
    *("missed_if_steady", "missed_this_week", "missed_lately", "missed_if_fading"),
    *("missed_if_rising", "missed_if_rising_fast", "missed_if_fainter"),
    *("missed_after", "missed_after_if_fainter", "missed_since_latest"),
)
# Keeps a rate finite between nights that nearly touch.
RATE_PADDING_DAYS = 0.05


@kernel
def _depth_past(limit_mag: float, mag: float) -> float:
    """Grows from 0 once a limit comes within a magnitude of ruling `mag` out."""
    return squash(max(limit_mag - mag + 1.0, 0.0), 3.0)


@kernel
def _miss(limit_mag: float, mag: float) -> float:
    """How surprising it is not to detect `mag`: from 0 well past the limit, to 1 above it."""
    return min(max((limit_mag - mag + 0.35) / 0.6, 0.0), 1.0)


@kernel
def describe_limits(
    rows: Floats, first: int, last: int, band: int, nights: Records, out: Features
) -> None:
    # The deepest limits between the band's measurements, and since its latest.
    dip_mag = since_mag = since_days = 0.0
    for row in range(len(rows)):
        if rows[row, BAND] != band:
            continue
        if rows[row, ERROR] > 0:
            dip_mag, since_mag = max(dip_mag, since_mag), 0.0
            continue
        lead_days, limit_mag = rows[first, DAYS] - rows[row, DAYS], rows[row, MAG]
        depth = _depth_past(limit_mag, rows[first, MAG])
        if lead_days > 0:
            out.limit_same_night = max(out.limit_same_night, depth * (lead_days < NIGHT_DAYS))
            out.limit_1_day = max(out.limit_1_day, depth * (lead_days < 1.4))
            out.limit_2_days = max(out.limit_2_days, depth * (lead_days < 2.4))
            out.limit_4_days = max(out.limit_4_days, depth * (lead_days < 4.4))
            out.limit_8_days = max(out.limit_8_days, depth * (lead_days < 8.4))
        elif lead_days > -NIGHT_DAYS:
            out.limit_after_discovery = max(out.limit_after_discovery, depth)
        if rows[last, DAYS] - rows[row, DAYS] < NIGHT_DAYS:
            out.limit_tonight = max(out.limit_tonight, _depth_past(limit_mag, rows[last, MAG]))
        if lead_days <= 0 and limit_mag > since_mag:
            since_mag, since_days = limit_mag, rows[row, DAYS]
    out.limit_since = _depth_past(since_mag, nights[-1].mag if len(nights) else rows[last, MAG])
    if len(nights):
        out.prompt_limit_since = out.limit_since / (1 + abs(since_days - nights[-1].days))
        out.limit_dip = _depth_past(dip_mag, nights[-1].mag)


@kernel
def describe_misses(rows: Floats, first: int, band: int, nights: Records, out: Features) -> None:
    """Any one image can miss a source, so count the misses, under several guesses at its past."""
    found_mag = nights[0].mag if len(nights) else rows[first, MAG]
    for row in range(len(rows)):
        if rows[row, BAND] != band or rows[row, ERROR] > 0:
            continue
        lead_days, limit_mag = rows[first, DAYS] - rows[row, DAYS], rows[row, MAG]
        steady, fainter = _miss(limit_mag, found_mag), _miss(limit_mag, found_mag + 0.6)
        if lead_days > 0:
            out.missed_if_steady += steady
            out.missed_this_week += steady / (1 + lead_days * lead_days / 50)
            out.missed_lately += steady / (1 + lead_days * lead_days / 4)
            out.missed_if_fading += _miss(limit_mag, found_mag - 0.2 - 0.04 * lead_days)
            out.missed_if_rising += _miss(limit_mag, found_mag + 0.1 * lead_days)
            out.missed_if_rising_fast += _miss(limit_mag, found_mag + 0.4 * lead_days)
            out.missed_if_fainter += fainter / (1 + lead_days * lead_days / 50)
        else:
            out.missed_after += steady
            out.missed_after_if_fainter += fainter
            if len(nights) and rows[row, DAYS] > nights[-1].days:
                out.missed_since_latest += _miss(limit_mag, nights[-1].mag)
    out.missed_if_steady = squash(out.missed_if_steady, 2.0)
    out.missed_this_week = squash(out.missed_this_week, 2.0)
    out.missed_lately = squash(out.missed_lately, 2.0)
    out.missed_if_fading = squash(out.missed_if_fading, 2.0)
    out.missed_if_rising = squash(out.missed_if_rising, 2.0)
    out.missed_if_rising_fast = squash(out.missed_if_rising_fast, 2.0)
    out.missed_if_fainter = squash(out.missed_if_fainter, 2.0)
    out.missed_after = squash(out.missed_after, 2.0)
    out.missed_after_if_fainter = squash(out.missed_after_if_fainter, 2.0)
    out.missed_since_latest = squash(out.missed_since_latest, 2.0)


@kernel
def describe_nights(rows: Floats, first: int, last: int, nights: Records, out: Features) -> None:
    """Of a band with at least one night."""
    earliest, latest = nights[0], nights[-1]
    fade_in_night = latest.closing_mag - latest.opening_mag
    out.has_night = 1
    out.mag_from_last = squash(latest.mag - rows[last, MAG], 1.0)
    out.days_to_last = squash(rows[last, DAYS] - latest.days, 1.0)
    out.error = squash(1 / math.sqrt(latest.weight), 0.3)
    out.mag_from_first = squash(earliest.mag - rows[first, MAG], 1.0)
    out.days_from_first = squash(earliest.days - rows[first, DAYS], 1.0)
    out.fade_in_night = squash(fade_in_night, 0.5)
    out.days_in_night = squash(latest.closing_days - latest.opening_days, 0.1)
    out.sigmas_in_night = squash(fade_in_night * math.sqrt(latest.weight), 6.0)
    out.mag = squash(latest.mag - 20, 3.0)
    if len(nights) == 1:
        return
    prior, peak, faintest_mag = nights[-2], earliest, earliest.mag
    for index in range(1, len(nights) - 1):
        peak = nights[index] if nights[index].mag < peak.mag else peak
        faintest_mag = max(faintest_mag, nights[index].mag)
    out.has_two_nights = 1
    out.further_nights = squash(len(nights) - 2.0, 3.0)
    fade, days = latest.mag - prior.mag, latest.days - prior.days
    out.fade_since_prior = squash(fade, 1.0)
    out.days_since_prior = squash(days, 2.0)
    out.rate_since_prior = squash(fade / (days + RATE_PADDING_DAYS), 0.5)
    out.sigmas_since_prior = squash(fade_sigmas(prior, latest), 4.0)
    fade, days = latest.mag - earliest.mag, latest.days - earliest.days
    out.fade_since_first = squash(fade, 1.0)
    out.days_since_first = squash(days, 3.0)
    out.rate_since_first = squash(fade / (days + RATE_PADDING_DAYS), 0.5)
    fade, days = latest.mag - peak.mag, latest.days - peak.days
    out.fade_since_peak = squash(fade, 1.0)
    out.rate_since_peak = squash(fade / (days + RATE_PADDING_DAYS), 0.5)
    out.rise_since_faintest = squash(max(faintest_mag - latest.mag, 0.0), 0.5)
    out.days_to_peak = squash(peak.days - earliest.days, 2.0)
