"""The mix of searches, sources and file formats that the ranker learns from."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from kilowatch.classify.context import Context
from kilowatch.lab.families import LIKE_GW170817, SLOW_SOURCE, Label, log_uniform
from kilowatch.lab.folder import SUPERNOVA_LABELS, VARIABLE_LABELS, RealObjects
from kilowatch.lab.logs import Cadence, Logs, joined_logs, real_logs
from kilowatch.lab.observing import ALERT_NOISE, Noise
from kilowatch.lab.population import REAL_SUPERNOVA, Population
from kilowatch.lab.ragged import first_detection_jd, keep_points, owners_of
from kilowatch.lab.rare_cases import nearby_twins, plateaus
from kilowatch.lab.simulate import Sample, inject, joined_samples, sample_of, take_context
from kilowatch.lab.sources import magnitude
from kilowatch.lab.variations import jittered, varied
from kilowatch.lightcurves.points import ALERT, FORCED, LIMIT, NEGATIVE, Curves

USUAL_FILTERS = ("gr", "grg")
OTHER_FILTERS = ("rg", "rgr", "g", "r", "gg", "rr", "gri", "irg", "ri", "gi", "i", "grgr", "grigri")
SIMULATED_DAYS = 16
REAL_DAYS = 300
LOGS_PER_CADENCE = 20
# A network that met only one kind of noise would learn that kind's accidents.
NOISE_SHARES = (
    (0.35, ALERT_NOISE),
    (0.25, Noise(efficiency_width_mag=0.19)),
    (0.3, Noise(half_efficiency_past_depth_mag=0.1, efficiency_width_mag=0.16, from_measured=True)),
    (0.1, Noise(scatter=0.9, half_efficiency_past_depth_mag=0.05, from_measured=True)),
)
# Rare cases, for each kilonova. All but the twins are for a blind search alone.
NEARBY_TWIN_SHARE, HOVERING_SHARE, PLATEAU_SHARE = 0.04, 0.22, 0.15


def _mergers_for(curves: Curves, kilonovae: Sample, rng: Generator) -> Context:
    """Mergers and maps that stand to real objects as they do to the kilonovae."""
    chosen = rng.integers(len(kilonovae), size=len(curves))
    context = take_context(kilonovae.context, chosen)
    delay_days = first_detection_jd(kilonovae.curves)[chosen] - context.merger_jd
    # Some were there before the merger.
    delay_days -= np.where(rng.random(len(curves)) < 0.15, rng.uniform(0, 20, len(curves)), 0)
    return replace(context, merger_jd=first_detection_jd(curves) - delay_days)


def on_real_logs(population: Population, real: RealObjects, count: int, rng: Generator) -> Sample:
    """Simulated sources in the place of real supernovae, and real objects beside them."""
    supernovae = real.labelled(SUPERNOVA_LABELS).curves
    samples = []
    for share, noise in NOISE_SHARES:
        logs = real_logs(varied(supernovae, round(share * count), SIMULATED_DAYS, rng))
        samples.append(population.search(logs, rng, in_volume=True, tries=1000, noise=noise))
    kilonovae = samples[0].take(samples[0].labels == "KN")
    real_families: tuple[tuple[Curves, float, str, Label], ...] = (
        (supernovae, 1.0, REAL_SUPERNOVA, "SN"),
        (real.labelled(VARIABLE_LABELS).curves, 0.02, "real variable", "impostor"),
    )
    for curves, share, family, label in real_families:
        if not len(curves):
            continue
        curves = jittered(varied(curves, round(share * count), REAL_DAYS, rng), rng)
        samples.append(sample_of(curves, _mergers_for(curves, kilonovae, rng), family, label))
    return joined_samples(samples)


def _any_cadence(rng: Generator, triggered: bool) -> Cadence:
    usual = rng.random() < 0.7
    return Cadence(
        filters=str(rng.choice(USUAL_FILTERS if usual else OTHER_FILTERS + USUAL_FILTERS)),
        depth_mag=rng.normal(21.5 if triggered else 20.6, 0.2) if usual else rng.uniform(20, 23.5),
        every_days=1 if usual else rng.choice([0.5, 1, 1, 2, 3]),
        span_days=rng.choice([5, 7]) if usual else rng.choice([6, 9, 14]),
        gap_days=log_uniform(rng, 0.02, 0.1, 1)[0],
        clear_share=0.75 if usual else rng.uniform(0.6, 1),
        depth_scatter_mag=rng.uniform(0.15, 0.5),
        shared_weather=rng.uniform(0.6, 0.98),
        triggered=triggered,
        history_days=rng.uniform(7, 30),
    )


def _made_up_logs(count: float, triggered_share: float, rng: Generator) -> Logs:
    return joined_logs(
        [
            _any_cadence(rng, rng.random() < triggered_share).logs(LOGS_PER_CADENCE, rng)
            for _ in range(max(round(count / LOGS_PER_CADENCE), 1))
        ]
    )


def on_made_up_logs(
    population: Population, count: int, triggered_share: float, rng: Generator
) -> Sample:
    samples = []
    for share, noise in NOISE_SHARES:
        logs = _made_up_logs(share * count, triggered_share, rng)
        samples.append(population.search(logs, rng, in_volume=False, tries=40, noise=noise))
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
    """About `count` kilonovae, and three to four times as many other objects."""
    real_share, triggered_share = (0.12, 0.93) if localized else (0.8, 0.4)
    families = {family.name: family for family in population.families}
    twin_logs = _made_up_logs(NEARBY_TWIN_SHARE * count, triggered_share, rng)
    samples = [
        on_real_logs(population, real, round(count * real_share), rng),
        on_made_up_logs(population, round(count * (1 - real_share)), triggered_share, rng),
        nearby_twins(families[LIKE_GW170817], twin_logs, rng),
    ]
    if localized:
        return in_any_format(joined_samples(samples), rng)
    logs = _made_up_logs(HOVERING_SHARE * count, triggered_share, rng)
    hovering, _ = inject(families[SLOW_SOURCE], logs, rng, tries=100, in_volume=True)
    # After a sparse survey, as when another telescope or filter takes over.
    level = plateaus(families[SLOW_SOURCE], _made_up_logs(PLATEAU_SHARE * count, 0.8, rng), rng)
    return in_any_format(joined_samples([*samples, hovering, level]).blind(), rng)
