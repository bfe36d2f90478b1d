"""Binning the published spectra of Kasen et al. (2017) into the one file that the lab reads."""

import re
from pathlib import Path

import h5py
import numpy as np

from kilowatch.arrays import Floats
from kilowatch.errors import BadInputError
from kilowatch.lab.sources import magnitude
from kilowatch.times import SECONDS_PER_DAY

MODEL_NAME = re.compile(r"knova_d1_n10_m([\d.]+)_vk([\d.]+)_fd1\.0_Xlan1e(-[\d.]+)\.h5")
DAYS = 0.05 + 0.1 * np.arange(150)
EDGES_ANGSTROM = np.arange(2500.0, 10001.0, 100.0)
LIGHT_SPEED_ANGSTROM_S = 2.998e18
AB_MAG_OF_ONE_ERG_S_HZ = 51.595  # at 10 pc
FAINTEST_MAG = 10


def _binned_mags(path: Path) -> Floats:
    """Absolute AB magnitudes as [day, wavelength]."""
    try:
        with h5py.File(path) as model:
            wavelengths = LIGHT_SPEED_ANGSTROM_S / np.array(model["nu"], np.float64)
            days = np.array(model["time"], np.float64) / SECONDS_PER_DAY
            erg_s_hz = np.array(model["Lnu"], np.float64)
    except (OSError, KeyError) as error:
        raise BadInputError(f"{path} is not a model with nu, time and Lnu: {error}") from None
    order = np.argsort(wavelengths)
    fine = np.linspace(EDGES_ANGSTROM[:-1], EDGES_ANGSTROM[1:], 10, axis=1)
    binned = np.array(
        [np.interp(fine, wavelengths[order], spectrum[order]).mean(axis=1) for spectrum in erg_s_hz]
    )
    at_days = np.array([np.interp(DAYS, days, curve) for curve in binned.T]).T
    return np.minimum(magnitude(at_days) + AB_MAG_OF_ONE_ERG_S_HZ, FAINTEST_MAG)


def pack_grid(source: Path, target: Path) -> int:
    """Returns the number of models."""
    named = {
        path: found
        for path in sorted(source.iterdir())
        if (found := MODEL_NAME.fullmatch(path.name))
    }
    if not named:
        raise BadInputError(
            f"{source} has no file named like knova_d1_n10_m0.010_vk0.10_fd1.0_Xlan1e-2.0.h5"
        )
    mass, speed, log_lanthanides = np.array([found.groups() for found in named.values()], float).T
    mags = np.array([_binned_mags(path) for path in named])
    np.savez_compressed(
        target,
        mej=mass,
        vej=speed,
        xlan=10**log_lanthanides,
        t=DAYS,
        wave=(EDGES_ANGSTROM[1:] + EDGES_ANGSTROM[:-1]) / 2,
        abmag_x100=np.rint(100 * mags).astype(np.int16),
    )
    return len(named)
