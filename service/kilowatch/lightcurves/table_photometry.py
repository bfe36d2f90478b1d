"""What a sheet's rows measure: their bands, and their detections and limits."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kilowatch.arrays import Bools, Floats, Ints, Records
from kilowatch.lightcurves.points import ALERT, BAND_NAMES, LIMIT, MAX_MAG, NEGATIVE, blank_points
from kilowatch.lightcurves.table_cells import Sheet
from kilowatch.lightcurves.table_columns import PLUS_MINUS
from kilowatch.lightcurves.table_layouts import REMARK

OTHER_BAND = 0
MIN_DETECTION_SNR = 3  # under this, SkyPortal gives a magnitude for what is only noise
_PLACEHOLDER_MAG = 90  # 99, -99 and -999 stand for no value
_SMALL_ERROR_MAG = 0.3
_LIMIT_MARK = r"^\s*(>=?|≥)\s*"
_LIMIT_WORDS = r"upper[-_ ]?lim(it)?|non?[-_ ]?det(ection|ected)?|(not |un)detected"
_SAYS_LIMIT = rf"(?i)^\W*([\d.]+[- ]?(sigma|\x{{3c3}}) )?({_LIMIT_WORDS}|limit|u\.?l)\W*$|^\s*>\s*$"
_MENTIONS_LIMIT = rf"(?i)\b({_LIMIT_WORDS})\b|^\s*<\s*$"

_SYSTEM = r"(ztf|sdss|sloan|ps1?|panstarrs1?|lsst|des|decam|hsc|p48|sedm)"
_BAND = re.compile(rf"(?:{_SYSTEM}|z)?(?P<letter>[gri])(?:{_SYSTEM}|p|p1|prime|band)?")
_YES_NO = dict.fromkeys(("t", "true", "1", "+1", "y", "yes"), 1.0) | dict.fromkeys(
    ("f", "false", "0", "n", "no"), 0.0
)
_SIGNS = _YES_NO | {"-1": 0.0, "+": 1.0, "positive": 1.0, "pos": 1.0, "negative": 0.0, "neg": 0.0}


def _word(text: str) -> str:
    """A data frame with gaps writes 1 as 1.0."""
    return re.sub(r"[.,]0*$", "", text.casefold())


def _band(text: str) -> float | None:
    word = _word(text)
    if not re.search("[a-z]", word):
        return float(word) if word in ("1", "2", "3") else None
    found = _BAND.fullmatch(re.sub(r"[\W_]", "", word))
    return BAND_NAMES.index(found["letter"]) if found else OTHER_BAND


def read_bands(sheet: Sheet) -> Ints:
    bands = sheet.translate("band", _band, "is not a band: write 1, 2 or 3, or g, r or i")
    _refuse_ambiguous_capitals(sheet)
    return bands.astype(np.int64)


def _refuse_ambiguous_capitals(sheet: Sheet) -> None:
    """G is also Gaia's band, and R and I are Cousins'. Only Sloan's set has G with R or I."""
    words, places = sheet.words("band")
    words = [re.sub(r"(?i)[-_ ]?band$", "", word) for word in words]
    typed_in_capitals = (
        "G" in words
        and {"R", "I"}.intersection(words)
        and not {"B", "V", "BP", "RP"}.intersection(words)
        and not any(word.islower() for word in words)
    )
    suspects = {"G", "R", "I", "RP"} if "BP" in words else {"G", "R", "I"}
    for place, word in enumerate(words):
        if word in suspects and not typed_in_capitals:
            sloan, other = word[0].lower(), "gaia" if word in ("G", "RP") else "bessell"
            sheet.refuse(
                "band",
                places == place,
                f"may not be Sloan's {sloan}: write {sloan} if it is, in AB magnitudes, "
                f"or {other}{word} to leave it out",
            )


def _yes_or_no(sheet: Sheet, name: str, meanings: dict[str, float] = _YES_NO) -> Floats:
    """1, 0, or NaN where blank."""
    return sheet.translate(
        name, lambda text: meanings.get(_word(text)) if text else np.nan, "is neither t nor f"
    )


def _has_word(sheet: Sheet, name: str, *wanted: str) -> Bools:
    return sheet.translate(name, lambda text: _word(text) in wanted, "").astype(bool)


def _without_placeholders(values: Floats) -> Floats:
    return np.where(np.abs(values) < _PLACEHOLDER_MAG, values, np.nan)


def _settle_limit_column(sheet: Sheet) -> Sheet:
    """A column `limit` holds either depths, or whether each row is a limit."""
    if "limit" not in sheet:
        return sheet
    if all(not word or _word(word) in _YES_NO for word in sheet.words("limit")[0]):
        return sheet if "is_limit" in sheet else sheet.renamed("limit", "is_limit")
    return sheet if "limit_mag" in sheet else sheet.renamed("limit", "limit_mag")


