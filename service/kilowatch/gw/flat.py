"""Cuts a stream of flat HEALPix pixels, NESTED or RING, into patches of nested tiles."""

from collections.abc import Iterable, Iterator

import numpy as np

from kilowatch.arrays import Floats32, Ints
from kilowatch.gw.compact import Patch
from kilowatch.gw.tiles import MAX_ORDER

_BLOCK_ORDERS = 5  # pixels are handled in square blocks, 32 on a side
_BLOCKS_PER_WINDOW = 128


def _windows(chunks: Iterable[Floats32], ranges: Iterable[tuple[int, int]]) -> Iterator[Floats32]:
    """The columns from start to stop of the joined chunks. Ranges move forward, and may overlap."""
    source = iter(chunks)
    held, held_from = next(source), 0
    for start, stop in ranges:
        parts = [held[:, start - held_from :]]
        while sum(part.shape[1] for part in parts) < stop - start:
            parts.append(next(source))
        held, held_from = np.hstack(parts) if len(parts) > 1 else parts[0], start
        yield held[:, : stop - start]


def _patches(blocks: Ints, values: Floats32, order: int, block_order: int) -> Iterator[Patch]:
    """`values` is indexed by quantity, block and pixel. An even block becomes a single tile."""
    bits = values.view(np.uint32)  # here NaN equals itself
    even = (bits == bits[:, :, :1]).all(axis=2).all(axis=0)
    block_shift, shift = 2 * (MAX_ORDER - block_order), 2 * (MAX_ORDER - order)
    if even.any():
        starts = blocks[even] << block_shift
        yield Patch(starts, np.full(len(starts), block_shift, np.uint8), values[:, even, 0])
    if not even.all():
        within = np.arange(values.shape[2]) << shift
        starts = ((blocks[~even, None] << block_shift) + within).ravel()
        uneven = values[:, ~even].reshape(len(values), -1)
        yield Patch(starts, np.full(len(starts), shift, np.uint8), uneven)


def nested_patches(chunks: Iterable[Floats32], order: int) -> Iterator[Patch]:
    block_order = max(order - _BLOCK_ORDERS, 0)
    size, count = 4 ** (order - block_order), 12 * 4**block_order
    groups = np.split(np.arange(count), range(_BLOCKS_PER_WINDOW, count, _BLOCKS_PER_WINDOW))
    ranges = ((blocks[0] * size, (blocks[-1] + 1) * size) for blocks in groups)
    for blocks, window in zip(groups, _windows(chunks, ranges), strict=True):
        yield from _patches(blocks, window.reshape(len(window), -1, size), order, block_order)


def _ring_start(ring: int, nside: int) -> int:
    """The first pixel of a ring. Rings count from 1, at the north pole, to 4 nside - 1."""
    if ring <= nside:
        return 2 * ring * (ring - 1)
    if ring <= 3 * nside:
        return 2 * nside * (nside - 1) + 4 * nside * (ring - nside)
    return 12 * nside**2 - 2 * (4 * nside - ring) * (4 * nside - ring + 1)


def ring_patches(chunks: Iterable[Floats32], order: int) -> Iterator[Patch]:
    """Each ring of blocks lies within a narrow band of rings of pixels, so only that is held."""
    from astropy_healpix import HEALPix

    block_order = max(order - _BLOCK_ORDERS, 0)
    fine, coarse = HEALPix(1 << order), HEALPix(1 << block_order)
    side = 1 << order - block_order
    rings = range(1, 4 << block_order)
    bands = [
        (_ring_start((ring - 1) * side + 1, 1 << order), _ring_start((ring + 1) * side, 1 << order))
        for ring in rings
    ]
    for ring, (start, _), band in zip(rings, bands, _windows(chunks, bands), strict=True):
        on_ring = np.arange(*(_ring_start(at, 1 << block_order) for at in (ring, ring + 1)))
        blocks = np.sort(coarse.ring_to_nested(on_ring))
        if (band == band[:, :1]).all():  # empty sky needs no reordering
            values = np.repeat(band[:, :1, None], len(blocks), axis=1)
        else:
            pixels = blocks[:, None] * side**2 + np.arange(side**2)
            values = band.take(fine.nested_to_ring(pixels) - start, axis=1)
        yield from _patches(blocks, values, order, block_order)
