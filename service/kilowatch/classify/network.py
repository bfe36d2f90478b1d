"""astrorapid 0.1.30's network: two GRU layers of 100 units, then a softmax over 14 templates."""

from importlib.resources import files
from typing import NamedTuple

import numpy as np

from kilowatch.arrays import Floats, Floats32, Ints, compiled
from kilowatch.classify.grid import Grids
from kilowatch.classify.lanes import LANES, ROWS_PER_TILE, multiply_add, new_lanes

UNITS = 100
TEMPLATES = 14
HEAD_ROWS = TEMPLATES + -TEMPLATES % ROWS_PER_TILE
BATCH_NORM_EPSILON = 0.001
f32 = np.float32


class Dense(NamedTuple):
    weights: Floats32  # (outputs, inputs)
    bias: Floats32


class Gru(NamedTuple):
    """Outputs are in three blocks of UNITS: update gate, reset gate, candidate."""

    entry: Dense
    recurrent: Floats32


@compiled
def _dense(layer: Dense, inputs: Floats32, sums: Floats32) -> None:
    for row in range(len(layer.bias)):
        bias = layer.bias[row]
        for lane in range(LANES):
            sums[row, lane] = bias
    multiply_add(sums, layer.weights, inputs)


@compiled
def _gru_step(layer: Gru, inputs: Floats32, state: Floats32, work: Floats32, begun: bool) -> None:
    """Until it has `begun` the state is zero, and most curves have only a step or two."""
    gates, candidate, kept = work[: 2 * UNITS], work[2 * UNITS : 3 * UNITS], work[3 * UNITS :]
    _dense(layer.entry, inputs, work)
    if begun:
        multiply_add(gates, layer.recurrent[: 2 * UNITS], state)

    # Flat views let the compiler turn each loop into vector instructions.
    gate, hidden, reset_hidden = gates.reshape(-1), state.reshape(-1), kept.reshape(-1)
    for n in range(len(gate)):  # Keras 2's hard sigmoid
        value = f32(0.2) * gate[n] + f32(0.5)
        value = f32(0) if value < 0 else value
        gate[n] = f32(1) if value > 1 else value
    reset = gate[len(hidden) :]
    for n in range(len(hidden)):
        reset_hidden[n] = reset[n] * hidden[n]
    if begun:
        multiply_add(candidate, layer.recurrent[2 * UNITS :], kept)

    proposal = candidate.reshape(-1)
    for n in range(len(hidden)):
        # tanh as a ratio of polynomials, good to float32's precision; libm's is not vectorised.
        x = f32(-9) if proposal[n] < -9 else proposal[n]
        x = f32(9) if x > 9 else x
        s = x * x
        odd = (f32(-2.76076847742355e-16) * s + f32(2.00018790482477e-13)) * s
        odd = ((odd - f32(8.60467152213735e-11)) * s + f32(5.12229709037114e-08)) * s
        odd = ((odd + f32(1.48572235717979e-05)) * s + f32(6.37261928875436e-04)) * s
        even = (f32(1.19825839466702e-06) * s + f32(1.18534705686654e-04)) * s
        even = (even + f32(2.26843463243900e-03)) * s + f32(4.89352518554385e-03)
        tanh = x * (odd + f32(4.89352455891786e-03)) / even
        hidden[n] = gate[n] * hidden[n] + (f32(1) - gate[n]) * tanh


@compiled
def _predict(
    layers: tuple[Gru, Gru, Dense], grids: Grids, order: Ints, memory: Floats32, result: Floats
) -> None:
    first, second, head = layers
    states, work = memory[: 2 * UNITS], memory[2 * UNITS : 6 * UNITS]
    inputs = memory[6 * UNITS : 6 * UNITS + first.entry.weights.shape[1]]
    odds = np.empty(TEMPLATES)
    for offset in range(0, len(order), LANES):
        group = order[offset : offset + LANES]
        for unit in range(2 * UNITS):
            for lane in range(LANES):
                states[unit, lane] = 0
        for row in range(grids.last_row[group[0]] + 1):
            for lane in range(len(group)):
                for column in range(len(inputs)):
                    inputs[column, lane] = grids.inputs[group[lane], row, column]
            _gru_step(first, inputs, states[:UNITS], work, row > 0)
            _gru_step(second, states[:UNITS], states[UNITS:], work, row > 0)
            if row >= grids.last_row[group[-1]] - 1:
                _dense(head, states[UNITS:], work)
            for lane in range(len(group)):
                curve = group[lane]
                share = grids.last_row_share[curve]
                if row == grids.last_row[curve] - 1:
                    share = 1 - share
                elif row != grids.last_row[curve]:
                    continue
                total = 0.0
                for template in range(TEMPLATES):
                    odds[template] = np.exp(np.float64(work[template, lane]))
                    total += odds[template]
                for template in range(TEMPLATES):
                    result[curve, template] += share * odds[template] / total


class Network:
    def __init__(self, name: str) -> None:
        """`name` is `paper_z`, which takes the redshift as a third input, or `paper_noz`."""
        path = files("kilowatch.classify") / "astrorapid_weights" / f"{name}.npz"
        with path.open("rb") as file:
            arrays = {key: array.astype(np.float64) for key, array in np.load(file).items()}

        def dense(layer: str, after_norm: int | None, rows: int) -> Dense:
            kernel, bias = arrays[f"{layer}.kernel"], arrays[f"{layer}.bias"]
            if after_norm:
                # Batch normalisation is affine, so it folds into the layer that follows.
                gamma, beta, mean, variance = (
                    arrays[f"batch_normalization_{after_norm}.{part}"]
                    for part in ("gamma", "beta", "moving_mean", "moving_variance")
                )
                scale = gamma / np.sqrt(variance + BATCH_NORM_EPSILON)
                kernel, bias = kernel * scale[:, None], bias + (beta - mean * scale) @ kernel
            padding = (0, rows - len(bias))
            weights = np.pad(kernel.T, (padding, (0, 0))).astype(f32, order="C")
            return Dense(weights, np.pad(bias, padding).astype(f32))

        def gru(layer: str, after_norm: int | None) -> Gru:
            recurrent = arrays[f"{layer}.recurrent_kernel"].T.astype(f32, order="C")
            return Gru(dense(layer, after_norm, 3 * UNITS), recurrent)

        self._layers = (
            gru("gru_1", None),
            gru("gru_2", 1),
            dense("time_distributed_1", 2, HEAD_ROWS),
        )

    def predict(self, grids: Grids, curves: Ints) -> Floats:
        """The 14 probabilities of the chosen curves at their read-out times."""
        # Curves of like length share a group of lanes, longest first.
        order = curves[np.argsort(-grids.last_row[curves], kind="stable")]
        result = np.zeros((len(grids.last_row), TEMPLATES))
        _predict(self._layers, grids, order, new_lanes(7 * UNITS, 0), result)
        return result[curves]
