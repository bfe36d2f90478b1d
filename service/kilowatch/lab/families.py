"""Populations of simulated transients: the kinds that need no model files.

A family draws many sources at once. Its sources are one function of three arrays: which source,
the days since its start (positive), and the band.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.random import Generator

from kilowatch.arrays import Floats, Ints
from kilowatch.classify.cosmology import distance_modulus
from kilowatch.lab.sources import gw170817_like, magnitude

Sources = Callable[[Ints, Floats, Ints], Floats]
Label = Literal["KN", "SN", "impostor"]

WAVELENGTHS_ANGSTROM = np.array([4800.0, 6400.0, 7900.0])
# A spectrum that is a power law with g - r = 1, relative to r.
COLOR_SHAPE = np.array([1.0, 0.0, -0.73])
EXTINCTION_PER_EBV = np.array([3.6, 2.55, 1.9])
LIKE_GW170817, SLOW_SOURCE = "like GW170817", "slow source"
MEAN_EBV = 0.05
HUBBLE_DISTANCE_MPC = 4430.0


@dataclass(frozen=True)
class Family:
    """`draw` is given each source's depth of search and its distance, were it a kilonova.

    A kilonova's brightness follows from the distance. Every other source is drawn around the
    depth, since any search has its own faint contaminants. A source starts at most `lead_days`
    before the exposure that finds it.
    """

    name: str
    label: Label
    lead_days: float
    draw: Callable[[Generator, Floats, Floats], Sources]


def log_uniform(rng: Generator, low: float, high: float, count: int) -> Floats:
    return np.exp(rng.uniform(np.log(low), np.log(high), count))


def add_mags(first: Floats, second: Floats) -> Floats:
    return magnitude(10 ** (-0.4 * first) + 10 ** (-0.4 * second))


def peaks_near(rng: Generator, depths: Floats, bright_share: float) -> Floats:
    """Euclidean counts, which crowd the limit, with a share spread evenly over five magnitudes."""
    count = len(depths)
    bright = rng.random(count) < bright_share
    return depths + 0.3 - np.where(bright, rng.uniform(0, 5, count), rng.exponential(0.8, count))


def scattered(rng: Generator, sources: Sources, offsets: Floats, amount: float) -> Sources:
    """Add `offsets`, dust, and scatter: at 1, 0.2 mag, 0.05 mag in each band and 10% in time."""
    count = len(offsets)
    stretch = np.exp(rng.normal(0, 0.1 * amount, count))
    shifts = (
        (offsets + rng.normal(0, 0.2 * amount, count))[:, None]
        + rng.normal(0, 0.05 * amount, (count, 3))
        + rng.exponential(MEAN_EBV, (count, 1)) * EXTINCTION_PER_EBV
    )
    return lambda which, days, bands: (
        sources(which, days / stretch[which], bands) + shifts[which, bands - 1]
    )


def placed(rng: Generator, absolute: Sources, distances_mpc: Floats, amount: float) -> Sources:
    """Move sources given in absolute magnitudes to their distances, and scatter them."""
    dilation = 1 + distances_mpc / HUBBLE_DISTANCE_MPC
    return scattered(
        rng,
        lambda which, days, bands: absolute(which, days / dilation[which], bands),
        distance_modulus(distances_mpc),
        amount,
    )


def _like_gw170817(rng: Generator, depths: Floats, distances_mpc: Floats) -> Sources:
    return placed(rng, lambda _, days, bands: gw170817_like(days, bands), distances_mpc, 2)


def _cooling_ejecta(rng: Generator, depths: Floats, distances_mpc: Floats) -> Sources:
    """A grey, expanding blackbody heated by r-process decay, with a floor on its temperature."""
    count = len(distances_mpc)
    mass_g = log_uniform(rng, 0.005, 0.08, count) * 2e33
    speed_cm_s = rng.uniform(0.08, 0.3, count) * 3e10
    opacity_cm2_g = log_uniform(rng, 0.3, 10, count)
    floor_k = rng.uniform(1500, 4000, count)
    diffusion_days = np.sqrt(2 * opacity_cm2_g * mass_g / (13.8 * speed_cm_s * 3e10)) / 86400
    # How fast the escaping share grows: about 1 if outer layers shine first, 2 for one zone.
    escape_index = rng.uniform(0.7, 2, count)

    def absolute(which: Ints, days: Floats, bands: Ints) -> Floats:
        escaping = -np.expm1(-((1.5 * days / diffusion_days[which]) ** escape_index[which]))
        heating_erg_s = 1.5e10 * mass_g[which] * (days + 0.05) ** -1.3 / (1 + 0.1 * days)
        luminosity = heating_erg_s * escaping
        area_cm2 = 4 * np.pi * (speed_cm_s[which] * days * 86400) ** 2
        kelvin = np.maximum((luminosity / (5.67e-5 * area_cm2)) ** 0.25, floor_k[which])
        hertz = 3e18 / WAVELENGTHS_ANGSTROM[bands - 1]
        x = 4.8e-11 * hertz / kelvin
        erg_s_hz = luminosity * 15 / np.pi**4 * x**4 / np.expm1(x) / hertz
        return magnitude(erg_s_hz) + 51.6

    return placed(rng, absolute, distances_mpc, 1.5)


def _fast_and_reddening(rng: Generator, depths: Floats, distances_mpc: Floats) -> Sources:
    """No physics: only what kilonova models agree on, an early peak and then a reddening fade."""
    count = len(distances_mpc)
    peak_mag = rng.uniform(-16.8, -14, count)
    peak_days = log_uniform(rng, 0.15, 1.5, count)
    fade_per_day = log_uniform(rng, 0.35, 1.4, count)
    rise_index = rng.uniform(0.2, 1.2, count)
    early_color = rng.normal(0, 0.25, count)
    reddening = rng.uniform(0.4, 2, count)
    reddening_days = log_uniform(rng, 1, 4, count)

    def absolute(which: Ints, days: Floats, bands: Ints) -> Floats:
        peak = peak_days[which]
        rise = 2.5 * rise_index[which] * np.log10((1 + (peak / days) ** 2) / 2) / 2
        fade = fade_per_day[which] * (np.hypot(days, peak) - np.sqrt(2) * peak)
        color = early_color[which] - reddening[which] * np.expm1(-days / reddening_days[which])
        slowing = 1 + 0.04 * days
        return np.asarray(peak_mag[which] + rise + fade / slowing + color * COLOR_SHAPE[bands - 1])

    return placed(rng, absolute, distances_mpc, 1)


def _dwarf_novae(rng: Generator, depths: Floats, distances_mpc: Floats) -> Sources:
    """A quick blue rise, a plateau in a superoutburst, then a steady fall."""
    count = len(depths)
    peak_mag = peaks_near(rng, depths, 0.7)
    rise_days = log_uniform(rng, 0.3, 2, count)
    plateau_days = np.where(rng.random(count) < 0.35, rng.uniform(2, 12, count), 0)
    fade_per_day = log_uniform(rng, 0.15, 1.2, count)
    color = rng.normal(-0.15, 0.12, count)
    reddening_per_mag = rng.uniform(0, 0.08, count)

    def apparent(which: Ints, days: Floats, bands: Ints) -> Floats:
        after = days - rise_days[which]
        below_peak = (
            4 * np.maximum(-after, 0) / rise_days[which]
            + 0.11 * np.clip(after, 0, plateau_days[which])
            + fade_per_day[which] * np.maximum(after - plateau_days[which], 0)
        )
        tint = color[which] + reddening_per_mag[which] * np.minimum(below_peak, 4)
        return np.asarray(peak_mag[which] + below_peak + tint * COLOR_SHAPE[bands - 1])

    return scattered(rng, apparent, np.zeros(count), 0.5)


def _flares(rng: Generator, depths: Floats, distances_mpc: Floats) -> Sources:
    """An M dwarf's hot flare: an impulsive decay over minutes, then a gradual one."""
    count = len(depths)
    peak_mag = peaks_near(rng, depths, 0.7)
    decay_days = log_uniform(rng, 0.004, 0.06, count)
    color = rng.normal(-0.3, 0.25, count)

    def apparent(which: Ints, days: Floats, bands: Ints) -> Floats:
        phase = days / decay_days[which]
        flux = 0.7 * np.exp(-1.6 * phase) + 0.3 * np.exp(-0.28 * phase)
        return np.asarray(peak_mag[which] + magnitude(flux) + color[which] * COLOR_SHAPE[bands - 1])

    return scattered(rng, apparent, np.zeros(count), 0.5)