def _remarks(sheet: Sheet) -> list[str]:
    return [name for name in sheet.columns if name.startswith(REMARK)]


def _require_ab(sheet: Sheet) -> None:
    def is_other(text: str) -> bool:
        return not re.fullmatch(rf"(ab|mag(nitude)?s?|{_SYSTEM}|[\W_])*", text.casefold())

    why = "is not AB: convert the row"
    for name in ("mag_system", "mag_unit"):
        sheet.refuse(name, sheet.translate(name, is_other, "").astype(bool), why)
    for name in _remarks(sheet):
        says_ab = sheet.matches(name, r"\bAB") | _has_word(sheet, "mag_system", "ab")
        sheet.refuse(name, sheet.matches(name, r"(?i)\bvega(mag)?\b") & ~says_ab, why)


def _candids(sheet: Sheet) -> Ints:
    """They only rank the rows of one exposure, so one spoilt by a spreadsheet counts as 0."""
    cells = sheet.text("candid")
    whole = pc.match_substring_regex(cells, r"^[1-8]?\d{1,18}$")
    return np.asarray(pc.if_else(whole, cells, "0").cast(pa.int64()))


def read_points(sheet: Sheet, bands: Ints) -> Records:
    """A point for each row. One with neither a magnitude nor a depth is a limit of NaN."""
    sheet = _settle_limit_column(sheet)
    jd = sheet.julian_dates("time")
    sheet.refuse("time", np.isnan(jd), "is no time")
    _require_ab(sheet)
    sheet.refuse(
        "mag",
        sheet.matches("mag", r"^\s*[<≤]\s*\d"),
        "says brighter than. For an upper limit, write > before the magnitude",
    )
    mag = _without_placeholders(sheet.numbers("mag", _LIMIT_MARK))
    mag_err = sheet.numbers("mag_err", rf"^{PLUS_MINUS}\s*")
    limit_mag = sheet.numbers("limit_mag", _LIMIT_MARK)
    limit_mag = np.where((limit_mag > 0) & (limit_mag < MAX_MAG), limit_mag, np.nan)

    written_as_limit = (
        sheet.matches("mag", _LIMIT_MARK)
        | (mag_err >= _PLACEHOLDER_MAG)
        | ((mag == limit_mag) & ~(mag_err > 0))
        | (_yes_or_no(sheet, "is_limit") == 1)
        | (_yes_or_no(sheet, "is_detection") == 0)
        | _has_word(sheet, "status", "upperlim", "limit")
    )
    for name in _remarks(sheet):
        written_as_limit |= sheet.matches(name, _SAYS_LIMIT)
    # An snr of 0 or -1 beside a small error is a placeholder.
    is_noise = (np.abs(sheet.numbers("snr")) < MIN_DETECTION_SNR) & ~(mag_err < _SMALL_ERROR_MAG)
    detected = ~np.isnan(mag) & ~written_as_limit & ~is_noise
    for name in _remarks(sheet):
        sheet.refuse(
            name,
            detected & sheet.matches(name, _MENTIONS_LIMIT),
            "may mark a limit. If so, write > before the magnitude; if not, remove the remark",
        )
    sheet.refuse(
        "mag",
        (detected | written_as_limit & np.isnan(limit_mag)) & ((mag <= 0) | (mag >= MAX_MAG)),
        "is not an apparent magnitude: leave the cell empty for a limit",
    )
    sheet.refuse(
        "mag_err",
        detected & ~(mag_err > 0),
        "is no error for a detection. If the row is a limit, write > before its magnitude",
    )
    sheet.refuse(
        "mag",
        np.isnan(mag) & (mag_err > 0) & ~written_as_limit & ~is_noise & np.isnan(limit_mag),
        "is no magnitude, yet the row has an error and no limit",
    )
    negative = (_yes_or_no(sheet, "sign", _SIGNS) == 0) | _has_word(sheet, "status", "negative")

    points = blank_points(len(sheet))
    points["jd"], points["band"] = jd, bands
    points["kind"] = np.where(detected, ALERT, LIMIT)
    points["mag"] = np.where(detected, mag, np.nan)
    points["mag_err"] = np.where(detected, mag_err, np.nan)
    points["limit_mag"] = np.where(written_as_limit & np.isnan(limit_mag), mag, limit_mag)
    points["vetoes"] = np.where(detected & negative, NEGATIVE, 0)
    if "candid" in sheet:
        points["candid"] = np.where(detected, _candids(sheet), 0)
    return points
