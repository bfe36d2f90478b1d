"""Astropy's tables, and the FITS and IPAC files that it reads, as Arrow tables."""

import io
import warnings
from typing import Any

import numpy as np
import pyarrow as pa
from astropy import units
from astropy.table import Table
from astropy.time import Time

from kilowatch.errors import BadInputError


def read_with_astropy(content: bytes, file_format: str) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", units.UnitsWarning)
        warnings.filterwarnings("error", "hdu= was not specified|File may have been truncated")
        try:
            return Table.read(io.BytesIO(content), format=file_format)
        except Exception as error:  # astropy's readers share no kind of error
            raise BadInputError(
                f"unreadable as one {file_format} table: {str(error)[:200]!r}"
            ) from None


def arrow_table(table: Any) -> Any:
    """Without the columns of arrays or sky coordinates, which hold no photometry."""
    columns = {name: _arrow_column(table[name]) for name in table.colnames}
    return pa.table({name: cells for name, cells in columns.items() if cells is not None})


def _arrow_column(column: Any) -> Any:
    if isinstance(column, Time):
        column = Time(column, precision=6).utc.isot
    if not isinstance(column, np.ndarray) or column.ndim != 1:
        return None
    values = np.asarray(column)
    values = values.astype(values.dtype.newbyteorder("="))
    if (unit := getattr(column, "unit", units.deg)) in (units.rad, units.hourangle):
        values = unit.to(units.deg, values)
    return pa.array(values, mask=np.broadcast_to(getattr(column, "mask", False), len(values)))
