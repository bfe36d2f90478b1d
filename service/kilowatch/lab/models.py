"""Families that come from published model files."""

from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import sncosmo
from numpy.random import Generator

from kilowatch.arrays import Floats, Ints
from kilowatch.classify.cosmology import distance_at, distance_modulus
from kilowatch.errors import BadInputError
from kilowatch.lab.families import (
    HUBBLE_DISTANCE_MPC,
    Family,
    Sources,
    add_mags,
    placed,
)
from kilowatch.lab.folder import KASEN_GRID, SNCOSMO, required
from kilowatch.lab.sources import magnitude

DARK_MAG = 40.0
SALT2_RISE_DAYS = 20
ZTF_BANDPASSES = ("ztfg", "ztfr", "ztfi")
KASEN_REDSHIFTS = np.linspace(0, 0.12, 13)


@dataclass(frozen=True)
class Templates:
    """`mags` is [template, band, epoch], at evenly spaced `days`. Past the end they fade on."""

    days: Floats
    mags: Floats
    tail_mag_per_day: float = 0.02

    def sources(self, chosen: Ints) -> Sources:
        def interpolate(which: Ints, days: Floats, bands: Ints) -> Floats:
            position = (days - self.days[0]) / (self.days[1] - self.days[0])
            left = np.clip(position.astype(np.int64), 0, len(self.days) - 2)
            before = self.mags[chosen[which], bands - 1, left]
            after = self.mags[chosen[which], bands - 1, left + 1]
            inside = before + (after - before) * np.clip(position - left, 0, 1)
            return np.asarray(inside + self.tail_mag_per_day * np.maximum(days - self.days[-1], 0))

        return interpolate


def _use_sncosmo_files(folder: Path) -> None:
    """sncosmo would download a missing file, so each is asked for here first."""
    for name in ("P48_g", "P48_R", "P48_I"):
        required(folder, f"{SNCOSMO}/bandpasses/ztf/{name}.dat")
    required(folder, f"{SNCOSMO}/models/salt2/salt2-4")
    sncosmo.conf.data_dir = str(folder / SNCOSMO)


class KasenGrid:
    """The spectra of Kasen et al. (2017), redshifted and seen through ZTF's filters."""

    def __init__(self, folder: Path) -> None:
        _use_sncosmo_files(folder)
        try:
            with np.load(path := required(folder, KASEN_GRID)) as grid:
                self.mass, self.speed, self.lanthanides = grid["mej"], grid["vej"], grid["xlan"]
                days, wavelengths = grid["t"], grid["wave"]
                flux = 10 ** (-0.004 * grid["abmag_x100"].astype(np.float32))
        except (OSError, ValueError, KeyError, EOFError, BadZipFile):
            raise BadInputError(f"{path} is damaged: make it again with `lab pack-kasen`") from None
        # An AB magnitude is the mean of the flux per frequency, weighted by photon count.
        shifted = np.outer(1 + KASEN_REDSHIFTS, wavelengths)
        weights = np.array([sncosmo.get_bandpass(name)(shifted) for name in ZTF_BANDPASSES])
        weights *= np.gradient(wavelengths) / wavelengths
        weights *= (1 + KASEN_REDSHIFTS[:, None]) / weights.sum(axis=2, keepdims=True)
        mags = magnitude(np.einsum("mtw,bzw->mzbt", flux, weights, optimize=True))
        self._templates = Templates(days, mags.reshape(-1, 3, len(days)), 0.5)

    def absolute(self, models: Ints, distances_mpc: Floats) -> Sources:
        """Absolute magnitudes with their K-corrections, against rest-frame days."""
        steps = np.rint(distances_mpc / HUBBLE_DISTANCE_MPC / KASEN_REDSHIFTS[1]).astype(np.int64)
        count = len(KASEN_REDSHIFTS)
        return self._templates.sources(models * count + np.minimum(steps, count - 1))

    def paper_models(self) -> Ints:
        """Those within the priors of Stachie et al. (2020)."""
        return np.flatnonzero((self.mass > 0.0099) & (self.lanthanides > 0.99e-5))

    def nearest(self, mass: Floats, speed: Floats, lanthanides: Floats) -> Ints:
        steps = (
            np.log(mass[:, None] / self.mass) ** 2
            + ((speed[:, None] - self.speed) / 0.1) ** 2
            + np.log10(lanthanides[:, None] / self.lanthanides) ** 2
        )
        return np.asarray(steps.argmin(axis=1))

    def families(self) -> list[Family]:
        single = self.paper_models()
        blue = np.flatnonzero((self.lanthanides < 2e-4) & (self.speed > 0.09) & (self.mass < 0.051))
        red = np.flatnonzero((self.lanthanides > 0.9e-3) & (self.mass > 0.0099))

        def one(rng: Generator, depths: Floats, distances_mpc: Floats) -> Sources:
            absolute = self.absolute(rng.choice(single, len(depths)), distances_mpc)
            return placed(rng, absolute, distances_mpc, 1.2)

        def two(rng: Generator, depths: Floats, distances_mpc: Floats) -> Sources:
            polar = self.absolute(rng.choice(blue, len(depths)), distances_mpc)
            tidal = self.absolute(rng.choice(red, len(depths)), distances_mpc)
            return placed(rng, lambda *at: add_mags(polar(*at), tidal(*at)), distances_mpc, 1.5)

        return [Family("Kasen", "KN", 4, one), Family("Kasen, two components", "KN", 4, two)]


def salt2_templates(folder: Path, redshifts: Floats, x1: Floats, color: Floats) -> Templates:
    """Apparent magnitudes of SNe Ia, against days since 20 rest-frame days before their peak."""
    _use_sncosmo_files(folder)
    source = sncosmo.get_source("salt2", version="2.4")
    wavelengths = np.arange(3600.0, 9200.0, 40.0)
    weights = np.array([sncosmo.get_bandpass(name)(wavelengths) for name in ZTF_BANDPASSES])
    weights /= weights @ (1 / wavelengths)[:, None]
    days = np.arange(0.0, 90.0)
    mags = np.empty((len(redshifts), 3, len(days)))
    moduli = distance_modulus(distance_at(redshifts))
    for index, redshift in enumerate(redshifts):
        source.set(x0=1, x1=x1[index], c=color[index])
        phases = days / (1 + redshift) - SALT2_RISE_DAYS
        per_angstrom = source.flux(np.minimum(phases, 50), wavelengths / (1 + redshift))
        per_hertz = per_angstrom / (1 + redshift) * wavelengths**2 / 2.998e18
        # At x0 = 1 the peak is at B = 10.5; the Tripp relation gives the absolute magnitude.
        peak_mag = -19.36 - 0.14 * x1[index] + 3.1 * color[index] + moduli[index]
        in_bands = magnitude((weights / wavelengths) @ per_hertz.T) - 48.6
        mags[index] = in_bands + peak_mag - 10.5 + 0.02 * np.maximum(phases - 50, 0)
    return Templates(days, np.minimum(mags, DARK_MAG))
