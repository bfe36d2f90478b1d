"""Families that come from published model files and from real light curves."""

from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import sncosmo
from numpy.random import Generator

from kilowatch.arrays import Floats, Ints
from kilowatch.classify.cosmology import distance_at
from kilowatch.errors import BadInputError
from kilowatch.lab.families import (
    COLOR_SHAPE,
    HUBBLE_DISTANCE_MPC,
    Family,
    Sources,
    add_mags,
    peaks_near,
    placed,
    scattered,
)
from kilowatch.lab.folder import KASEN_GRID, SNCOSMO, RealObjects, required
from kilowatch.lab.sources import magnitude
from kilowatch.lightcurves.points import G, R, is_positive_detection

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
    moduli = 5 * np.log10(distance_at(redshifts)) + 25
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


def _supernova_peaks(rng: Generator, depths: Floats) -> Floats:
    """Half peak well above the limit, and so come near it only when young or when old and red."""
    count = len(depths)
    brighter = np.where(rng.random(count) < 0.5, rng.uniform(0.4, 1.2, count), 0)
    return peaks_near(rng, depths, 0.15) - brighter


def salt2_family(folder: Path, rng: Generator, count: int = 600) -> Family:
    redshifts = rng.uniform(0.01, 0.45, count)
    x1, color = rng.normal(0, 1, count).clip(-3, 3), rng.normal(0.02, 0.1, count).clip(-0.25, 0.4)
    templates = salt2_templates(folder, redshifts, x1, color)
    peaks = templates.mags[:, R - 1].min(axis=1)
    by_peak = np.argsort(peaks)

    def draw(rng: Generator, depths: Floats, distances_mpc: Floats) -> Sources:
        wanted = _supernova_peaks(rng, depths)
        # A template about as bright, or nearer and dimmed: the redshift goes with the magnitude.
        place = np.searchsorted(peaks[by_peak], wanted - rng.exponential(0.5, len(depths)))
        chosen = by_peak[np.minimum(place, count - 1)]
        return scattered(rng, templates.sources(chosen), wanted - peaks[chosen], 0.5)

    return Family("SALT2", "SN", 75, draw)


def moved_supernova_family(supernovae: RealObjects, rng: Generator) -> Family:
    """Real supernovae, interpolated and moved in distance; type Ia as often as all the rest."""
    days = np.arange(0.0, 70.0, 0.5)
    curves, is_ia = [], []
    for index in range(len(supernovae.curves)):
        points = supernovae.curves.curve(index)
        points = points[is_positive_detection(points)]
        # The rise before the first detection is not seen: let it take some days.
        epochs = points["jd"] - points["jd"][0] + rng.uniform(1.5, 9)
        mags = []
        for band in (G, R):
            seen = (points["band"] == band) & (epochs < days[-1] + 20)
            when, mag = epochs[seen], points["mag"][seen]
            if len(when) < 5 or when[0] > epochs[0] + 6 or np.diff(when[:5]).max() > 15:
                break
            kernel = np.exp(-0.5 * ((when[:, None] - when) / rng.uniform(0.3, 2)) ** 2)
            smooth = np.interp(days, when, kernel @ mag / kernel.sum(axis=1))
            rise = magnitude(np.minimum(days / when[0], 1) ** rng.uniform(1, 2))
            mags.append(smooth + rise + 0.04 * np.maximum(days - when[-1], 0))
        else:
            # Few curves have an i band, so it is drawn from the colour.
            mags.append(mags[1] + rng.normal(0.1, 0.15))
            mags[2][1:] += 0.4 * COLOR_SHAPE[2] * (mags[0][1:] - mags[1][1:])
            curves.append(np.minimum(mags - mags[1].min(), DARK_MAG))
            is_ia.append(supernovae.labels[index] == "SNIa")
    templates = Templates(days, np.array(curves))
    shares = 1 / np.bincount(is_ia)[np.array(is_ia, np.int64)]

    def draw(rng: Generator, depths: Floats, distances_mpc: Floats) -> Sources:
        chosen = rng.choice(len(shares), len(depths), p=shares / shares.sum())
        return scattered(rng, templates.sources(chosen), _supernova_peaks(rng, depths), 1)

    return Family("moved supernova", "SN", 60, draw)
