"""Luminosity distance and redshift under Planck18, from a table made at import."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]  # kilowatch.arrays would bring numba with it

MAX_REDSHIFT = 20.0
_HUBBLE_DISTANCE_MPC = 299_792.458 / 67.66
_OMEGA_MATTER = 0.30966 + 0.0014148  # with the one massive neutrino, slow at these redshifts
_OMEGA_RADIATION = 7.893e-5  # photons and the two massless neutrinos


def _table(steps: int = 2048) -> tuple[Floats, Floats]:
    """Redshifts, and the luminosity distance of each divided by it, which is nearly linear."""
    log_expansion, step = np.linspace(0, np.log1p(MAX_REDSHIFT), steps + 1, retstep=True)
    middle = np.exp(log_expansion[1:] - step / 2)
    hubble = np.sqrt(1 + _OMEGA_MATTER * (middle**3 - 1) + _OMEGA_RADIATION * (middle**4 - 1))
    comoving = np.cumsum(middle / hubble) * step
    redshift = np.append(np.expm1(log_expansion[:-1]), MAX_REDSHIFT)
    ratio = np.append(1.0, comoving * (1 + redshift[1:]) / redshift[1:])
    return redshift, _HUBBLE_DISTANCE_MPC * ratio


_REDSHIFT, _MPC_PER_REDSHIFT = _table()
_DISTANCE_MPC = _REDSHIFT * _MPC_PER_REDSHIFT


def distance_at(redshift: ArrayLike) -> Floats:
    """Luminosity distance in Mpc. NaN outside redshifts 0 to MAX_REDSHIFT."""
    z = np.asarray(redshift, np.float64)
    return z * np.interp(z, _REDSHIFT, _MPC_PER_REDSHIFT, left=np.nan, right=np.nan)


def redshift_at(distance_mpc: ArrayLike) -> Floats:
    """The inverse of `distance_at`."""
    mpc = np.asarray(distance_mpc, np.float64)
    return mpc / np.interp(mpc, _DISTANCE_MPC, _MPC_PER_REDSHIFT, left=np.nan, right=np.nan)


def distance_modulus(distance_mpc: ArrayLike) -> Floats:
    """Apparent minus absolute magnitude. NaN unless the distance is positive."""
    mpc = np.asarray(distance_mpc, np.float64)
    modulus: Floats = 5 * np.log10(np.where(mpc > 0, mpc, np.nan)) + 25
    return modulus
