"""The sky cut into nested HEALPix tiles of mixed orders, and the merging of similar tiles.

A tile is the order-29 pixels from its `start`, `1 << shift` of them.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kilowatch.arrays import Bytes, Floats32, Ints, compiled, kernel
from kilowatch.errors import BadInputError

MAX_ORDER = 29
SKY_PIXELS = 12 << 2 * MAX_ORDER
PIXEL_AREA_SR = 4 * math.pi / SKY_PIXELS
GAP_SHIFT = 62  # marks a stretch that a partial map leaves out: it ends where the next tile starts

_BYTES_PER_RUN = 13
_SMALL_MAP_TILES = 32_768  # a notice's map is kept as it is, so it never waits for the compiler
_FIRST_TOLERANCE = 5e-4
_TOLERANCE_STEP = 1.15
_LAST_TOLERANCE = 100


class Tiling(NamedTuple):
    """Tiles that cover the sky once, in order. A run of tiles of one size takes one entry."""

    run_starts: Ints
    run_shifts: Bytes
    tiles_before: NDArray[np.int32]  # one for each run, then the count of all tiles

    @classmethod
    def of(cls, starts: Ints, shifts: Bytes) -> "Tiling":
        first = np.flatnonzero(np.append(True, shifts[1:] != shifts[:-1]))
        return cls(starts[first], shifts[first], np.append(first, len(starts)).astype(np.int32))

    def find(self, pixels: Ints) -> Ints:
        """The number of the tile that holds each pixel."""
        tiles = np.empty(len(pixels), np.int64)
        _find_tiles(self, pixels, tiles)
        return tiles

    def edges(self) -> Ints:
        """Every tile's start, then the end of the sky."""
        run = np.repeat(np.arange(len(self.run_starts)), np.diff(self.tiles_before))
        within = np.arange(len(run)) - self.tiles_before[run]
        return np.append(self.run_starts[run] + (within << self.run_shifts[run]), SKY_PIXELS)


@kernel
def first_past(edges: Ints, low: int, high: int, pixel: int) -> int:
    """The place of the first of the rising `edges[low:high]` that is past the pixel, or `high`."""
    while low < high:
        middle = (low + high) // 2
        if edges[middle] <= pixel:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def tile_at(tiling: Tiling, pixel: int) -> int:
    run = first_past(tiling.run_starts, 1, len(tiling.run_starts), pixel) - 1
    within = (pixel - tiling.run_starts[run]) >> np.int64(tiling.run_shifts[run])
    return int(tiling.tiles_before[run] + within)


@kernel
def _find_tiles(tiling: Tiling, pixels: Ints, tiles: Ints) -> None:
    for index in range(len(pixels)):
        tiles[index] = tile_at(tiling, pixels[index])


class Tiles(NamedTuple):
    """Tiles, each with the range of the values that were merged into it, a column per quantity."""

    starts: Ints
    shifts: Bytes
    low: Floats32
    high: Floats32
    slack: Floats32  # the widest range that the tile accepts, per unit of tolerance


@compiled
def _merge_siblings(
    starts: Ints, shifts: Bytes, low: Floats32, high: Floats32, slack: Floats32, tolerance: float
) -> int:
    """Replace four similar siblings by their parent, in place. Returns how many tiles are left."""
    kept = 0
    for tile in range(len(starts)):
        starts[kept], shifts[kept], slack[kept] = starts[tile], shifts[tile], slack[tile]
        for column in range(low.shape[1]):
            low[kept, column], high[kept, column] = low[tile, column], high[tile, column]
        kept += 1
        while kept >= 4:
            a, b, c, d = kept - 4, kept - 3, kept - 2, kept - 1
            shift = np.int64(shifts[a])
            if shift >= 2 * MAX_ORDER or (starts[a] >> shift) & 3:
                break
            if not shifts[a] == shifts[b] == shifts[c] == shifts[d]:
                break
            if starts[d] != starts[a] + (3 << shift):
                break
            least_slack = min(slack[a], slack[b], slack[c], slack[d])
            widest = 0.0
            for k in range(low.shape[1]):
                top = max(high[a, k], high[b, k], high[c, k], high[d, k])
                widest = max(widest, top - min(low[a, k], low[b, k], low[c, k], low[d, k]))
            if widest > tolerance * least_slack:
                break
            for k in range(low.shape[1]):
                low[a, k] = min(low[a, k], low[b, k], low[c, k], low[d, k])
                high[a, k] = max(high[a, k], high[b, k], high[c, k], high[d, k])
            shifts[a], slack[a] = shift + 2, least_slack
            kept -= 3
    return kept


class Layer:
    """Gathers values over the sky, in any order, and merges no more than its budget demands.

    The tolerance starts at zero and climbs a fixed ladder. Ranges merge exactly, so the outcome
    does not depend on the order or the size of the pieces.
    """

    def __init__(self, budget_bytes: int, bytes_per_tile: int) -> None:
        self._budget_bytes = budget_bytes
        self._bytes_per_tile = bytes_per_tile
        self._tolerance = 0.0
        self._pieces: list[Tiles] = []
        self.size_bytes = 0

    def add(self, starts: Ints, shifts: Bytes, values: Floats32, slack: Floats32) -> None:
        """`starts` must rise. `values` has a row for each tile."""
        piece = Tiles(starts.copy(), shifts.copy(), values.copy(), values.copy(), slack.copy())
        if self._pieces or len(starts) > _SMALL_MAP_TILES:
            piece = self._merged(piece)
        self._pieces.append(piece)
        self.size_bytes += self._cost_bytes(piece)
        if self.size_bytes > 1.5 * self._budget_bytes:
            # The margin is for tiles whose siblings are still to come.
            self._shrink_to(1.25 * self._budget_bytes)

    def finish(self, taken_bytes: int = 0) -> tuple[Tiling, Floats32]:
        """The tiling and the middle of each tile's range, within the budget less `taken_bytes`."""
        tiles = self._shrink_to(self._budget_bytes - taken_bytes)
        return Tiling.of(tiles.starts, tiles.shifts), tiles.low + (tiles.high - tiles.low) / 2

    def _cost_bytes(self, tiles: Tiles) -> int:
        runs = 1 + int(np.count_nonzero(tiles.shifts[1:] != tiles.shifts[:-1]))
        return len(tiles.starts) * self._bytes_per_tile + runs * _BYTES_PER_RUN

    def _merged(self, tiles: Tiles) -> Tiles:
        kept = _merge_siblings(*tiles, self._tolerance)
        return Tiles._make(column[:kept].copy() for column in tiles)

    def _shrink_to(self, size_bytes: float) -> Tiles:
        order = np.argsort(np.concatenate([piece.starts for piece in self._pieces]), kind="stable")
        tiles = Tiles._make(
            np.concatenate(parts)[order] for parts in zip(*self._pieces, strict=True)
        )
        self._pieces.clear()
        if self._tolerance or self._cost_bytes(tiles) > size_bytes:
            tiles = self._merged(tiles)
        while self._cost_bytes(tiles) > size_bytes:
            if self._tolerance > _LAST_TOLERANCE:
                raise BadInputError(
                    "the sky map has too many separate pieces; fill its gaps with 0"
                )
            self._tolerance = max(_FIRST_TOLERANCE, self._tolerance * _TOLERANCE_STEP)
            tiles = self._merged(tiles)
        self._pieces.append(tiles)
        self.size_bytes = self._cost_bytes(tiles)
        return tiles
