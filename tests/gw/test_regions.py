import numpy as np
import pytest

from kilowatch.gw.regions import Regions, holds, inside
from kilowatch.gw.skymap import NO_PIXEL
from kilowatch.gw.tiles import SKY_PIXELS


@pytest.mark.parametrize("seed", range(3))
def test_the_index_agrees_with_a_plain_search(seed):
    rng = np.random.default_rng(seed)
    regions = [np.array([0, SKY_PIXELS]), np.empty(0, np.int64)]
    # Edges at the very ends of cells, and many within one.
    for shift, count in ((52, 40), (40, 3000), (0, 2)):
        edges = np.unique(rng.integers((SKY_PIXELS >> shift) + 1, size=count)) << shift
        regions.append(edges[: len(edges) // 2 * 2])
    edges = np.concatenate(regions)
    pixels = np.concatenate([edges, edges - 1, rng.integers(SKY_PIXELS, size=500)])
    pixels = np.append(pixels.clip(0, SKY_PIXELS - 1), NO_PIXEL)
    index = Regions.of(regions)
    for number, region in enumerate(regions):
        expected = region.searchsorted(pixels, side="right") % 2 == 1
        assert [holds(index, number, pixel) for pixel in pixels] == expected.tolist()
        assert inside(region, pixels).tolist() == np.flatnonzero(expected).tolist()
