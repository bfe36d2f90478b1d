"""Reads a user's galaxy catalogue into positions, distances and names."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kilowatch.arrays import Bytes, Floats, Ints
from kilowatch.classify.cosmology import distance_at, redshift_at
from kilowatch.errors import BadInputError
from kilowatch.settings import HostSettings

# What is tried, in any letter case, for a column that the settings leave open.
USUAL_NAMES = {
    "name": ("name", "objname", "galaxy", "HyperLEDA_name", "id"),
    "distance": ("distance_mpc", "dist_mpc", "DistMpc", "lum_dist", "d_L", "distance", "dist"),
    "redshift": ("redshift", "z"),
}
_UNITS = {"ra": "deg", "dec": "deg", "distance": "Mpc", "redshift": ""}
_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".dat")


class Names(NamedTuple):
    """Name n is the UTF-8 in `text[offsets[n]:offsets[n + 1]]`; it may be empty."""

    text: Bytes
    offsets: Ints

    def get(self, row: int) -> str:
        name = self.text[self.offsets[row] : self.offsets[row + 1]]
        return " ".join(name.tobytes().decode(errors="replace").split())


class Galaxies(NamedTuple):
    """Every row of the file; NaN where a value is missing."""

    ra_deg: Floats
    dec_deg: Floats
    distance_mpc: Floats
    redshift: Floats
    names: Names | None


class _Source(NamedTuple):
    columns: list[str]
    numbers: Callable[[str, str], Floats]  # of a column, in a unit
    names: Callable[[str], Names]


def _open_parquet(path: Path) -> _Source:
    """astropy's own Parquet reader needs pandas, which pyarrow's to_numpy would also load."""
    # Arrow's own allocator would keep some 40 MB of freed memory for the worker's whole life.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    import pyarrow as pa
    from pyarrow import parquet

    file = parquet.ParquetFile(path)

    def read(column: str, kind: Any) -> Any:
        return file.read([column], use_threads=False)[0].cast(kind).combine_chunks()

    def numbers(column: str, unit: str) -> Floats:
        array = read(column, pa.float64())
        validity, data = array.buffers()
        values = np.frombuffer(data, np.float64, len(array)).copy()
        if array.null_count:
            bits = np.unpackbits(np.frombuffer(validity, np.uint8), bitorder="little")
            values[bits[: len(array)] == 0] = np.nan
        return values

    def names(column: str) -> Names:
        array = read(column, pa.large_string())
        _, offsets, text = array.buffers()
        return Names(
            np.frombuffer(text, np.uint8).copy(),
            np.frombuffer(offsets, np.int64, len(array) + 1).copy(),
        )

    return _Source(file.schema_arrow.names, numbers, names)


def _open_with_astropy(path: Path) -> _Source:
    from astropy.table import Table

    if path.suffix.lower() in _TEXT_SUFFIXES:
        text = path.read_text("utf-8-sig")
        header = re.search(r"^[^#\n].*", text, re.MULTILINE)
        if not header:
            raise BadInputError("it is empty")
        delimiter = next((mark for mark in "\t;,|" if mark in header[0]), " ")
        table = Table.read(
            text.replace("\0", "") + "\n",  # a NUL would shift astropy's cells
            format="ascii.tab" if delimiter == "\t" else "ascii.csv",
            guess=False,  # a guess may take the header for a row
            delimiter=delimiter,
            comment="#",
            fill_values=[(missing, "0") for missing in ("", "NA", "null")],
            fast_reader=text.isascii(),
        )
    else:
        table = Table.read(path)

    def numbers(column: str, unit: str) -> Floats:
        cells = np.ma.asarray(table[column])
        given = ~np.ma.getmaskarray(cells)
        values = np.full(len(table), np.nan)
        values[given] = np.asarray(cells)[given].astype(np.float64)
        return values * float(table[column].unit.to(unit)) if table[column].unit else values

    def names(column: str) -> Names:
        cells = ("" if cell is None else cell for cell in table[column].tolist())
        encoded = [cell if isinstance(cell, bytes) else str(cell).encode() for cell in cells]
        offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
        return Names(np.frombuffer(b"".join(encoded), np.uint8), offsets)

    return _Source(table.colnames, numbers, names)


def _choose_columns(present: list[str], settings: HostSettings) -> dict[str, str]:
    """The file's column for each role that it has one for."""
    by_name = {name.strip().lower(): name for name in present}
    listing = f"its columns are {', '.join(map(ascii, present[:40]))}"
    chosen = {}
    for role in ("name", *_UNITS):
        if wanted := getattr(settings, f"{role}_column"):
            if wanted.lower() not in by_name:
                raise BadInputError(f"no column {wanted!r} (hosts.{role}_column); {listing}")
            chosen[role] = wanted if wanted in present else by_name[wanted.lower()]
    if settings.distance_column or settings.redshift_column:
        open_roles = ["name"]
    else:
        open_roles = ["name", "distance", "redshift"]
    for role in open_roles:
        usual = [by_name[name.lower()] for name in USUAL_NAMES[role] if name.lower() in by_name]
        if usual:
            chosen.setdefault(role, usual[0])
    if "distance" not in chosen and "redshift" not in chosen:
        raise BadInputError(f"set hosts.distance_column or hosts.redshift_column; {listing}")
    return chosen


def _read(path: Path, settings: HostSettings) -> Galaxies:
    with path.open("rb") as file:
        is_parquet = file.read(4) == b"PAR1"
    source = _open_parquet(path) if is_parquet else _open_with_astropy(path)
    chosen = _choose_columns(source.columns, settings)

    def numbers(role: str) -> Floats:
        try:
            return source.numbers(chosen[role], _UNITS[role])
        except ValueError as error:
            raise BadInputError(
                f"column {chosen[role]!r} must hold plain numbers ({_UNITS[role] or role}): {error}"
            ) from None

    ra, dec = numbers("ra"), numbers("dec")
    if len(wrong := np.flatnonzero((np.abs(ra) > 360) | (np.abs(dec) > 90))):
        row = wrong[0]
        raise BadInputError(f"row {row + 1} is at {ra[row]}, {dec[row]}: no position in degrees")
    missing = np.full(len(ra), np.nan)
    distance = numbers("distance") if "distance" in chosen else missing
    redshift = numbers("redshift") if "redshift" in chosen else missing
    distance = np.where(distance > 0, distance, distance_at(redshift))
    redshift = np.where(redshift > 0, redshift, redshift_at(distance))
    names = source.names(chosen["name"]) if "name" in chosen else None
    return Galaxies(ra % 360, dec, distance, redshift, names)


def read_galaxies(path: Path, settings: HostSettings) -> Galaxies:
    try:
        return _read(path, settings)
    except Exception as error:  # each of astropy's formats fails in a way of its own
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise BadInputError(f"cannot use the galaxy catalogue {path}: {cause}") from None
