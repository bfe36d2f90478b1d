"""Several events' credible regions in one index, to find all that hold a position at once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kilowatch.arrays import Ints, kernel
from kilowatch.gw.tiles import MAX_ORDER, SKY_PIXELS, first_past

_CELL_SHIFT = 2 * (MAX_ORDER - 3)  # 768 cells: few hold any edge of a region


class Regions(NamedTuple):
    edges: Ints  # of each region in turn, as given by SkyMap.region
    first_edges: NDArray[np.int32]  # [region, cell]: the first edge at or past the cell's start

    @classmethod
    def of(cls, regions: Sequence[Ints]) -> "Regions":
        cell_starts = np.arange((SKY_PIXELS >> _CELL_SHIFT) + 1) << _CELL_SHIFT
        offsets = np.cumsum([0, *map(len, regions[:-1])])
        within = np.array([region.searchsorted(cell_starts) for region in regions])
        return cls(np.concatenate(regions), (within + offsets[:, None]).astype(np.int32))


@kernel
def holds(regions: Regions, region: int, pixel: int) -> bool:
    """Whether an odd number of edges lie at or before the pixel. Each region has an even number."""
    cell = pixel >> _CELL_SHIFT
    low, high = regions.first_edges[region, cell], regions.first_edges[region, cell + 1]
    return bool(pixel >= 0 and first_past(regions.edges, low, high, pixel) & 1)


@kernel
def _mark_inside(regions: Regions, pixels: Ints, marks: NDArray[np.bool_]) -> None:
    for index in range(len(pixels)):
        marks[index] = holds(regions, 0, pixels[index])


def inside(region: Ints, pixels: Ints) -> Ints:
    """Which of the pixels lie in one region."""
    marks = np.empty(len(pixels), np.bool_)
    _mark_inside(Regions.of([region]), pixels, marks)
    return np.flatnonzero(marks)