def _afterglows(rng: Generator, depths: Floats, distances_mpc: Floats) -> Sources:
    """A power law in time and in frequency, which steepens at the jet break."""
    count = len(depths)
    mag_at_one_day = depths + rng.uniform(-2.5, 2, count)
    index = rng.uniform(0.6, 1.6, count)
    break_days = log_uniform(rng, 0.5, 20, count)
    color = 0.31 * rng.uniform(0.4, 1.3, count)

    def apparent(which: Ints, days: Floats, bands: Ints) -> Floats:
        decay = index[which] * np.log10(days + 0.005)
        steepening = np.log10(1 + (days / break_days[which]) ** 3) / 3
        tint = color[which] * COLOR_SHAPE[bands - 1]
        return np.asarray(mag_at_one_day[which] + 2.5 * (decay + steepening) + tint)

    return scattered(rng, apparent, np.zeros(count), 0.5)


def _shock_cooling(rng: Generator, depths: Floats, distances_mpc: Floats) -> Sources:
    """A type IIb supernova: its envelope cools and fades before nickel lights a second peak."""
    count = len(depths)
    peak_mag = peaks_near(rng, depths, 0.3)
    peak_days = log_uniform(rng, 0.4, 2.5, count)
    fade_per_day = log_uniform(rng, 0.15, 0.8, count)
    early_color = rng.normal(-0.2, 0.1, count)
    reddening_per_day = rng.uniform(0.01, 0.12, count)
    second_mag = peak_mag + rng.uniform(-0.8, 1.2, count)
    second_days = rng.uniform(15, 24, count)

    def apparent(which: Ints, days: Floats, bands: Ints) -> Floats:
        after = days - peak_days[which]
        rise = magnitude(np.minimum(days / peak_days[which], 1))
        color = early_color[which] + reddening_per_day[which] * np.minimum(days, 10)
        cooling = rise + fade_per_day[which] * np.maximum(after, 0)
        phase = days / second_days[which]
        nickel = magnitude(phase**2 * np.exp(1 - phase**2) + 0.1 * phase**3 / (1 + phase**3))
        return add_mags(
            peak_mag[which] + cooling + color * COLOR_SHAPE[bands - 1],
            second_mag[which] + nickel + 0.45 * COLOR_SHAPE[bands - 1],
        )

    return scattered(rng, apparent, np.zeros(count), 0.5)


