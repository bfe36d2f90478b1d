"""Photometry tables, as brokers export them and as people type them, read into curves."""

import os
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from kilowatch.arrays import Bools, Floats, Ints, Records
from kilowatch.errors import BadInputError
from kilowatch.lightcurves.merge import unique_points
from kilowatch.lightcurves.points import LIMIT, Curves, set_positions
from kilowatch.lightcurves.table_cells import Sheet
from kilowatch.lightcurves.table_files import read_sheet, sheet_from_memory
from kilowatch.lightcurves.table_photometry import OTHER_BAND, read_bands, read_points

MAX_REDSHIFT = 10
_NO_POSITION_DEG = -999
_ONE_OBJECT_DEG = 1 / 60
_PUBLISHER = (
    r"(?i)gcn|atel|astronote|et al|this work|\b(19|20)\d\d\b|phot|alert"
    r"|^\s*(ztf|atlas|goto|tns|ps1|pan-?starrs|lco|sedm|fink|alerce|lasair)\s*$"
)
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ufffd]")


@dataclass(frozen=True)
class PhotometryTable:
    """Objects in the order of their names, whatever the order of the rows. NaN means unknown."""

    # One entry per object.
    object_ids: list[str]  # a table without names is one object, named after its file
    curves: Curves  # end to end; detections have the kind ALERT, limits LIMIT
    redshift: Floats
    merger_jd: Floats
    distance_mpc: Floats
    distance_err_mpc: Floats
    # One entry per point of `curves.points`.
    owners: Ints  # index into object_ids
    ra_deg: Floats  # a row without a position has its object's earliest
    dec_deg: Floats
    origins: Records  # of str: the instrument, else the origin, else empty
    # Of the whole table.
    programids: set[int]  # ZTF's programmes, where the table has that column
    rows_read: int
    left_out: dict[str, int]  # rows, by cause


class _Rows(NamedTuple):
    """All that is needed of a sheet, which is larger, and is let go before the rows are sorted."""

    # One entry per row in g, r or i.
    points: Records
    owners: Ints
    ra_deg: Floats
    dec_deg: Floats
    origin_ranks: Ints
    # Of the whole sheet.
    names: list[str]
    origins: Records
    object_values: dict[str, Floats]
    programids: set[int]
    rows_read: int
    left_out: dict[str, int]


def read_table(source: str | os.PathLike[str] | Any) -> PhotometryTable:
    """Read a file, or a table in memory. Raises BadInputError."""
    if not isinstance(source, str | os.PathLike):
        return _photometry(_read_rows(sheet_from_memory(source)), "table")
    path = Path(source)
    try:
        rows = _read_rows(read_sheet(path))
    except BadInputError as error:
        raise BadInputError(f"{path}: {error}") from None
    return _photometry(rows, Path(path.name.removesuffix(".gz")).stem)


def _read_rows(sheet: Sheet) -> _Rows:
    sheet = sheet.without_blank_rows()
    bands = read_bands(sheet)
    is_other = bands == OTHER_BAND
    if is_other.all():
        sheet.refuse("band", is_other, "is not g, r or i, and no row is")
    left_out = _count_other_bands(sheet, is_other)
    sheet, bands = sheet.keep(~is_other), bands[~is_other]
    names, owners = _objects(sheet)
    points = read_points(sheet, bands)
    ra_deg, dec_deg = _positions(sheet)
    if names == [""]:
        _require_one_position(sheet, ra_deg, dec_deg)
        _require_one_source(sheet, np.isnan(ra_deg))
    placed = ~np.isnan(ra_deg) & (points["kind"] != LIMIT)
    if placed.any():
        set_positions(points, np.where(placed, ra_deg, 0), np.where(placed, dec_deg, 0))
    origins, origin_ranks = _origins(sheet)
    return _Rows(
        points=points,
        owners=owners,
        ra_deg=ra_deg,
        dec_deg=dec_deg,
        origin_ranks=origin_ranks,
        names=names,
        origins=origins,
        object_values=_object_values(sheet, owners, len(names)),
        programids={int(each) for each in np.unique(sheet.numbers("programid")) if each >= 0},
        rows_read=len(is_other),
        left_out=left_out,
    )


def _photometry(rows: _Rows, default_id: str) -> PhotometryTable:
    pa.default_memory_pool().release_unused()
    points, names = rows.points, rows.names
    is_usable = (points["kind"] != LIMIT) | ~np.isnan(points["limit_mag"])
    # Of rows with equal points the first is kept, so what else they hold must fix their order.
    usable = np.lexsort((rows.dec_deg, rows.ra_deg, rows.origin_ranks))
    usable = usable[is_usable[usable]]
    kept = usable[unique_points(points[usable], rows.owners[usable])]
    left_out = rows.left_out | {
        "with neither a magnitude nor a limit": len(points) - len(usable),
        "repeating an exposure": len(usable) - len(kept),
    }

    owners = rows.owners[kept]
    bounds = np.searchsorted(owners, np.arange(len(names) + 1))
    located = _rows_with_positions(kept, owners, ~np.isnan(rows.ra_deg), len(names))
    return PhotometryTable(
        object_ids=[name or default_id for name in names],
        curves=Curves(points[kept], bounds[:-1], bounds[1:]),
        **rows.object_values,
        owners=owners,
        ra_deg=rows.ra_deg[located],
        dec_deg=rows.dec_deg[located],
        origins=rows.origins[rows.origin_ranks[kept]],
        programids=rows.programids,
        rows_read=rows.rows_read,
        left_out={cause: count for cause, count in left_out.items() if count},
    )


