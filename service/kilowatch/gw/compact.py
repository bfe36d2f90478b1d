"""Builds a SkyMap of bounded size from a map of any size, which it sees a piece at a time.

A first pass over the densities fixes the credible level of each. A second pass places them, and
the distances, on the sky.
"""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kilowatch.arrays import Bytes, Floats, Floats32, Ints, Records
from kilowatch.errors import BadInputError
from kilowatch.gw.distance import SIGHTLINE, VOLUME_LEVELS, sightlines, volume_thresholds
from kilowatch.gw.skymap import SHADE, SkyMap
from kilowatch.gw.tiles import GAP_SHIFT, PIXEL_AREA_SR, Layer

BUDGET_BYTES = 1_700_000  # for the tiles of both layers
SKY_BUDGET_BYTES = 1_150_000  # the distances get what the probabilities leave
MAX_SUM_ERROR = 0.05
PLATEAU_PROBABILITY = 0.05

_MAX_EXACT_SHADES = 20_480  # BAYESTAR's maps have 19,200 tiles
_MAX_TALLIED_DENSITIES = 1 << 18
_SHADES_PER_LEVEL = 8192
_SHADES_PER_OCTAVE = 8
_EMPTY_DENSITY_PER_SR = 1e-12
_DISTANCE_RANGE_MPC = 1e-6, 1e9
_OUTSKIRTS_LEVEL = 0.99
_DISTANCE_SLACK, _OUTSKIRTS_SLACK = 4, 120
_VOLUME_SAMPLES = 16_384
_VOLUME_STEP = 6 / 1000  # of the mean distance


class Patch(NamedTuple):
    """Some tiles of a map, with rising starts."""

    starts: Ints
    shifts: Bytes
    values: Floats32  # a row of densities per steradian; with distances, DISTMU and DISTSIGMA too


def _tally(pieces: Iterable[tuple[Floats32, Floats]]) -> tuple[Floats32, Floats, Floats]:
    """The distinct densities, falling, with the area and the probability of each.

    Where there are too many, they lose their last binary digits.
    """
    keys: Records = np.empty(0, np.uint32)
    areas: Records = np.empty(0)
    masses: Records = np.empty(0)
    lost_bits = 0
    for density, area_sr in pieces:
        filled = density > _EMPTY_DENSITY_PER_SR
        if not filled.any():
            continue
        keys = np.append(keys, density[filled].view(np.uint32))  # these sort as the floats do
        areas = np.append(areas, area_sr[filled])
        masses = np.append(masses, area_sr[filled] * density[filled])
        while True:
            keys, group = np.unique(keys >> lost_bits << lost_bits, return_inverse=True)
            areas, masses = np.bincount(group, areas), np.bincount(group, masses)
            if len(keys) <= _MAX_TALLIED_DENSITIES:
                break
            lost_bits += 1
    return keys[::-1].view(np.float32), areas[::-1], masses[::-1]


def _shades(pieces: Iterable[tuple[Floats32, Floats]]) -> tuple[Records, Floats32]:
    """The SHADE table, and the least density of each shade but the empty one."""
    floors, areas, masses = _tally(pieces)
    total = masses.sum()
    if not abs(total - 1) <= MAX_SUM_ERROR:
        raise BadInputError(f"the sky map's probabilities add up to {total:.4g}, not to 1")
    masses = masses / total
    # Equal densities share the level at the end of their tie. On a plateau, such as an error
    # circle, that would put the likeliest sky outside every region, so there it is the middle.
    counted = np.maximum(np.minimum(masses, PLATEAU_PROBABILITY), masses / 2)
    levels = np.minimum(np.cumsum(masses) - masses + counted, 1)
    last = np.arange(len(floors))
    if len(floors) > _MAX_EXACT_SHADES:
        steps = np.floor(levels * _SHADES_PER_LEVEL) - np.floor(
            np.log2(floors) * _SHADES_PER_OCTAVE
        )
        last = np.flatnonzero(np.diff(steps, append=np.inf))
    first = np.append(0, last[:-1] + 1)
    shades = np.zeros(len(last) + 1, SHADE)
    shades["credible_level"] = np.append((levels[first] + levels[last]) / 2, 1)
    shades["area_sr"][:-1] = area_sr = np.add.reduceat(areas, first)
    shades["density_per_sr"][:-1] = np.add.reduceat(masses, first) / area_sr
    return shades, floors[last]


