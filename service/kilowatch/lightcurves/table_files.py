"""Files and tables in memory, as sheets. Arrow and astropy do the reading."""

import csv
import io
import re
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from kilowatch.arrays import Ints
from kilowatch.errors import BadInputError
from kilowatch.lightcurves.table_cells import Sheet
from kilowatch.lightcurves.table_columns import PLUS_MINUS, find_columns, known_columns
from kilowatch.lightcurves.table_layouts import make_sheet, wanted_places

MAX_LINES_ABOVE_HEADER = 500
_SEPARATORS = (",", ";", "\t", "|", " ")
_COMMENT = r"^\s*(#|```)"
_SPREADSHEET_ERROR = r"^#(N/A|[A-Z/0]+[!?])$"
_RULE = r"^[-=:+|,;\s]*$"
_ASTROPY_FORMATS = {
    "fits": rb"\ASIMPLE  =",
    "ascii.ipac": rb"(?m)^(\|[ -]*(double|float|real|int|long|char|date|[dfrilc])[ -]*){3,}\|\s*$",
}


def read_sheet(path: Path) -> Sheet:
    try:
        # One pass over the file, so that it may be a pipe.
        content = pa.py_buffer(path.read_bytes())
        if path.suffix.lower() == ".gz":
            content = pa.input_stream(content, compression="gzip").read_buffer()
        for file_format, mark in _ASTROPY_FORMATS.items():
            if re.search(mark, content[: 1 << 16].to_pybytes()):
                from kilowatch.lightcurves.table_astropy import read_with_astropy

                return sheet_from_memory(read_with_astropy(content.to_pybytes(), file_format))
        if content[:4].to_pybytes() != b"PAR1":
            # A stray byte in a remark does no harm; in a cell that is used, it is refused.
            content = pa.py_buffer(f"{str(content, 'utf-8-sig', 'replace')}\n".encode())
            return _read_text(content)
        file = pyarrow.parquet.ParquetFile(content)
        headings = file.schema_arrow.names
        wanted = [headings[place] for place in wanted_places(headings)]
        return sheet_from_memory(file.read(wanted, use_threads=False))
    except OSError as error:
        raise BadInputError(error.strerror or str(error)) from None
    except (pa.ArrowException, csv.Error) as error:
        raise BadInputError(f"unreadable: {str(error)[:200]!r}") from None


def sheet_from_memory(table: Any) -> Sheet:
    """From an astropy or Arrow table, a data frame or a dict of columns."""
    try:
        if hasattr(type(table), "colnames"):
            from kilowatch.lightcurves.table_astropy import arrow_table

            table = arrow_table(table)
        table = pa.table(table)
        cells = {place: _plain(table.column(place)) for place in wanted_places(table.column_names)}
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise BadInputError(f"not a table: {error}") from None
    return make_sheet(table.column_names, cells, np.arange(1, len(table) + 1))


def _plain(cells: Any) -> Any:
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    if cells.type in (pa.large_string(), pa.string_view(), pa.binary()):
        with suppress(pa.ArrowInvalid):  # bytes may also be an image
            return cells.cast(pa.string())
    return cells


@dataclass(frozen=True)
class _Header:
    row_number: int
    separator: str
    headings: list[str]


def _split(line: str, separator: str) -> list[str]:
    if separator == " ":
        return [word.strip('"') for word in line.strip().removeprefix("#").split()]
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _find_header(content: Any) -> _Header:
    """The line, and the separator, that give the most columns that we know."""
    head = str(content[: 1 << 20], "utf-8", "ignore")
    lines = list(islice(io.StringIO(head, newline=None), MAX_LINES_ABOVE_HEADER + 1))
    best, header = (False, False, 1), None
    for number, line in enumerate(lines, 1):
        for separator in _SEPARATORS:
            if separator not in line or (separator == " " and re.search(r"[,;|]", line)):
                continue
            headings = _split(line, separator)
            known = known_columns(headings)
            complete = {"time", "band"} <= known
            score = complete, complete and not re.match(_COMMENT, line), len(known)
            if score > best:
                best, header = score, _Header(number, separator, headings)
        if best[1] and header and number > header.row_number + 20:
            break
    if header is None:
        raise BadInputError(
            "no header with columns such as jd, fid, magpsf and sigmapsf. "
            "A table must be Parquet, FITS, IPAC, or CSV saved as UTF-8"
        )
    # Some programs end every row but the header with a separator, and some only the header.
    for line in lines[header.row_number :]:
        if re.search(r"\d", line) and not re.match(_COMMENT, line):
            first_row, headings = _split(line, header.separator), header.headings
            if not "".join(first_row[len(headings) :] + headings[len(first_row) :]).strip():
                padded = headings + [""] * len(first_row)
                return _Header(header.row_number, header.separator, padded[: len(first_row)])
            break
    return header


