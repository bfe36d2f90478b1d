"""Reads a HEALPix sky map from FITS: multi-order or flat, gzipped or not."""

import math
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np

from kilowatch.arrays import Bytes, Floats, Floats32, Ints, Records
from kilowatch.errors import BadInputError
from kilowatch.gw.compact import Patch, build_skymap
from kilowatch.gw.fits_table import FitsTable, column
from kilowatch.gw.flat import nested_patches, ring_patches
from kilowatch.gw.skymap import SkyMap
from kilowatch.gw.tiles import GAP_SHIFT, MAX_ORDER, PIXEL_AREA_SR, SKY_PIXELS
from kilowatch.times import MJD_ZERO_JD, assume_utc, time_from_jd

MAX_FLAT_NSIDE = 4096
MAX_LISTED_TILES = 1_000_000

_PART_TILES = 1 << 17
_EQUATORIAL = ("C", "Q", "CELESTIAL", "EQUATORIAL", "ICRS", "FK5")
_DISTANCE_COLUMNS = ["DISTMU", "DISTSIGMA"]  # DISTNORM follows from these two
_UNSEEN = -1.6375e30  # HEALPix's mark for a pixel without a value
_ROUNDING_PER_SR = 1e-6  # interpolated maps dip this far below zero
_FIRST_UNIQ = 4 << 2 * np.arange(MAX_ORDER + 2)


class MapFile(NamedTuple):
    skymap: SkyMap
    name: str | None  # the header's OBJECT
    time: datetime | None  # its DATE-OBS or MJD-OBS, in UTC


def _header_time(header: dict[str, Any]) -> datetime | None:
    date, mjd = header.get("DATE-OBS"), header.get("MJD-OBS")
    try:
        if isinstance(date, str) and ":" in date:  # a date alone is no merger time
            return assume_utc(datetime.fromisoformat(date))
        return time_from_jd(MJD_ZERO_JD + mjd) if isinstance(mjd, int | float) else None
    except (ValueError, OverflowError, OSError):
        return None


def _values(rows: Records, columns: list[str], per_sr: float) -> Floats32:
    """A row for each column. The first, times `per_sr`, is the probability density."""
    values = np.empty((len(columns), rows[columns[0]].size), np.float32)
    with np.errstate(over="ignore", invalid="ignore"):
        probability = column(rows, columns[0])
        density = np.multiply(probability, per_sr, out=values[0], dtype=np.float64)
        for row, name in zip(values[1:], columns[1:], strict=True):
            row[:] = column(rows, name)
        if not (density.min() >= -_ROUNDING_PER_SR and density.max() < np.inf):
            density[np.isclose(probability, _UNSEEN)] = 0
            if not (density.min() >= -_ROUNDING_PER_SR and density.max() < np.inf):
                raise BadInputError(
                    f"the sky map's {columns[0]!r} has negative or non-finite values"
                )
    return values


def _length(table: FitsTable, columns: list[str], kinds: str = "fiu") -> int:
    """How many values each of these columns has."""
    for name in columns:
        if name not in (table.row_type.names or ()):
            raise BadInputError(f"the sky map has no column {name}")
        field = table.row_type[name]
        if field.base.kind not in kinds or field.shape != table.row_type[columns[0]].shape:
            raise BadInputError(f"the sky map's column {name!r} has the wrong type or length")
    return table.row_count * math.prod(table.row_type[columns[0]].shape)


def _flat_order(nside: Any, limit: int) -> int:
    if not isinstance(nside, int) or not 0 < nside <= limit or nside & nside - 1:
        raise BadInputError(f"the sky map's nside is {nside!r}, not a power of 2 up to {limit}")
    return nside.bit_length() - 1


def _equal_runs(density: Floats32, area_sr: float) -> tuple[Floats32, Floats]:
    first = np.flatnonzero(np.append(True, density[1:] != density[:-1]))
    return density[first], np.diff(first, append=len(density)) * area_sr


