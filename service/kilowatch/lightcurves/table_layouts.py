"""Columns to a sheet, however the table spreads names, times and errors over them."""

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from kilowatch.arrays import Ints
from kilowatch.errors import BadInputError
from kilowatch.lightcurves.table_cells import Sheet
from kilowatch.lightcurves.table_columns import (
    PLUS_MINUS,
    find_columns,
    remark_places,
    require_photometry,
    time_places,
)
from kilowatch.lightcurves.table_times import CALENDAR_DATE

REMARK = "remark "  # starts the sheet's name for a column that is known only by its words
_TELLING_WORD = r"(?i)vega|lim|det|^\W*u\.?l\b|^\s*[<>]"
_TRANSIENT_NAME = (
    r"^\s*((ZTF|ATLAS|GOTO|PS1?-?|Gaia|ASASSN-|DLT|DG|LSQ|i?PTF|WNTR)\d\d[A-Za-z]+"
    r"|(AT|SN) ?\d{4}[A-Za-z]+|20\d\d[a-z]{2,4}|[A-Z]{2,8}( OT)? ?J\d{4,6}[.\d]*[-+][.\d]+)\s*$"
)
_CLOCK = r"^\s*\d\d?:\d\d"
_MAG_WITH_ERROR = rf"^[\s$]*([\d.,]+)[\s$]*(?:{PLUS_MINUS}[\s$]*([\d.,]+)|\((\d?[.,]\d+)\))[\s$]*$"


def wanted_places(headings: Sequence[str]) -> list[int]:
    """Exports have a hundred columns. Only the search for the objects' names needs them all."""
    places = find_columns(headings)
    if "object_id" not in places:
        return list(range(len(headings)))
    return sorted({0, *places.values(), *time_places(headings), *remark_places(headings)})


def make_sheet(headings: Sequence[str], cells: Mapping[int, Any], row_numbers: Ints) -> Sheet:
    places = find_columns(headings)
    for place in places.values():
        if pa.types.is_nested(cells[place].type):
            raise BadInputError(f"column {headings[place]!r} is nested: give each point a row")
    if "object_id" not in places:
        for place, column in cells.items():
            is_text = column.type == pa.string()
            if is_text and pc.all(pc.match_substring_regex(column, _TRANSIENT_NAME)).as_py():
                places.setdefault("object_id", place)
    for place in remark_places(headings):
        if _any_match(cells[place], _TELLING_WORD):
            places[f"{REMARK}{place}"] = place
    columns = {name: cells[place] for name, place in places.items()}
    titles = {name: headings[place].strip() for name, place in places.items()}
    if halves := _date_and_clock(places["time"], time_places(headings), cells):
        texts = (pc.utf8_trim_whitespace(cells[place].cast(pa.string())) for place in halves)
        columns["time"] = pc.binary_join_element_wise(*texts, " ", null_handling="replace")
        titles["time"] = " and ".join(headings[place].strip() for place in halves)
    if "mag" in columns and _any_match(columns["mag"], _MAG_WITH_ERROR):
        columns["mag"], columns["mag_err"] = _split_errors(columns["mag"], columns.get("mag_err"))
        titles.setdefault("mag_err", titles["mag"])
    require_photometry(set(columns), headings)
    return Sheet(columns, titles, row_numbers)


def _any_match(cells: Any, pattern: str) -> bool:
    if pa.types.is_temporal(cells.type):
        cells = cells.cast(pa.string())
    is_text = cells.type == pa.string()
    return is_text and bool(pc.any(pc.match_substring_regex(cells, pattern)).as_py())


def _date_and_clock(chosen: int, places: list[int], cells: Mapping[int, Any]) -> list[int]:
    """The two columns that make up the time, if the chosen one is only half of it."""
    clocks = [place for place in places if len(places) > 1 and _any_match(cells[place], _CLOCK)]
    dates = [place for place in places if clocks and _any_match(cells[place], CALENDAR_DATE)]
    if chosen in dates and _any_match(cells[chosen], r"\d[:.]\d"):
        return []
    return dates + clocks if len(dates) == len(clocks) == 1 and chosen in dates + clocks else []


def _split_errors(mags: Any, errors: Any) -> tuple[Any, Any]:
    """A row with an error in both columns is left whole, and so refused."""
    errors = pa.nulls(len(mags), pa.string()) if errors is None else errors.cast(pa.string())
    joined = pc.match_substring_regex(mags, _MAG_WITH_ERROR).fill_null(False)
    split = pc.and_not(joined, pc.match_substring_regex(errors, r"\d").fill_null(False))
    return (
        pc.if_else(split, pc.replace_substring_regex(mags, _MAG_WITH_ERROR, r"\1"), mags),
        pc.if_else(split, pc.replace_substring_regex(mags, _MAG_WITH_ERROR, r"\2\3"), errors),
    )