def _read_text(content: Any) -> Sheet:
    header = _find_header(content)
    places = wanted_places(header.headings)
    read = _read_aligned if header.separator == " " else _read_separated
    cells, row_numbers = read(content, header, places)

    def matching(place: int, pattern: str) -> Any:
        return np.asarray(pc.match_substring_regex(cells[place], pattern).fill_null(False))

    # Among the rows may be comments, rules, units, and the header of a joined file.
    is_data = ~matching(0, _COMMENT) | matching(0, _SPREADSHEET_ERROR)
    time = find_columns(header.headings)["time"]
    is_odd = matching(time, r"^\D+$") | (np.arange(len(is_data)) == 0) & ~matching(time, r"\d")
    odd_rows = np.flatnonzero(is_data & is_odd)
    odd_cells = (cells[place].take(odd_rows).to_pylist() for place in places)
    for row, *texts in zip(odd_rows, *odd_cells, strict=True):
        words = [(text or "").removeprefix("\ufeff").strip() for text in texts]
        is_units = row == 0 and not re.search(r"\d\.?\d", "".join(words))
        is_header = words == [header.headings[place].strip() for place in places]
        is_data[row] = not (is_units or is_header or re.match(_RULE, "".join(words)))
    return make_sheet(header.headings, cells, row_numbers).keep(is_data)


def _parse(content: Any, header: _Header, width: int, places: list[int], **options: Any) -> Any:
    names = [str(place) for place in range(width)]
    return pyarrow.csv.read_csv(
        pa.BufferReader(content),
        pyarrow.csv.ReadOptions(column_names=names, skip_rows=header.row_number, use_threads=False),
        pyarrow.csv.ParseOptions(ignore_empty_lines=False, **options),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            include_columns=[names[place] for place in places],
            strings_can_be_null=True,
            null_values=[""],
        ),
    )


def _wrong_width(row_number: int, width: int, header: _Header, advice: str) -> BadInputError:
    return BadInputError(
        f"row {row_number} has {width} cell(s), but the header in row {header.row_number} has "
        f"{len(header.headings)} columns: {advice}"
    )


def _read_separated(content: Any, header: _Header, places: list[int]) -> tuple[Any, Ints]:
    skipped, refused = [], []

    def on_other_width(row: Any) -> str:
        if "\n" not in row.text and re.match(f"{_COMMENT}|{_RULE}", row.text):
            skipped.append(row.number)
            return "skip"
        refused.append(row)
        return "error"

    try:
        table = _parse(
            content,
            header,
            len(header.headings),
            places,
            delimiter=header.separator,
            newlines_in_values=True,
            invalid_row_handler=on_other_width,
        )
    except pa.ArrowInvalid:
        if not refused:
            raise
        row = refused[0]
        advice = f"mend {row.text[:80]!r}, or start it with # to leave it out"
        raise _wrong_width(row.number, row.actual_columns, header, advice) from None
    numbers = header.row_number + 1 + np.arange(len(table) + len(skipped))
    return dict(zip(places, table.columns, strict=True)), numbers[~np.isin(numbers, skipped)]


def _close_up_cells(lines: Any) -> Any:
    """A date with its time, or a magnitude with its error or mark, is one cell."""
    lines = pc.replace_substring_regex(lines, r"(\d{4}-\d\d-\d\d) +(\d\d?:\d\d)", r"\1T\2")
    return pc.replace_substring_regex(lines, rf"([<>]) +| *({PLUS_MINUS}) *", r"\1\2")


def _read_aligned(content: Any, header: _Header, places: list[int]) -> tuple[Any, Ints]:
    """Arrow's reader cannot take a run of spaces for one separator, so it reads whole lines."""
    lines = _parse(content, header, 1, [0], delimiter="\x1f", quote_char=False).column(0)
    is_data = ~np.asarray(pc.match_substring_regex(lines, f"{_COMMENT}|{_RULE}").fill_null(True))
    numbers = header.row_number + 1 + np.flatnonzero(is_data)
    lines = pc.ascii_trim_whitespace(lines.filter(is_data))
    rows = pc.ascii_split_whitespace(pc.replace_substring_regex(lines, r"([<>]) +", r"\1"))
    too_wide = pc.greater(pc.list_value_length(rows), len(header.headings))
    if pc.any(too_wide).as_py():
        rows = pc.if_else(too_wide, pc.ascii_split_whitespace(_close_up_cells(lines)), rows)
    widths = np.asarray(pc.list_value_length(rows))
    for row in np.flatnonzero(widths != len(header.headings))[:1]:
        advice = "between spaces, write nan in an empty cell"
        raise _wrong_width(numbers[row], widths[row], header, advice)
    cells = {place: pc.utf8_trim(pc.list_element(rows, place), '"') for place in places}
    return cells, numbers