def _read_flat(table: FitsTable, columns: list[str], ring: bool) -> SkyMap:
    count = _length(table, columns)
    nside = math.isqrt(count // 12)
    if count != 12 * nside**2 or table.header.get("NSIDE", nside) != nside:
        raise BadInputError(f"the sky map's {count:,} pixels are not a whole sky at its NSIDE")
    order = _flat_order(nside, MAX_FLAT_NSIDE)
    area_sr = 4 * math.pi / count

    def chunks(names: list[str]) -> Iterator[Floats32]:
        return (_values(rows, names, 1 / area_sr) for rows in table.chunks())

    return build_skymap(
        (_equal_runs(values[0], area_sr) for values in chunks(columns[:1])),
        (ring_patches if ring else nested_patches)(chunks(columns), order),
        has_distance=len(columns) > 1,
    )


def _read_list(
    table: FitsTable, index_column: str, columns: list[str], per_sr: float
) -> tuple[Ints, Floats32]:
    count = _length(table, [index_column], kinds="iu")
    if not 0 < _length(table, [index_column, *columns]) <= MAX_LISTED_TILES:
        raise BadInputError(f"the sky map lists {count:,} tiles; the limit is {MAX_LISTED_TILES:,}")
    indices, values = [], []
    for rows in table.chunks():
        indices.append(column(rows, index_column).astype(np.int64))
        values.append(_values(rows, columns, per_sr))
    return np.concatenate(indices), np.hstack(values)


def _from_tiles(starts: Ints, shifts: Bytes, values: Floats32) -> SkyMap:
    """Sky that the tiles leave out has no probability."""
    order = np.argsort(starts)
    starts, shifts, values = starts[order], shifts[order], values[:, order]
    sizes = np.int64(1) << shifts
    stops, next_starts = np.append(0, starts + sizes), np.append(starts, SKY_PIXELS)
    if (stops > next_starts).any():
        raise BadInputError("the sky map has tiles that overlap")
    gaps = np.flatnonzero(stops < next_starts)
    whole = Patch(
        np.insert(starts, gaps, stops[gaps]),
        np.insert(shifts, gaps, GAP_SHIFT),
        np.insert(values, gaps, 0, axis=1),
    )
    parts = [slice(at, at + _PART_TILES) for at in range(0, len(whole.starts), _PART_TILES)]
    return build_skymap(
        ((values[0, part], sizes[part] * PIXEL_AREA_SR) for part in parts),
        (Patch._make(field[..., part] for field in whole) for part in parts),
        has_distance=len(values) > 1,
    )


def _read_multi_order(table: FitsTable, columns: list[str]) -> SkyMap:
    uniq, values = _read_list(table, "UNIQ", columns, per_sr=1)
    if uniq.min() < _FIRST_UNIQ[0] or uniq.max() >= _FIRST_UNIQ[-1]:
        raise BadInputError("the sky map has a UNIQ that is no HEALPix tile")
    orders = _FIRST_UNIQ.searchsorted(uniq, side="right") - 1
    shifts = 2 * (MAX_ORDER - orders)
    starts: Ints = (uniq - _FIRST_UNIQ[orders]).astype(np.int64) << shifts
    return _from_tiles(starts, shifts.astype(np.uint8), values)


def _read_partial(table: FitsTable, columns: list[str], ring: bool) -> SkyMap:
    order = _flat_order(table.header.get("NSIDE"), 1 << MAX_ORDER)
    count = 12 * 4**order
    pixels, values = _read_list(table, "PIXEL", columns, per_sr=count / (4 * math.pi))
    if pixels.min() < 0 or pixels.max() >= count:
        raise BadInputError("the sky map has a PIXEL that does not exist at its NSIDE")
    if ring:
        from astropy_healpix import HEALPix

        pixels = HEALPix(1 << order).ring_to_nested(pixels)
    shifts = np.full(len(pixels), 2 * (MAX_ORDER - order), np.uint8)
    return _from_tiles(pixels << shifts, shifts, values)


def _read_map(table: FitsTable) -> SkyMap:
    frame = table.header.get("COORDSYS", "C")
    if str(frame).upper() not in _EQUATORIAL:
        raise BadInputError(f"the sky map's COORDSYS is {frame!r}; only equatorial maps are read")
    names = table.row_type.names or ()
    distances = _DISTANCE_COLUMNS if set(_DISTANCE_COLUMNS) & set(names) else []
    ordering = table.header.get("ORDERING")
    scheme = str(ordering).upper()
    if scheme == "NUNIQ":
        return _read_multi_order(table, ["PROBDENSITY", *distances])
    if scheme not in ("NESTED", "NEST", "RING"):
        raise BadInputError(f"the sky map's ORDERING is {ordering!r}, not NUNIQ, NESTED or RING")
    # healpy names a lone column as it pleases. A wrong one will not add up to 1.
    choices = ("PROB", "PROBABILITY", *names)
    probability = next((name for name in choices if name in names and name != "PIXEL"), "PROB")
    read = _read_partial if "PIXEL" in names else _read_flat
    return read(table, [probability, *distances], scheme == "RING")


def _with_published_distance(skymap: SkyMap, header: dict[str, Any]) -> SkyMap:
    """Circulars quote the header's figures, which differ by a percent or so from the layers'."""
    match header.get("DISTMEAN"), header.get("DISTSTD"):
        case float(mean), float(std) if (
            abs(mean / skymap.distance_mpc - 1) < 0.05 and 0 < std < mean
        ):
            return replace(skymap, distance_mpc=mean, distance_err_mpc=std)
    return skymap


def read_skymap(data: bytes) -> MapFile:
    """Raises BadInputError, with the cause, for anything but a whole and sound map."""
    table = FitsTable.open(data)
    name = table.header.get("OBJECT")
    # In HEALPix's own convention OBJECT tells the coverage.
    named = isinstance(name, str) and name not in ("", "FULLSKY", "PARTIAL")
    skymap = _with_published_distance(_read_map(table), table.header)
    return MapFile(skymap, name if named else None, _header_time(table.header))
