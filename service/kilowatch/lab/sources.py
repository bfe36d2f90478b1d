"""Built-in sources that need no model files.

A source maps days since its start, and a band for each, to AB magnitudes. It is infinitely faint
before its start.
"""

from collections.abc import Callable

import numpy as np

from kilowatch.arrays import Floats, Ints
from kilowatch.classify.cosmology import distance_modulus

Source = Callable[[Floats, Ints], Floats]

# AT2017gfo's absolute magnitudes in g, r and i: a smooth line through the photometry compiled by
# Villar et al. (2017), without Galactic extinction. It was not observed in its first 11 hours, so
# the rise is a guess.
_GW170817_DAYS = np.array([0.02, 0.1, 0.25, 0.5, 1.0, 1.5, 2.5, 3.5, 4.5, 5.5, 7.5, 10.5, 100])
_GW170817_MAGS = np.array(
    [
        [-12.5, -15.0, -15.8, -16.0, -15.5, -14.8, -13.3, -12.4, -11.6, -10.9, -10.0, -9.0, 18],
        [-12.1, -14.7, -15.6, -15.9, -15.8, -15.3, -14.3, -13.5, -12.7, -12.1, -11.2, -10.0, 17],
        [-11.8, -14.4, -15.3, -15.7, -15.7, -15.4, -14.8, -14.1, -13.4, -12.9, -12.0, -10.8, 16],
    ]
)


def gw170817_like(days: Floats, bands: Ints) -> Floats:
    """Absolute magnitudes of a kilonova like the one of GW170817."""
    each_band = [np.interp(days, _GW170817_DAYS, mags, left=np.inf) for mags in _GW170817_MAGS]
    return np.asarray(np.choose(bands - 1, each_band))


def supernova(days: Floats, bands: Ints) -> Floats:
    """Absolute magnitudes of a normal type Ia: a fireball, a peak near day 18, a slow tail."""
    peak_day = np.array([17.5, 18.5, 16.5])[bands - 1]
    peak_mag = np.array([-19.35, -19.2, -18.7])[bands - 1]
    tail_share = np.array([0.1, 0.2, 0.35])[bands - 1]
    phase = np.maximum(days, 0) / peak_day
    peak = phase**2 * np.exp(1 - phase**2)
    tail = tail_share * phase**4 / (2 + phase**4) * np.exp(-0.3 * (phase - 2))
    return np.asarray(peak_mag + magnitude(peak * (1 - 0.45 * tail_share) + tail))


def magnitude(flux: Floats) -> Floats:
    """Zero point 0; infinite where there is no flux."""
    with np.errstate(divide="ignore"):
        return np.asarray(-2.5 * np.log10(np.maximum(flux, 0)))


def at_distance(source: Source, distance_mpc: float) -> Source:
    """Apparent magnitudes of a nearby source: dimmed, but not redshifted."""
    modulus = distance_modulus(distance_mpc)
    return lambda days, bands: source(days, bands) + modulus
