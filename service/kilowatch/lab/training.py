"""Training and calibrating the ranker."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from numpy.random import Generator

from kilowatch.arrays import Floats, Ints
from kilowatch.classify.context import Context
from kilowatch.classify.features import describe
from kilowatch.classify.ranker import BLIND, CALIBRATED_SHARES, LOCALIZED, Weights
from kilowatch.lab.evaluation import EARLY_DAYS, best_of_each
from kilowatch.lab.families import LIKE_GW170817, SLOW_SOURCE
from kilowatch.lab.fitting import Batch, Learner, hard_cases
from kilowatch.lab.folder import SUPERNOVA_LABELS, RealObjects, read_real_objects
from kilowatch.lab.logs import Cadence, joined_logs
from kilowatch.lab.population import REAL_SUPERNOVA, Population
from kilowatch.lab.rare_cases import NEARBY_TWIN, PLATEAU, SECOND_NIGHT_DAYS
from kilowatch.lab.simulate import Alerts, Sample, alerts_of, take_context
from kilowatch.lab.training_set import USUAL_FILTERS, training_sample

OBJECTS_PER_BATCH = 512
OBJECTS_AT_ONCE = 6000
# Fitting is cheaper than simulating, so each new batch is followed by some from recent rounds.
REPLAYS, REPLAYED_BATCHES = 1, 250
# The blind search learns from a fixed set of real supernovae, and gains nothing from more rounds.
ROUNDS_PER_BLIND_ROUND = 10
# What a false alarm costs, where a missed kilonova costs 1. By BLIND and LOCALIZED.
REAL_SUPERNOVA_COST = (5.0, 2.0)
SLOW_SOURCE_COST = (1.5, 6.0)
SUPERNOVA_COST = (0.4, 6.0)
IMPOSTOR_COST = (1.2, 0.28)
# A second GW170817 is the worst to miss. Its cost falls to 1 between these peak magnitudes.
BRIGHT_TWIN_COST, BRIGHT_MAGS = 2.5, (17.5, 18.5)
# Of an object's alerts after its first week, about this many are trained on.
LATE_DAYS, LATE_ALERTS = 7, 5


def _costs(sample: Sample, alerts: Alerts, mode: int) -> Floats:
    """Of getting each object wrong."""
    mags = alerts.curves.points["mag"][alerts.curves.stops - 1].astype(np.float64)
    peak_mags = -best_of_each(-mags, alerts.owners, len(sample))
    costs = np.full(len(sample), IMPOSTOR_COST[mode])
    costs[sample.labels == "SN"] = SUPERNOVA_COST[mode]
    costs[sample.families == REAL_SUPERNOVA] = REAL_SUPERNOVA_COST[mode]
    costs[np.isin(sample.families, (SLOW_SOURCE, PLATEAU))] = SLOW_SOURCE_COST[mode]
    costs[sample.labels == "KN"] = 1
    twins = sample.families == LIKE_GW170817
    costs[twins] = np.interp(peak_mags[twins], BRIGHT_MAGS, (BRIGHT_TWIN_COST, 1))
    costs[sample.families == NEARBY_TWIN] = BRIGHT_TWIN_COST
    return costs


def _described(sample: Sample, mode: int, rng: Generator) -> Batch:
    alerts = alerts_of(sample.curves, sample.context)
    on_plateau = (sample.families == PLATEAU)[alerts.owners]
    late = (alerts.age_days > LATE_DAYS) & ~on_plateau
    kept = ~late | (
        rng.random(len(late)) * np.bincount(alerts.owners, late)[alerts.owners] < LATE_ALERTS
    )
    features = describe(alerts.curves.take(kept), take_context(alerts.context, kept)).features
    owners = alerts.owners[kept]
    is_kilonova = sample.labels == "KN"
    in_time = ~is_kilonova[owners] | (alerts.age_days[kept] <= EARLY_DAYS[mode])
    # A plateau's first night is no false alarm: nothing yet tells it from a kilonova's.
    in_time &= ~(on_plateau & (alerts.age_days <= SECOND_NIGHT_DAYS[0]))[kept]
    starts = np.searchsorted(owners, np.arange(len(sample)))
    return Batch(features, in_time, starts, is_kilonova, _costs(sample, alerts, mode))


def _batches(sample: Sample, mode: int, learner: Learner, rng: Generator) -> Iterator[Batch]:
    """Of the objects that `learner` has most to learn from."""
    for part in _parts(rng.permutation(len(sample)), OBJECTS_AT_ONCE):
        described = _described(sample.take(part), mode, rng)
        hard = hard_cases(described, learner.scores(described.features), rng)
        yield from map(hard.take, _parts(np.arange(len(hard.starts)), OBJECTS_PER_BATCH))


def _parts(indices: Ints, size: int) -> list[Ints]:
    return np.array_split(indices, max(round(len(indices) / size), 1))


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
        sample = sample.take((sample.labels == "SN") & (sample.families != SLOW_SOURCE))
        curves, context = sample.curves, sample.context
    alerts = alerts_of(curves, context)
    features = describe(alerts.curves, alerts.context).features
    scores = weights.scores(features, mode, np.arange(len(features)))
    best = best_of_each(scores, alerts.owners, len(curves))
    return np.asarray(np.quantile(best, 1 - CALIBRATED_SHARES))


def rounds_of_each(rounds: int) -> tuple[int, int]:
    """By BLIND and LOCALIZED."""
    return math.ceil(rounds / ROUNDS_PER_BLIND_ROUND), rounds


def _fitted(
    folder: Path,
    seen: RealObjects,
    mode: int,
    rounds: int,
    kilonovae: int,
    rng: Generator,
    on_round: Callable[[], None],
) -> Learner:
    population = Population.load(folder, seen.labelled(SUPERNOVA_LABELS), rng)
    learner, recent = Learner(rng), deque[Batch](maxlen=REPLAYED_BATCHES)
    for round_number in range(rounds):
        sample = training_sample(population, seen, kilonovae, mode == LOCALIZED, rng)
        batches = list(_batches(sample, mode, learner, rng))
        for done, batch in enumerate(batches):
            recent.append(batch)
            for index in (-1, *rng.integers(len(recent), size=REPLAYS)):
                learner.step(recent[index], (round_number + done / len(batches)) / rounds)
        on_round()
    return learner


def train(
    folder: Path, seed: int, rounds: int, kilonovae: int, on_round: Callable[[], None]
) -> Weights:
    """Each of `rounds_of_each` simulates `kilonovae` afresh, with their contaminants."""
    real = read_real_objects(folder)
    # A stream for each network, so that a change to one's training leaves the other as it was.
    rngs = np.random.default_rng(seed).spawn(2)
    learners = [
        _fitted(folder, real.in_split("fit"), mode, its_rounds, kilonovae, rngs[mode], on_round)
        for mode, its_rounds in enumerate(rounds_of_each(rounds))
    ]

    # Calibrate the weights as they will be stored, and on objects that they have not seen.
    first, middle, last = (
        np.array([learner.layers[part] for learner in learners], "f2").astype("f4")
        for part in (0, slice(1, -1), -1)
    )
    knots = np.zeros((2, len(CALIBRATED_SHARES)), np.float32)
    weights = Weights(first, middle, last, knots)
    unseen = real.in_split("validation").labelled(SUPERNOVA_LABELS)
    for mode in (BLIND, LOCALIZED):
        knots[mode] = _knots(weights, folder, unseen, mode, kilonovae, rngs[mode])
    return weights
