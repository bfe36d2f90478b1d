"""The mix of searches, sources and file formats that the ranker learns from."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from kilowatch.classify.context import Context
from kilowatch.lab.families import Label
from kilowatch.lab.folder import SUPERNOVA_LABELS, VARIABLE_LABELS, RealObjects
from kilowatch.lab.logs import Cadence, around_discovery, joined_logs, real_logs
from kilowatch.lab.observing import ALERT_SCATTER
from kilowatch.lab.population import REAL_SUPERNOVA, Population
from kilowatch.lab.ragged import (
    detection_counts,
    first_detection_jd,
    keep_points,
    owners_of,
    packed,
)
from kilowatch.lab.simulate import (
    Sample,
    joined_samples,
    sample_of,
    take_context,
)
from kilowatch.lab.sources import magnitude
from kilowatch.lightcurves.points import ALERT, FORCED, LIMIT, NEGATIVE, Curves, I, R

USUAL_FILTERS = ("gr", "grg")
OTHER_FILTERS = ("rg", "rgr", "g", "r", "gg", "rr", "gri", "irg", "ri", "gi", "i", "grgr", "grigri")
SIMULATED_DAYS = 16
REAL_DAYS = 300
LOGS_PER_CADENCE = 20
# The real noise as a share of the quoted error: as in ZTF's alerts, and at times in full.
NOISE_SHARES = ((0.75, ALERT_SCATTER), (0.25, 0.9))


def _varied(curves: Curves, count: int, days: float, rng: Generator) -> Curves:
    """Real curves as other weather, another filter or a deeper telescope might have given them."""
    curves = packed(curves.take(rng.integers(len(curves), size=count)))
    owners, points = owners_of(curves), curves.points
    deeper = np.where(rng.random(count) < 0.2, rng.uniform(-0.5, 2, count), 0)[owners]
    points["mag"] += deeper
    points["limit_mag"] += deeper
    in_i = rng.random(len(points)) < rng.choice([0, 0.4, 1], count, p=[0.9, 0.08, 0.02])[owners]
    points["band"][in_i & (points["band"] == R)] = I
    kept = rng.random(len(points)) > rng.choice([0, 0.15, 0.3], count)[owners]
    # Some fields come out from behind the Sun with the object already there.
    hidden_days = np.where(rng.random(count) < 0.05, rng.uniform(0, 60, count), -np.inf)
    kept &= points["jd"] > (first_detection_jd(curves) + hidden_days)[owners]
    curves = around_discovery(keep_points(curves, kept), days)
    return packed(curves.take(detection_counts(curves) >= 2))


def _mergers_for(curves: Curves, kilonovae: Sample, rng: Generator) -> Context:
    """Mergers and maps that stand to real objects as they do to the kilonovae."""
    chosen = rng.integers(len(kilonovae), size=len(curves))
    context = take_context(kilonovae.context, chosen)
    delay_days = first_detection_jd(kilonovae.curves)[chosen] - context.merger_jd
    # Some were there before the merger.
    delay_days -= np.where(rng.random(len(curves)) < 0.15, rng.uniform(0, 20, len(curves)), 0)
    return replace(context, merger_jd=first_detection_jd(curves) - delay_days)


def _jittered(curves: Curves, rng: Generator) -> Curves:
    """Shift each band and add a little noise, so that no real curve can be learnt by heart."""
    points, owners = curves.points, owners_of(curves)
    shifts = rng.normal(0, 0.1, (len(curves), 1)) + rng.normal(0, 0.04, (len(curves), 4))
    points["limit_mag"] += shifts[owners, points["band"]] + rng.normal(0, 0.05, len(points))
    points["mag"] += shifts[owners, points["band"]] + points["mag_err"] * rng.normal(
        0, 0.2, len(points)
    )
    points["mag_err"] *= np.exp(rng.normal(0, 0.1, len(points)))
    return curves


def on_real_logs(population: Population, real: RealObjects, count: int, rng: Generator) -> Sample:
    """Simulated sources in the place of real supernovae, and real objects beside them."""
    supernovae = real.labelled(SUPERNOVA_LABELS).curves
    samples = []
    for share, scatter in NOISE_SHARES:
        logs = real_logs(_varied(supernovae, round(share * count), SIMULATED_DAYS, rng))
        samples.append(population.search(logs, rng, in_volume=True, tries=1000, scatter=scatter))
    kilonovae = samples[0].take(samples[0].labels == "KN")
    real_families: tuple[tuple[Curves, float, str, Label], ...] = (
        (supernovae, 1.0, REAL_SUPERNOVA, "SN"),
        (real.labelled(VARIABLE_LABELS).curves, 0.02, "real variable", "impostor"),
    )
    for curves, share, family, label in real_families:
        if not len(curves):
            continue
        curves = _jittered(_varied(curves, round(share * count), REAL_DAYS, rng), rng)
        samples.append(sample_of(curves, _mergers_for(curves, kilonovae, rng), family, label))
    return joined_samples(samples)


def _any_cadence(rng: Generator, triggered: bool) -> Cadence:
    usual = rng.random() < 0.6
    return Cadence(
        filters=str(rng.choice(USUAL_FILTERS if usual else OTHER_FILTERS + USUAL_FILTERS)),
        depth_mag=rng.normal(21.5 if triggered else 20.6, 0.2) if usual else rng.uniform(20, 23.5),
        every_days=1 if usual else rng.choice([0.5, 1, 1, 2, 3]),
        span_days=rng.choice([5, 7]) if usual else rng.choice([6, 9, 14]),
        gap_days=rng.uniform(0.02, 0.1),
        clear_share=0.75 if usual else rng.uniform(0.6, 1),
        depth_scatter_mag=rng.uniform(0.1, 0.45),
        triggered=triggered,
        history_days=rng.uniform(7, 30),
    )


def on_made_up_logs(
    population: Population, count: int, triggered_share: float, rng: Generator
) -> Sample:
    samples = []
    for share, scatter in NOISE_SHARES:
        batches = [
            _any_cadence(rng, rng.random() < triggered_share).logs(LOGS_PER_CADENCE, rng)
            for _ in range(max(round(share * count / LOGS_PER_CADENCE), 1))
        ]
        samples.append(
            population.search(joined_logs(batches), rng, in_volume=False, tries=40, scatter=scatter)
        )
    return joined_samples(samples)


def in_any_format(sample: Sample, rng: Generator) -> Sample:
    """Vary, alike for every class, what a file or a packet may hold or lack."""
    points, owners, count = sample.curves.points.copy(), owners_of(sample.curves), len(sample)

    # Forced photometry in the place of upper limits.
    forced = (rng.random(count) < 0.12)[owners] & (points["kind"] == LIMIT)
    forced &= ~np.isnan(sample.true_mags)
    depths = points["limit_mag"][forced]
    snr = 5 * 10 ** (0.4 * (depths - sample.true_mags[forced])) + rng.normal(0, 1.1, len(depths))
    points["kind"][forced] = FORCED
    points["mag"][forced] = depths + magnitude(np.abs(snr) / 5)
    points["vetoes"][forced] = np.where(snr < 0, NEGATIVE, 0)

    # A stray detection of either sign. Bad subtractions befall a kilonova too, if less often
    # than they do the variable stars and nuclei among the rest.
    chance = np.where(sample.labels == "KN", 0.0005, 0.002)[owners]
    stray = (rng.random(len(points)) < chance) & (points["kind"] == LIMIT)
    points["kind"][stray] = ALERT
    points["mag"][stray] = points["limit_mag"][stray] - rng.exponential(0.2, stray.sum())
    points["mag_err"][stray] = 0.22
    points["vetoes"][stray] = np.where(rng.random(stray.sum()) < 0.5, NEGATIVE, 0)

    # No limits at all, or none from before the discovery.
    lacks = rng.choice(3, count, p=[0.88, 0.07, 0.05])[owners]
    before = points["jd"] < first_detection_jd(sample.curves)[owners]
    kept = (points["kind"] == ALERT) | (lacks == 0) | ((lacks == 2) & ~before)

    # A map without distances.
    flat = np.where(rng.random(count) < 0.12, np.nan, 1)
    context = replace(sample.context, distance_mpc=sample.context.distance_mpc * flat)
    curves = keep_points(replace(sample.curves, points=points), kept)
    return replace(sample, curves=curves, true_mags=sample.true_mags[kept], context=context)


def training_sample(
    population: Population, real: RealObjects, count: int, localized: bool, rng: Generator
) -> Sample:
    """About `count` kilonovae, and two to three times as many other objects."""
    real_share, triggered_share = (0.2, 0.9) if localized else (0.8, 0.4)
    sample = joined_samples(
        [
            on_real_logs(population, real, round(count * real_share), rng),
            on_made_up_logs(population, round(count * (1 - real_share)), triggered_share, rng),
        ]
    )
    return in_any_format(sample if localized else sample.blind(), rng)
