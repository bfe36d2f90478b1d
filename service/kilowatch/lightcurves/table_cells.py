"""A table's columns, and their cells as numbers, times, angles and words."""

import re
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kilowatch.arrays import Bools, Floats, Ints
from kilowatch.errors import BadInputError
from kilowatch.lightcurves.table_columns import plain_name
from kilowatch.lightcurves.table_times import CALENDAR_DATE, calendar_jd
from kilowatch.times import MJD_ZERO_JD, jd_from_unix

FIRST_JD, LAST_JD = 2415020.5, 2488069.5  # the years 1900 and 2100
_FIRST_UNLABELLED_MJD = 50_000  # a spreadsheet's own day numbers lie below

_BLANK = r"(?i)^(|[-\x{2013}\x{2014}]+|\.{3}|nan|nat|null|none|<?n/?a>?|#n/a|\\n|undefined)$"
_PADDING = " \t\r\n\0\xa0\u200b\u202f\ufeff"
_NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf(inity)?)$"
# An exponent that leaves no digit for the fraction of the day, as in 2.46E+06 or 6.0905E+04.
_ROUNDED_TO_DAYS = r"(?i)^\s*\d([.,]\d{0,6})?e\+?0*6|^\s*\d([.,]\d{0,4})?e\+?0*4"
_SEXAGESIMAL = re.compile(r"([-+]?)(\d+)[:hd° ] *([0-5]?\d)[:m' ] *([0-5]?\d(?:\.\d*)?)[s\"]?")


