"""Training and calibrating the ranker."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from numpy.random import Generator

from kilowatch.arrays import Floats
from kilowatch.classify.context import Context
from kilowatch.classify.features import describe
from kilowatch.classify.ranker import BLIND, CALIBRATED_SHARES, LOCALIZED, Weights
from kilowatch.lab.evaluation import EARLY_DAYS, best_of_each
from kilowatch.lab.families import LIKE_GW170817, SLOW_SOURCE
from kilowatch.lab.fitting import Batch, Learner
from kilowatch.lab.folder import SUPERNOVA_LABELS, RealObjects, read_real_objects
from kilowatch.lab.logs import Cadence, joined_logs
from kilowatch.lab.population import REAL_SUPERNOVA, Population
from kilowatch.lab.simulate import Alerts, Sample, alerts_of, take_context
from kilowatch.lab.training_set import USUAL_FILTERS, training_sample

NETWORKS = 2
OBJECTS_PER_BATCH = 256
# What a false alarm costs, where a missed kilonova costs 1. By BLIND and LOCALIZED.
REAL_SUPERNOVA_COST = (5.0, 2.0)
SLOW_SOURCE_COST = (4.0, 8.0)
SUPERNOVA_COST = (1.0, 8.0)
IMPOSTOR_COST = (1.7, 0.45)
# A second GW170817 is the worst to miss. Its cost falls to 1 between these peak magnitudes.
BRIGHT_TWIN_COST, BRIGHT_MAGS = 6.0, (17.5, 18.5)
# Of an object's alerts after its first week, about this many are trained on.
LATE_DAYS, LATE_ALERTS = 7, 5


def _costs(sample: Sample, alerts: Alerts, mode: int) -> Floats:
    """Of getting each object wrong."""
    mags = alerts.curves.points["mag"][alerts.curves.stops - 1].astype(np.float64)
    peak_mags = -best_of_each(-mags, alerts.owners, len(sample))
    costs = np.full(len(sample), IMPOSTOR_COST[mode])
    costs[sample.labels == "SN"] = SUPERNOVA_COST[mode]
    costs[sample.families == REAL_SUPERNOVA] = REAL_SUPERNOVA_COST[mode]
    costs[sample.families == SLOW_SOURCE] = SLOW_SOURCE_COST[mode]
    costs[sample.labels == "KN"] = 1
    twins = sample.families == LIKE_GW170817
    costs[twins] = np.interp(peak_mags[twins], BRIGHT_MAGS, (BRIGHT_TWIN_COST, 1))
    return costs


def _batches(sample: Sample, mode: int, rng: Generator) -> Iterator[Batch]:
    sample = sample.take(rng.permutation(len(sample)))
    alerts = alerts_of(sample.curves, sample.context)
    late = alerts.age_days > LATE_DAYS
    kept = ~late | (
        rng.random(len(late)) * np.bincount(alerts.owners, late)[alerts.owners] < LATE_ALERTS
    )
    features = describe(alerts.curves.take(kept), take_context(alerts.context, kept)).features
    owners = alerts.owners[kept]
    is_kilonova = sample.labels == "KN"
    in_time = ~is_kilonova[owners] | (alerts.age_days[kept] <= EARLY_DAYS[mode] + 0.1)
    costs = _costs(sample, alerts, mode)
    edges = np.searchsorted(owners, np.arange(len(sample) + 1))
    for first in range(0, len(sample), OBJECTS_PER_BATCH):
        objects = slice(first, min(first + OBJECTS_PER_BATCH, len(sample)))
        rows = slice(edges[first], edges[objects.stop])
        starts = edges[objects] - edges[first]
        yield Batch(features[rows], in_time[rows], starts, is_kilonova[objects], costs[objects])


def _knots(
    weights: Weights, folder: Path, supernovae: RealObjects, mode: int, count: int, rng: Generator
) -> Floats:
    """The scores that given shares of supernovae ever reach.

    In a blind search they are real ones, from first to last. After a merger they are the faint
    ones that five nights of deep imaging turn up.
    """
    curves, context = supernovae.curves, Context.unknown(len(supernovae.curves))
    if mode == LOCALIZED:
        logs = joined_logs([Cadence(filters).logs(count, rng) for filters in USUAL_FILTERS])
        sample = Population.load(folder, supernovae, rng).search(
            logs, rng, in_volume=False, tries=40
        )
        sample = sample.take(np.isin(sample.families, ("SALT2", "moved supernova")))
        curves, context = sample.curves, sample.context
    alerts = alerts_of(curves, context)
    features = describe(alerts.curves, alerts.context).features
    scores = weights.scores(features, mode, np.arange(len(features)))
    best = best_of_each(scores, alerts.owners, len(curves))
    return np.asarray(np.quantile(best, 1 - CALIBRATED_SHARES))


def train(
    folder: Path, seed: int, rounds: int, kilonovae: int, on_round: Callable[[], None]
) -> Weights:
    """Each round simulates `kilonovae` afresh for each mode, with their contaminants."""
    rng = np.random.default_rng(seed)
    real = read_real_objects(folder)
    seen = real.in_split("fit")
    population = Population.load(folder, seen.labelled(SUPERNOVA_LABELS), rng)
    learners = [[Learner(rng) for _ in range(NETWORKS)] for _ in (BLIND, LOCALIZED)]
    for round_number in range(rounds):
        for mode in (BLIND, LOCALIZED):
            sample = training_sample(population, seen, kilonovae, mode == LOCALIZED, rng)
            batches = list(_batches(sample, mode, rng))
            for learner in learners[mode]:
                for done, index in enumerate(rng.permutation(len(batches))):
                    learner.step(batches[index], (round_number + done / len(batches)) / rounds)
        on_round()

    # Calibrate the weights as they will be stored, and on objects that they have not seen.
    first, middle, last = (
        np.array([[one.layers[part] for one in mode] for mode in learners], "f2").astype("f4")
        for part in (0, slice(1, -1), -1)
    )
    knots = np.zeros((2, len(CALIBRATED_SHARES)), np.float32)
    weights = Weights(first, middle, last, knots)
    unseen = real.in_split("validation").labelled(SUPERNOVA_LABELS)
    for mode in (BLIND, LOCALIZED):
        knots[mode] = _knots(weights, folder, unseen, mode, kilonovae, rng)
    return weights