def _slow_sources(rng: Generator, depths: Floats, distances_mpc: Floats) -> Sources:
    """Whatever hovers near the limit: a plateau, an active nucleus, a slow variable."""
    count = len(depths)
    level = depths + rng.normal(0, 0.4, count)
    amplitude = rng.uniform(0, 0.6, count)
    period_days = log_uniform(rng, 20, 200, count)
    phase = rng.uniform(0, 2 * np.pi, count)
    color = rng.normal(0.15, 0.3, count)

    def apparent(which: Ints, days: Floats, bands: Ints) -> Floats:
        swing = amplitude[which] * np.sin(phase[which] + 2 * np.pi * days / period_days[which])
        return np.asarray(level[which] + swing + color[which] * COLOR_SHAPE[bands - 1])

    return scattered(rng, apparent, np.zeros(count), 0.5)


BUILT_IN = (
    Family(LIKE_GW170817, "KN", 4, _like_gw170817),
    Family("cooling ejecta", "KN", 4, _cooling_ejecta),
    Family("fast and reddening", "KN", 4, _fast_and_reddening),
    Family("dwarf nova", "impostor", 5, _dwarf_novae),
    Family("M-dwarf flare", "impostor", 0.04, _flares),
    Family("afterglow", "impostor", 2, _afterglows),
    Family("shock-cooling IIb", "impostor", 4, _shock_cooling),
    Family(SLOW_SOURCE, "SN", 60, _slow_sources),
)
