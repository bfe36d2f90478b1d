"""Fitting one of the ranker's networks by gradient descent.

A supernova is a false alarm if any of its alerts passes, and a kilonova is found if one of its
early alerts does. So the loss is mainly on each object's best score, and only in small part on
each alert's own.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from kilowatch.arrays import Bools, Floats, Floats32, Ints
from kilowatch.classify.features import FEATURE_COUNT

WIDTHS = (FEATURE_COUNT, 96, 96, 96, 1)
INPUT_GAIN = 2.0
LEARNING_RATE = 4e-3
WEIGHT_DECAY = 0.01
ALERT_LOSS_SHARE = 0.2
LATE_KILONOVA_WEIGHT = 0.4
BEST_SCORE_SOFTNESS = 0.3


@dataclass(frozen=True)
class Batch:
    """The alerts of some objects, each object's together and beginning at one of `starts`."""

    features: Floats32
    in_time: Bools  # the alert counts towards its object's best score
    starts: Ints
    is_kilonova: Bools
    weights: Floats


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
    """A network and the state of its optimiser, AdamW. Each layer's last row is its bias."""

    def __init__(self, rng: Generator) -> None:
        self.layers = [
            rng.normal(0, np.sqrt(2 / inputs), (inputs + 1, outputs)).astype(np.float32)
            for inputs, outputs in pairwise(WIDTHS)
        ]
        self.layers[0][:-1] *= INPUT_GAIN
        self._means = [np.zeros_like(layer) for layer in self.layers]
        self._squares = [np.zeros_like(layer) for layer in self.layers]
        self._steps = 0

    def step(self, batch: Batch, progress: float) -> None:
        """`progress` runs from 0 to 1 over the training, and the learning rate falls with it."""
        values = [batch.features]
        for layer in self.layers:
            output = values[-1] @ layer[:-1]
            output += layer[-1]
            values.append(output if layer is self.layers[-1] else np.maximum(output, 0, out=output))
        error = loss_gradient(values.pop()[:, 0].astype(np.float64), batch)
        upstream = error.astype(np.float32)[:, None]

        self._steps += 1
        rate = LEARNING_RATE * (1 - progress) * min(self._steps / 100, 1)
        for index in reversed(range(len(self.layers))):
            layer, mean, square = self.layers[index], self._means[index], self._squares[index]
            gradient = np.vstack([values[index].T @ upstream, upstream.sum(axis=0)])
            if index:
                upstream = upstream @ layer[:-1].T
                upstream *= values[index] > 0
            mean += 0.1 * (gradient - mean)
            # The floor keeps an idle weight's state out of the slow subnormal numbers.
            mean[np.abs(mean) < 1e-20] = 0
            square += 0.005 * (gradient**2 + 1e-16 - square)
            layer[:-1] *= 1 - rate * WEIGHT_DECAY
            layer -= rate * mean / np.sqrt(square / (1 - 0.995**self._steps))
