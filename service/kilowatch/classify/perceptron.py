"""A network of the ranker, run on LANES curves at once so that no score depends on the batch."""

from typing import NamedTuple

import numpy as np

from kilowatch.arrays import Floats, Floats32, Ints, kernel
from kilowatch.classify.lanes import LANES, ROWS_PER_TILE, multiply_add, new_lanes

# A hidden unit passes on its sum times a gate, which opens linearly from -2 to 2.
GATE_SLOPE = 0.25
f32 = np.float32


class Perceptron(NamedTuple):
    """A layer is [output, bias and inputs]. `middle` is a stack of them."""

    first: Floats32
    middle: Floats32
    last: Floats32

    @classmethod
    def of_layers(cls, first: Floats32, middle: Floats32, last: Floats32) -> "Perceptron":
        """From layers of [inputs and bias, output], as they are trained and stored."""
        spare = -first.shape[-1] % ROWS_PER_TILE
        return cls(_tiled(first, 0), _tiled(middle, spare), _tiled(last, spare))

    def scores(self, features: Floats32, rows: Ints) -> Floats:
        """Of the chosen rows of `features`."""
        memory = new_lanes(self.first.shape[1] + 2 * self.last.shape[1], 1)
        scores = np.empty(len(rows))
        _run(*self, features, rows, memory, scores)
        return scores


def _tiled(layer: Floats32, spare_inputs: int) -> Floats32:
    turned = np.roll(layer, 1, axis=-2).swapaxes(-1, -2)
    padding = [(0, -turned.shape[-2] % ROWS_PER_TILE), (0, spare_inputs)]
    return np.pad(turned, [(0, 0)] * (layer.ndim - 2) + padding).astype(f32, order="C")


@kernel
def _layer(weights: Floats32, inputs: Floats32, outputs: Floats32, least_gate: float) -> None:
    """Row 0 of the inputs and of the outputs stays 1, for the bias."""
    sums = outputs[1 : 1 + len(weights)]
    values, least = sums.reshape(-1), f32(least_gate)
    for index in range(len(values)):
        values[index] = 0
    multiply_add(sums, weights, inputs)
    for index in range(len(values)):
        gate = f32(GATE_SLOPE) * values[index] + f32(0.5)
        gate = least if gate < least else gate
        values[index] *= f32(1) if gate > 1 else gate


@kernel
def _run(
    first: Floats32,
    middle: Floats32,
    last: Floats32,
    features: Floats32,
    rows: Ints,
    memory: Floats32,
    scores: Floats,
) -> None:
    count, width = first.shape[1], last.shape[1]
    inputs, hidden, spare = memory[:count], memory[count : count + width], memory[count + width :]
    for offset in range(0, len(rows), LANES):
        lanes = min(LANES, len(rows) - offset)
        for lane in range(lanes):
            row = features[rows[offset + lane]]
            for index in range(len(row)):
                inputs[index + 1, lane] = row[index]
        _layer(first, inputs, hidden, 0.0)
        for layer in range(len(middle)):
            _layer(middle[layer], hidden, spare, 0.0)
            hidden, spare = spare, hidden
        _layer(last, hidden, spare, 1.0)  # the last layer's gate is always open
        for lane in range(lanes):
            scores[offset + lane] = spare[1, lane]
