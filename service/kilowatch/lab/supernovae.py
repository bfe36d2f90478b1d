"""The supernovae that a search turns up: SALT2's type Ia, and real curves moved in distance.

Each kind comes at any age, and again as a young family. A supernova that has only just crossed
the limit has no history to give it away, so those are many of the false alarms.
"""

from pathlib import Path

import numpy as np
from numpy.random import Generator

from kilowatch.arrays import Floats, Records
from kilowatch.lab.families import COLOR_SHAPE, Family, Sources, peaks_near, scattered
from kilowatch.lab.folder import RealObjects
from kilowatch.lab.models import DARK_MAG, Templates, salt2_templates
from kilowatch.lab.sources import magnitude
from kilowatch.lightcurves.points import LIMIT, G, R, is_positive_detection

SALT2, YOUNG_SALT2 = "SALT2", "young SALT2"
MOVED, YOUNG_MOVED = "moved supernova", "young moved supernova"
SALT2_TEMPLATES = 2000
MOVED_DAYS = np.arange(0.0, 70.0, 0.5)
READINGS_PER_CURVE = 4
TYPE_IA_SHARE = 0.4


def _peaks(rng: Generator, depths: Floats) -> Floats:
    """Euclidean counts, which run on past the limit: a deep night finds those that peak there.

    Where they end is drawn too, since redshift, hosts and vetting cut them off in unknown ways.
    """
    return peaks_near(rng, depths + rng.uniform(-1.2, 0.9, len(depths)), 0.06)


def salt2_families(folder: Path, rng: Generator) -> list[Family]:
    count = SALT2_TEMPLATES
    redshifts = rng.uniform(0.01, 0.45, count)
    x1, color = rng.normal(0, 1, count).clip(-3, 3), rng.normal(0, 0.1, count).clip(-0.25, 0.4)
    # The fast, red end, towards SN 1991bg.
    fast = rng.random(count) < 0.06
    x1[fast], color[fast] = rng.uniform(-3, -1.5, fast.sum()), rng.uniform(0.1, 0.5, fast.sum())
    templates = salt2_templates(folder, redshifts, x1, color)
    peaks = templates.mags[:, R - 1].min(axis=1)
    by_peak = np.argsort(peaks)

    def draw(rng: Generator, depths: Floats, distances_mpc: Floats) -> Sources:
        wanted = _peaks(rng, depths)
        # A template about as bright, or nearer and dimmed: the redshift goes with the magnitude.
        place = np.searchsorted(peaks[by_peak], wanted - rng.exponential(0.3, len(depths)))
        chosen = by_peak[np.minimum(place, count - 1)]
        return scattered(rng, templates.sources(chosen), wanted - peaks[chosen], 0.5)

    return [Family(SALT2, "SN", 75, draw), Family(YOUNG_SALT2, "SN", 20, draw)]


def _unseen_rise_days(points: Records, first: int, rng: Generator) -> float:
    """From the explosion to the first detection. A recent deep limit allows a shorter rise."""
    before = points[:first]
    deeper = (before["kind"] == LIMIT) & (before["limit_mag"] > points["mag"][first])
    dark_days = points["jd"][first] - before["jd"][deeper].max(initial=-np.inf)
    return float(rng.uniform(1, min(2 + 1.5 * dark_days, 9)))


def _reading(points: Records, rng: Generator) -> Floats | None:
    """One of the curves that a real supernova's points allow, as [band, MOVED_DAYS] from its peak.

    Each band is drawn on its own, anywhere from smoothly to through every noisy point.
    None if a band is too sparse.
    """
    detected = is_positive_detection(points)
    first = int(detected.argmax())
    epochs = points["jd"] - points["jd"][first] + _unseen_rise_days(points, first, rng)
    smoothing_days, rise_index = 2.5 * rng.random() ** 2 + 0.01, rng.uniform(1, 2)
    mags = []
    for band in (G, R):
        seen = detected & (points["band"] == band) & (epochs < MOVED_DAYS[-1] + 20)
        when, mag = epochs[seen], points["mag"][seen]
        if len(when) < 4 or when[0] > epochs[first] + 8 or np.diff(when[:4]).max() > 15:
            return None
        kernel = np.exp(-0.5 * ((when[:, None] - when) / smoothing_days) ** 2)
        smooth = np.interp(MOVED_DAYS, when, kernel @ mag / kernel.sum(axis=1))
        rise = magnitude(np.minimum(MOVED_DAYS / when[0], 1) ** rise_index)
        mags.append(smooth + rise + 0.04 * np.maximum(MOVED_DAYS - when[-1], 0))
    # Few curves have an i band, so it is drawn from the colour.
    mags.append(mags[1] + rng.normal(0.1, 0.15))
    mags[2][1:] += 0.4 * COLOR_SHAPE[2] * (mags[0][1:] - mags[1][1:])
    return np.asarray(np.minimum(mags - mags[1].min(), DARK_MAG))


def moved_families(supernovae: RealObjects, rng: Generator) -> list[Family]:
    curves, is_ia = [], []
    for index in np.repeat(np.arange(len(supernovae.curves)), READINGS_PER_CURVE).tolist():
        if (mags := _reading(supernovae.curves.curve(index), rng)) is not None:
            curves.append(mags)
            is_ia.append(int(supernovae.labels[index] == "SNIa"))
    templates = Templates(MOVED_DAYS, np.array(curves))
    shares = np.where(is_ia, TYPE_IA_SHARE, 1 - TYPE_IA_SHARE) / np.bincount(is_ia)[is_ia]

    def draw(rng: Generator, depths: Floats, distances_mpc: Floats) -> Sources:
        chosen = rng.choice(len(shares), len(depths), p=shares / shares.sum())
        return scattered(rng, templates.sources(chosen), _peaks(rng, depths), 1)

    return [Family(MOVED, "SN", 60, draw), Family(YOUNG_MOVED, "SN", 12, draw)]
