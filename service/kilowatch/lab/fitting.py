"""Fitting one of the ranker's networks by gradient descent.

A supernova is a false alarm if any of its alerts passes, and a kilonova is found if one of its
early alerts does. So the loss is mainly on each object's best score, and only in small part on
each alert's own.
"""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from kilowatch.arrays import Bools, Floats, Floats32, Ints, indices_in_spans
from kilowatch.classify.features import FEATURE_COUNT
from kilowatch.classify.perceptron import GATE_SLOPE, Perceptron
from kilowatch.lab.optimiser import Soap

WIDTHS = (FEATURE_COUNT, 110, 110, 110, 110, 1)
LEARNING_RATE = 8e-3
WARM_UP_STEPS = 100
WEIGHT_DECAY = 0.01
ALERT_LOSS_SHARE = 0.12
LATE_KILONOVA_WEIGHT = 0.4
BEST_SCORE_SOFTNESS = 0.3
# An object is trained on if its loss has a slope of at least this, and otherwise by lot.
SURE_SLOPE = 0.5
LEAST_CHANCE = 0.04


@dataclass(frozen=True)
class Batch:
    """The alerts of some objects, each object's together and beginning at one of `starts`."""

    features: Floats32
    in_time: Bools  # the alert counts towards its object's best score
    starts: Ints
    is_kilonova: Bools
    weights: Floats

    def take(self, chosen: Ints) -> "Batch":
        lengths = np.diff(self.starts, append=len(self.features))[chosen]
        starts = np.cumsum(lengths) - lengths
        rows = indices_in_spans(self.starts[chosen], lengths)
        of_objects = self.is_kilonova[chosen], self.weights[chosen]
        return Batch(self.features[rows], self.in_time[rows], starts, *of_objects)


def hard_cases(batch: Batch, scores: Floats, rng: Generator) -> Batch:
    """The objects that `scores` gets wrong or nearly so, and a few of the rest, in random order.

    Those few weigh more, so that the loss stays the same on average.
    """
    best = np.maximum.reduceat(np.where(batch.in_time, scores, -np.inf), batch.starts)
    slopes = batch.weights * np.abs(expit(best) - batch.is_kilonova)
    chances = np.clip(slopes / SURE_SLOPE, LEAST_CHANCE, 1)
    chosen = rng.permutation(np.flatnonzero(rng.random(len(chances)) < chances))
    return replace(batch, weights=batch.weights / chances).take(chosen)


def loss_gradient(scores: Floats, batch: Batch) -> Floats:
    """Of the weighted cross entropy, with respect to each alert's score."""
    lengths = np.diff(batch.starts, append=len(scores))
    owners = np.repeat(np.arange(len(lengths)), lengths)
    counted = np.where(batch.in_time, scores, -np.inf)
    best = np.maximum.reduceat(counted, batch.starts)
    shares = np.exp((counted - best[owners]) / BEST_SCORE_SOFTNESS)
    totals = np.add.reduceat(shares, batch.starts)
    soft_best = best + BEST_SCORE_SOFTNESS * np.log(totals)
    of_best = ((expit(soft_best) - batch.is_kilonova) / totals)[owners] * shares
    of_each = (expit(scores) - batch.is_kilonova[owners]) / lengths[owners]
    of_each *= np.where(batch.in_time, 1, LATE_KILONOVA_WEIGHT)
    weights = batch.weights[owners] / len(lengths)
    return np.asarray(weights * (of_best + ALERT_LOSS_SHARE * of_each))


class Learner:
    """A network and the state of its optimiser. Each layer's last row is its bias."""

    def __init__(self, rng: Generator) -> None:
        self.layers = [
            rng.normal(0, np.sqrt(2 / inputs), (inputs + 1, outputs)).astype(np.float32)
            for inputs, outputs in pairwise(WIDTHS)
        ]
        self.layers[-1] *= 0.2
        self._optimisers = [Soap(layer) for layer in self.layers]
        self._steps = 0

    def scores(self, features: Floats32) -> Floats:
        first, *middle, last = self.layers
        network = Perceptron.of_layers(first, np.array(middle), last)
        return network.scores(features, np.arange(len(features)))

    def gradients(self, batch: Batch) -> list[Floats32]:
        """Of the loss, for each layer."""
        values, slopes = [batch.features], []
        for layer in self.layers[:-1]:
            sums = values[-1] @ layer[:-1]
            sums += layer[-1]
            opening = GATE_SLOPE * sums
            gates = np.clip(opening + 0.5, 0, 1)
            values.append(sums * gates)
            opening *= np.abs(opening) < 0.5
            slopes.append(opening + gates)
        scores = values[-1] @ self.layers[-1][:-1, 0] + self.layers[-1][-1]
        error = loss_gradient(scores.astype(np.float64), batch)
        error[np.abs(error) < 1e-12] = 0  # subnormal numbers would follow, which are slow
        upstream = error.astype(np.float32)[:, None]
        gradients = []
        for layer in reversed(self.layers):
            gradients.append(np.vstack([values.pop().T @ upstream, upstream.sum(axis=0)]))
            if slopes:
                upstream = np.dot(upstream, layer[:-1].T)
                upstream *= slopes.pop()
        return gradients[::-1]

    def step(self, batch: Batch, progress: float) -> None:
        """`progress` runs from 0 to 1 over the training, and the learning rate falls with it."""
        self._steps += 1
        rate = LEARNING_RATE * (1 - progress) * min(self._steps / WARM_UP_STEPS, 1)
        for layer, optimiser, gradient in zip(
            self.layers, self._optimisers, self.gradients(batch), strict=True
        ):
            layer[:-1] *= 1 - rate * WEIGHT_DECAY
            layer -= rate * optimiser.direction(gradient)