def _count_other_bands(sheet: Sheet, is_other: Bools) -> dict[str, int]:
    words, places = sheet.keep(is_other).words("band")
    counts = Counter(places.tolist())
    return {f"in band {word!r}": counts[place] for place, word in enumerate(words)}


def _objects(sheet: Sheet) -> tuple[list[str], Ints]:
    """The sorted names, and each row's place among them."""
    if "object_id" not in sheet and "id" in sheet:
        ids, _ = sheet.words("id")
        # SkyPortal's `id` numbers the rows.
        if len(ids) < len(sheet) or not all(name.isdigit() for name in ids):
            sheet = sheet.renamed("id", "object_id")
    names, owners = sheet.words("object_id")
    if not len(sheet):
        return [], owners
    if len(names) == 2 and names[0] == "":
        return names[1:], np.zeros_like(owners)
    if len(names) > 2 and names[0] == "":
        sheet.refuse("object_id", owners == 0, "names none of the table's objects")
    spellings: dict[str, str] = {}
    for place, name in enumerate(names):
        if _CONTROL.search(name):
            sheet.refuse("object_id", owners == place, "has a control character, or is not UTF-8")
        if (other := spellings.setdefault(name.casefold(), name)) != name:
            sheet.refuse("object_id", owners == place, f"is also spelt {other!r}: use one spelling")
    return names, owners


def _positions(sheet: Sheet) -> tuple[Floats, Floats]:
    ra, dec = sheet.degrees("ra", 15), sheet.degrees("dec", 1)
    if "ra" not in sheet:
        return ra, dec
    ra, dec = (np.where(angle == _NO_POSITION_DEG, np.nan, angle) for angle in (ra, dec))
    sheet.refuse("ra", (ra < 0) | (ra > 360), "is not from 0 to 360 degrees")
    sheet.refuse("dec", np.abs(dec) > 90, "is not from -90 to 90 degrees")
    sheet.refuse("ra", np.isnan(ra) & ~np.isnan(dec), "is half a position")
    sheet.refuse("dec", np.isnan(dec) & ~np.isnan(ra), "is half a position")
    return ra % 360, dec


def _require_one_position(sheet: Sheet, ra_deg: Floats, dec_deg: Floats) -> None:
    first = np.isnan(ra_deg).argmin()
    east_deg = ((ra_deg - ra_deg[first] + 180) % 360 - 180) * np.cos(np.radians(dec_deg))
    sheet.refuse(
        "ra",
        np.hypot(east_deg, dec_deg - dec_deg[first]) > _ONE_OBJECT_DEG,
        "is over 1 arcmin from an earlier row: a table of several objects needs a column object_id",
    )


def _require_one_source(sheet: Sheet, lacks_position: Bools) -> None:
    if lacks_position.any() and not sheet.matches("source", _PUBLISHER).any():
        words, places = sheet.words("source")
        sheet.refuse(
            "source",
            places > words.count(""),
            "may name another object or another observer: rename the column object_id or origin",
        )


def _rows_with_positions(kept: Ints, owners: Ints, has_position: Bools, objects: int) -> Ints:
    """For each kept row itself or, if it has no position, its object's earliest row with one."""
    placed = has_position[kept]
    found, firsts = np.unique(owners[placed], return_index=True)
    earliest = np.full(objects, -1)
    earliest[found] = kept[placed][firsts]
    return np.where(placed | (earliest[owners] < 0), kept, earliest[owners])


def _origins(sheet: Sheet) -> tuple[Records, Ints]:
    instruments, by_instrument = sheet.words("instrument")
    origins, by_origin = sheet.words("origin")
    unnamed = np.array([not name for name in instruments], bool)[by_instrument]
    places = np.where(unnamed, len(instruments) + by_origin, by_instrument)
    return np.array(instruments + origins, object), places


def _object_values(sheet: Sheet, owners: Ints, objects: int) -> dict[str, Floats]:
    def one_each(name: str, values: Floats, tolerance: float) -> Floats:
        """An object's value may stand in any of its rows, but they must agree."""
        known = ~np.isnan(values)
        least = np.full(objects, np.nan)
        np.fmin.at(least, owners[known], values[known])
        sheet.refuse(
            name, values - least[owners] > tolerance, "differs from the object's other rows"
        )
        return least

    def positive(name: str) -> Floats:
        """Catalogues write 0, -1 or -999 where they have no value."""
        values = sheet.numbers(name)
        return np.where((values > 0) & np.isfinite(values), values, np.nan)

    redshift = positive("redshift")
    sheet.refuse("redshift", redshift > MAX_REDSHIFT, f"is not a redshift up to {MAX_REDSHIFT}")
    return {
        "redshift": one_each("redshift", redshift, 1e-6),
        "merger_jd": one_each("merger_time", sheet.julian_dates("merger_time"), 1e-5),
        "distance_mpc": one_each("distance_mpc", positive("distance_mpc"), 1e-3),
        "distance_err_mpc": one_each("distance_err_mpc", positive("distance_err_mpc"), 1e-3),
    }