@dataclass(frozen=True)
class Sheet:
    """Arrow columns under the names of `table_columns`. An absent one is blank, in no memory."""

    columns: Mapping[str, Any]
    headings: Mapping[str, str]  # as they were written
    row_numbers: Ints  # as an editor or a spreadsheet shows them

    def __len__(self) -> int:
        return len(self.row_numbers)

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    def keep(self, rows: Bools) -> "Sheet":
        if rows.all():
            return self
        columns = {name: cells.filter(rows) for name, cells in self.columns.items()}
        return Sheet(columns, self.headings, self.row_numbers[rows])

    def without_blank_rows(self) -> "Sheet":
        words, places = self.words("band")
        blank = np.array([not word for word in words], bool)[places]
        suspects = self.keep(blank)
        blank[blank] = np.logical_and.reduce(
            [
                np.asarray(pc.equal(suspects.text(name), ""))
                for name in ("time", "mag", "limit_mag")
                if name in self
            ]
        )
        return self.keep(~blank)

    def renamed(self, old: str, new: str) -> "Sheet":
        return replace(
            self,
            columns={**self.columns, new: self.columns[old]},
            headings={**self.headings, new: self.headings[old]},
        )

    def refuse(self, name: str, rows: Bools, why: str) -> None:
        """Raise if any of the rows is marked, naming the first."""
        if not rows.any():
            return
        first, others = int(rows.argmax()), int(rows.sum()) - 1
        cell = self.columns[name][first].as_py()
        shown = "an empty cell" if cell in (None, "") else repr(str(cell)[:60])
        raise BadInputError(
            f"row {self.row_numbers[first]}, column {self.headings[name]!r}: {shown} {why}"
            + (f" ({others:,} more like it)" if others else "")
        )

    def text(self, name: str) -> Any:
        """The cells as Arrow strings, empty where blank."""
        cells = pc.utf8_trim(self.columns[name].cast(pa.string()), _PADDING)
        return pc.if_else(pc.match_substring_regex(cells, _BLANK), "", cells).fill_null("")

    def words(self, name: str) -> tuple[list[str], Ints]:
        """The column's distinct texts, sorted, and each row's place among them."""
        if name not in self:
            return [""], np.broadcast_to(np.int64(0), len(self))
        cells = self.columns[name]
        as_written = pc.unique(cells)
        texts = replace(self, columns={name: as_written}).text(name)
        distinct = pc.unique(texts).sort()
        places = np.asarray(pc.index_in(texts, distinct), np.int64)
        return distinct.to_pylist(), places[np.asarray(pc.index_in(cells, as_written))]

    def translate(self, name: str, meaning: Callable[[str], float | None], why: str) -> Floats:
        """A number for each cell, worked out once for each distinct text. None refuses it."""
        words, places = self.words(name)
        meanings = [meaning(_plain_text(word)) for word in words]
        self.refuse(name, np.array([found is None for found in meanings], bool)[places], why)
        return np.array(meanings, np.float64)[places]

    def matches(self, name: str, pattern: str) -> Bools:
        if name not in self or self.columns[name].type != pa.string():
            return np.zeros(len(self), bool)
        found = pc.match_substring_regex(self.columns[name], pattern).fill_null(False)
        return np.asarray(found)

    def numbers(self, name: str, prefix: str = "") -> Floats:
        """NaN where blank. A number may follow the pattern `prefix`."""
        if name not in self:
            return np.broadcast_to(np.nan, len(self))
        try:
            return _floats(self.columns[name])
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            cells = pc.replace_substring(pc.utf8_normalize(self.text(name), "NFKC"), "\u2212", "-")
        if prefix:
            cells = pc.replace_substring_regex(cells, prefix, "")
        group, point = (r"[. ']", ",") if self._has_decimal_commas else ("[, ']", r"\.")
        grouped = pc.match_substring_regex(cells, rf"^-?[1-9]\d?\d?({group}\d{{3}})+{point}\d*$")
        cells = pc.if_else(grouped, pc.replace_substring_regex(cells, group, ""), cells)
        if self._has_decimal_commas:
            cells = pc.replace_substring(cells, ",", ".")
        cells = pc.if_else(pc.equal(cells, ""), None, cells)
        readable = pc.match_substring_regex(cells, _NUMBER).fill_null(True)
        self.refuse(name, ~np.asarray(readable), "is not a number")
        return _floats(cells)

    @cached_property
    def _has_decimal_commas(self) -> bool:
        """A magnitude is under 1,000, so a comma in one is a decimal mark."""
        return any(self.matches(name, r"\d,\d").any() for name in ("mag", "mag_err", "limit_mag"))

    def julian_dates(self, name: str) -> Floats:
        """From JD or MJD, as the heading says (or else the size), or from a UTC time."""
        if name not in self:
            return self.numbers(name)
        cells, heading = self.columns[name], plain_name(self.headings[name])
        if pa.types.is_timestamp(cells.type):
            microseconds = cells.cast(pa.timestamp("us"), safe=False).cast(pa.int64())
            dates = jd_from_unix(0) + _floats(microseconds) / 86400e6
        elif pa.types.is_date(cells.type) or self.matches(name, rf"{CALENDAR_DATE}|\d:\d").any():
            dates = self.translate(name, calendar_jd, "is not a time such as 2019-04-25T08:18:05")
        else:
            dates = self.numbers(name)
            self.refuse(
                name,
                self.matches(name, _ROUNDED_TO_DAYS),
                "has lost its time of day: have the spreadsheet show five decimals, and save again",
            )
            if "mjd" in heading or "modified" in heading:
                dates = dates + MJD_ZERO_JD
            elif "jd" not in heading and "julian" not in heading:
                self.refuse(name, dates < _FIRST_UNLABELLED_MJD, "may not be a JD or an MJD")
                dates = np.where(dates < MJD_ZERO_JD, dates + MJD_ZERO_JD, dates)
            elif pa.types.is_float32(cells.type):
                self.refuse(name, dates > 0, "has 32 bits, which round a JD to 6 hours")
        self.refuse(
            name,
            (dates < FIRST_JD) | (dates > LAST_JD),
            "is out of range: a column jd holds dates near 2459000, a column mjd near 59000",
        )
        return dates

    def degrees(self, name: str, degrees_per_sexagesimal_unit: float) -> Floats:
        if not self.matches(name, r"\d[:hd ] *\d+[:m' ] *\d").any():
            return self.numbers(name)

        def angle(text: str) -> float | None:
            if not (parts := _SEXAGESIMAL.fullmatch(text.replace(",", "."))):
                return None if text else np.nan
            whole, minutes, seconds = map(float, parts.groups()[1:])
            unit = 1 if "d" in text or "°" in text else degrees_per_sexagesimal_unit
            return (whole + minutes / 60 + seconds / 3600) * (-unit if parts[1] == "-" else unit)

        return self.translate(name, angle, "is not sexagesimal, as other rows are")


def _floats(cells: Any) -> Floats:
    return np.asarray(cells.cast(pa.float64(), safe=False).fill_null(np.nan))


def _plain_text(word: str) -> str:
    return unicodedata.normalize("NFKC", word).replace("\u2212", "-")
