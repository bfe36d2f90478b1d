"""The ranker's networks, run on LANES curves at a time so that no score depends on the batch."""

from typing import NamedTuple

import numpy as np

from kilowatch.arrays import Floats, Floats32, Ints, compiled
from kilowatch.classify.lanes import LANES, ROWS_PER_TILE, multiply_add

CACHE_LINE_BYTES = 64


class Perceptrons(NamedTuple):
    """Networks whose scores are averaged. A layer is [network, output, bias and inputs].

    `middle` has a further axis, of its layers, after the first.
    """

    first: Floats32
    middle: Floats32
    last: Floats32

    @classmethod
    def of_layers(cls, first: Floats32, middle: Floats32, last: Floats32) -> "Perceptrons":
        """From layers that end in [inputs and bias, output], as they are trained and stored."""
        spare = -first.shape[-1] % ROWS_PER_TILE
        return cls(_tiled(first, 0), _tiled(middle, spare), _tiled(last, spare))

    def scores(self, features: Floats32, rows: Ints) -> Floats:
        """Of the chosen rows of `features`."""
        size = (self.first.shape[2] + 2 * self.last.shape[2]) * LANES
        memory = np.ones(size + LANES, np.float32)
        # A vector load across two cache lines costs double.
        skip = -memory.ctypes.data % CACHE_LINE_BYTES // memory.itemsize
        scores = np.zeros(len(rows))
        _run(*self, features, rows, memory[skip : skip + size].reshape(-1, LANES), scores)
        return scores


def _tiled(layer: Floats32, spare_inputs: int) -> Floats32:
    turned = np.roll(layer, 1, axis=-2).swapaxes(-1, -2)
    padding = [(0, -turned.shape[-2] % ROWS_PER_TILE), (0, spare_inputs)]
    return np.pad(turned, [(0, 0)] * (layer.ndim - 2) + padding).astype(np.float32, order="C")


@compiled
def _layer(weights: Floats32, inputs: Floats32, outputs: Floats32, floor: float) -> None:
    """Row 0 of the inputs and of the outputs stays 1, for the bias."""
    sums = outputs[1 : 1 + len(weights)]
    values, least = sums.reshape(-1), np.float32(floor)
    for index in range(len(values)):
        values[index] = 0
    multiply_add(sums, weights, inputs)
    for index in range(len(values)):
        values[index] = least if values[index] < least else values[index]


@compiled
def _run(
    first: Floats32,
    middle: Floats32,
    last: Floats32,
    features: Floats32,
    rows: Ints,
    memory: Floats32,
    scores: Floats,
) -> None:
    count, width = first.shape[2], last.shape[2]
    inputs, hidden, spare = memory[:count], memory[count : count + width], memory[count + width :]
    for offset in range(0, len(rows), LANES):
        lanes = min(LANES, len(rows) - offset)
        for lane in range(lanes):
            row = features[rows[offset + lane]]
            for index in range(len(row)):
                inputs[index + 1, lane] = row[index]
        for network in range(len(first)):
            _layer(first[network], inputs, hidden, 0.0)
            for layer in range(middle.shape[1]):
                _layer(middle[network, layer], hidden, spare, 0.0)
                hidden, spare = spare, hidden
            _layer(last[network], hidden, spare, -np.inf)
            for lane in range(lanes):
                scores[offset + lane] += spare[1, lane] / len(first)
