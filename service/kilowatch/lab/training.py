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
from kilowatch.lab.fitting import Batch, Learner
from kilowatch.lab.folder import read_real_objects
from kilowatch.lab.logs import Cadence, joined_logs
from kilowatch.lab.simulate import Sample, alerts_of, take_context
from kilowatch.lab.training_set import REAL_SUPERNOVA, USUAL_FILTERS, Population, training_sample

NETWORKS = 3
OBJECTS_PER_BATCH = 256
# What a false alarm costs, where a missed kilonova costs 1. By BLIND and LOCALIZED.
REAL_SUPERNOVA_COST = (4.0, 2.0)
SUPERNOVA_COST = (1.5, 6.0)
IMPOSTOR_COST = (0.7, 0.5)
# Of an object's alerts after its first week, about this many are trained on.
LATE_DAYS, LATE_ALERTS = 7, 5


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
    costs = np.select(
        [is_kilonova, sample.families == REAL_SUPERNOVA, sample.labels == "SN"],
        [1, REAL_SUPERNOVA_COST[mode], SUPERNOVA_COST[mode]],
        IMPOSTOR_COST[mode],
    )
    edges = np.searchsorted(owners, np.arange(len(sample) + 1))
    for first in range(0, len(sample), OBJECTS_PER_BATCH):
        objects = slice(first, min(first + OBJECTS_PER_BATCH, len(sample)))
        rows = slice(edges[first], edges[objects.stop])
        starts = edges[objects] - edges[first]
        yield Batch(features[rows], in_time[rows], starts, is_kilonova[objects], costs[objects])


def _knots(
    weights: Weights, population: Population, mode: int, count: int, rng: Generator
) -> Floats:
    """The scores that given shares of supernovae ever reach.

    In a blind search they are real ones, from first to last. After a merger they are the faint
    ones that five nights of deep imaging turn up.
    """
    curves, context = population.supernovae, Context.unknown(len(population.supernovae))
    if mode == LOCALIZED:
        logs = joined_logs([Cadence(filters).logs(count, rng) for filters in USUAL_FILTERS])
        sample = population.search(logs, rng, in_volume=False)
        sample = sample.take(np.isin(sample.families, ("SALT2", "moved supernova")))
        curves, context = sample.curves, sample.context
    alerts = alerts_of(curves, context)
    features = describe(alerts.curves, alerts.context).features
    scores = weights.scores(features, np.full(len(features), mode))
    return np.quantile(best_of_each(scores, alerts.owners, len(curves)), 1 - CALIBRATED_SHARES)


def train(
    folder: Path, seed: int, rounds: int, kilonovae: int, on_round: Callable[[], None]
) -> Weights:
    """Each round simulates `kilonovae` afresh for each mode, with their contaminants."""
    rng = np.random.default_rng(seed)
    real = read_real_objects(folder)
    population = Population.load(folder, real.in_split("fit"), rng)
    learners = [[Learner(rng) for _ in range(NETWORKS)] for _ in (BLIND, LOCALIZED)]
    for round_number in range(rounds):
        for mode in (BLIND, LOCALIZED):
            sample = training_sample(population, kilonovae, mode == LOCALIZED, rng)
            batches = list(_batches(sample, mode, rng))
            for learner in learners[mode]:
                for done, index in enumerate(rng.permutation(len(batches))):
                    learner.step(batches[index], (round_number + done / len(batches)) / rounds)
        on_round()

    # Calibrate the weights as they will be stored, and on objects that they have not seen.
    first, second, third = (
        np.array([[learner.layers[layer] for learner in mode] for mode in learners], np.float16)
        for layer in range(3)
    )
    knots = np.zeros((2, len(CALIBRATED_SHARES)), np.float32)
    weights = Weights(first.astype("f4"), second.astype("f4"), third.astype("f4"), knots)
    unseen = Population.load(folder, real.in_split("validation"), rng)
    for mode in (BLIND, LOCALIZED):
        knots[mode] = _knots(weights, unseen, mode, kilonovae, rng)
    return weights
