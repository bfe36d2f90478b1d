"""Contours of a grid of values, by marching squares."""

import numpy as np

from kilowatch.arrays import Floats


def outlines(values: Floats, level: float) -> list[Floats]:
    """Closed loops of (column, row) around the values up to `level`. Fill them even-odd."""
    padded = np.pad(values, 1, constant_values=np.inf)
    width, flat = padded.shape[1], padded.ravel()
    inside = padded <= level
    count = inside[:-1, :-1].astype(np.int8) + inside[:-1, 1:] + inside[1:, 1:] + inside[1:, :-1]
    rows, columns = np.nonzero(count % 4)
    squares = (rows * width + columns)[:, None] + [0, 1, width + 1, width]  # corners, clockwise

    # A crossing is (inner corner, outer corner). Within a square, each way out of the region is
    # joined to the next way in, which is a way out for the square beyond that side.
    following = {}
    for corners, within in zip(squares.tolist(), inside.ravel()[squares].tolist(), strict=True):
        for side in range(4):
            if within[side - 1] and not within[side]:
                inner = next(n % 4 for n in range(side + 1, side + 4) if within[n % 4])
                following[corners[side - 1], corners[side]] = corners[inner], corners[inner - 1]

    loops = []
    while following:
        first, crossing = following.popitem()
        crossings = [first]
        while crossing != first:
            crossings.append(crossing)
            crossing = following.pop(crossing)
        ends = np.transpose(crossings)
        low, high = flat[ends]
        start, stop = np.stack([ends % width - 1, ends // width - 1], axis=-1)
        loops.append(start + ((level - low) / (high - low))[:, None] * (stop - start))
    return loops
