"""What ZTF's difference imaging reports of a source of known brightness."""

from dataclasses import dataclass

import numpy as np

from kilowatch.arrays import Bools, Floats

# The quoted error against magnitude minus depth, as fitted to real alerts.
ERROR_FLOOR_MAG = 0.035
ERROR_AT_DEPTH_MAG = 0.219
ERROR_SLOPE = 0.292
ERROR_SCATTER = 0.17
TAIL_DEGREES_OF_FREEDOM = 8
BEST_EFFICIENCY = 0.95


@dataclass(frozen=True)
class Noise:
    """How a pipeline errs. Real alerts scatter by about half of their quoted error."""

    scatter: float = 0.5  # as a share of the quoted error
    half_efficiency_past_depth_mag: float = 0.15
    efficiency_width_mag: float = 0.12
    # The quoted error and the chance of detection follow the measured magnitude, not the true one.
    from_measured: bool = False


ALERT_NOISE = Noise()


@dataclass(frozen=True)
class Measurements:
    """One entry per exposure. `mag` and `mag_err` are NaN where nothing was detected."""

    detected: Bools
    mag: Floats
    mag_err: Floats


def quoted_error(past_depth_mag: Floats) -> Floats:
    """The typical one, for a source that much fainter than the exposure's depth."""
    return np.hypot(ERROR_FLOOR_MAG, ERROR_AT_DEPTH_MAG * 10 ** (ERROR_SLOPE * past_depth_mag))


def observe(
    true_mags: Floats, depths: Floats, rng: np.random.Generator, noise: Noise = ALERT_NOISE
) -> Measurements:
    """Measure a source in exposures of the given 5-sigma depths."""
    count = len(depths)
    past_depth = np.minimum(true_mags - depths, 3)
    error = quoted_error(past_depth) * np.exp(rng.normal(0, ERROR_SCATTER, count))
    mag = true_mags + noise.scatter * error * rng.standard_t(TAIL_DEGREES_OF_FREEDOM, count)
    if noise.from_measured:
        past_depth = np.minimum(mag - depths, 3)
        error = quoted_error(past_depth) * np.exp(rng.normal(0, ERROR_SCATTER, count))
    past_half = past_depth - noise.half_efficiency_past_depth_mag
    odds_against = np.exp(past_half / noise.efficiency_width_mag)
    detected = rng.random(count) < BEST_EFFICIENCY / (1 + odds_against)
    return Measurements(
        detected, np.where(detected, mag, np.nan), np.where(detected, error, np.nan)
    )


def depth_from_error(mag: Floats, mag_err: Floats) -> Floats:
    """The depth of the exposure behind a detection: the inverse of the error model."""
    sky_error = np.sqrt(np.maximum(mag_err**2 - ERROR_FLOOR_MAG**2, 0.02**2))
    return np.asarray(mag - np.log10(sky_error / ERROR_AT_DEPTH_MAG) / ERROR_SLOPE)