def _add_distances(layer: Layer, patch: Patch, levels: Floats32) -> None:
    least, most = _DISTANCE_RANGE_MPC
    mu, sigma = patch.values[1:]
    known = (np.abs(mu) < most) & (sigma > least) & (sigma < most)
    values = np.column_stack([np.where(known, mu, 0), np.where(known, sigma, 0)])
    # Relative to the distance, and looser where the source is unlikely to be.
    slack = np.where(known, np.maximum(values[:, 0], values[:, 1]), most)
    slack *= np.where(levels > _OUTSKIRTS_LEVEL, _OUTSKIRTS_SLACK, _DISTANCE_SLACK)
    layer.add(patch.starts, patch.shifts, values, slack)


def _with_volume(skymap: SkyMap) -> SkyMap:
    """Add the whole sky's distance and the table of 3D levels."""
    pixels = skymap.sample_pixels(_VOLUME_SAMPLES)
    pixels = pixels[np.isfinite(skymap.locate(pixels).distance_mpc)]
    if not len(pixels):
        return skymap
    edges = np.union1d(skymap.sky_tiling.edges(), skymap.distance_tiling.edges())
    found = skymap.locate(edges[:-1])
    known = np.isfinite(found.distance_mpc)
    weights = (found.density_per_sr * np.diff(edges) * PIXEL_AREA_SR)[known]
    means, stds = found.distance_mpc[known], found.distance_err_mpc[known]
    mean = float(np.average(means, weights=weights))
    variance = np.average(stds**2 + (means - mean) ** 2, weights=weights)
    lines = skymap.sightlines[skymap.distance_tiling.find(pixels)]
    thresholds = volume_thresholds(lines, skymap.locate(pixels).density_per_sr, weights.sum())
    return replace(
        skymap,
        volume_thresholds=thresholds.astype(np.float32),
        volume_step_mpc=_VOLUME_STEP * float(weights @ means),
        distance_mpc=mean,
        distance_err_mpc=math.sqrt(variance),
    )


def build_skymap(
    densities: Iterable[tuple[Floats32, Floats]], patches: Iterable[Patch], has_distance: bool
) -> SkyMap:
    """`densities` (per steradian, with their areas) and `patches` each cover the sky once."""
    shades, floors = _shades(densities)
    rising_floors = floors[::-1].copy()
    levels = shades["credible_level"]
    # Tiles merge by credible level. The small ramp keeps shades of one level apart.
    ranks = (levels + 4e-7 * np.arange(len(shades))).astype(np.float32)
    sky = Layer(SKY_BUDGET_BYTES, np.dtype(np.uint16).itemsize)
    distance = Layer(BUDGET_BYTES, SIGHTLINE.itemsize)
    for patch in patches:
        density = np.where(patch.values[0] > _EMPTY_DENSITY_PER_SR, patch.values[0], 0)
        shade = len(floors) - rising_floors.searchsorted(density, side="right")
        sky.add(patch.starts, patch.shifts, ranks[shade, None], np.ones(len(shade), np.float32))
        if has_distance:
            _add_distances(distance, patch, levels[shade])
    if not has_distance:
        whole_sky = np.zeros(1, np.int64), np.full(1, GAP_SHIFT, np.uint8)
        distance.add(*whole_sky, np.zeros((1, 2), np.float32), np.ones(1, np.float32))

    sky_tiling, tile_ranks = sky.finish()
    nearest = ((ranks[1:].astype(np.float64) + ranks[:-1]) / 2).searchsorted(tile_ranks[:, 0])
    distance_tiling, parameters = distance.finish(taken_bytes=sky.size_bytes)
    skymap = SkyMap(
        sky_tiling,
        nearest.astype(np.uint16),
        shades,
        distance_tiling,
        sightlines(*parameters.T.astype(np.float64)),
        volume_thresholds=np.zeros(len(VOLUME_LEVELS), np.float32),
        volume_step_mpc=math.nan,
        distance_mpc=math.nan,
        distance_err_mpc=math.nan,
    )
    return _with_volume(skymap) if has_distance else skymap
