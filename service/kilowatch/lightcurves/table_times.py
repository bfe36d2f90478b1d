"""Calendar times as people write them."""

import re
from contextlib import suppress
from datetime import datetime

from kilowatch.times import jd_from_time

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
CALENDAR_DATE = rf"(?i)^\s*\d+[-/]\d+[-/]|{_MONTH}[-/ ]*\d"
_WRITTEN = re.compile(
    r"(?P<date>.+?)(?:(?P<fraction>\.\d+)|[T ,_]+(?P<clock>\d\d?:\d\d.*?))\s*(?:UTC?)?"
)
# A month in figures is unambiguous only after the year.
_DATE_FORMATS = ("%Y %m %d", "%Y %b %d", "%d %b %Y", "%b %d %Y")


def calendar_jd(text: str) -> float | None:
    """None for a date alone: it would fold a night's exposures into one."""
    if not text:
        return float("nan")
    if not (parts := _WRITTEN.fullmatch(text)):
        return None
    date = _iso_date(parts["date"], _DATE_FORMATS[:2] if parts["fraction"] else _DATE_FORMATS)
    clock = re.sub(r"^(?=\d:)", "0", parts["clock"] or "00:00")
    try:
        time = datetime.fromisoformat(f"{date}T{clock}")
    except ValueError:
        return None
    return jd_from_time(time) + float(parts["fraction"] or 0)


def _iso_date(text: str, formats: tuple[str, ...]) -> str:
    if re.fullmatch(r"\d{4}-\d\d-\d\d|\d{8}", text):
        return text
    words = re.sub(r"[-/, ]+", " ", re.sub(_MONTH, r" \1 ", text.casefold())).strip()
    for form in formats:
        with suppress(ValueError):
            return datetime.strptime(words, form).date().isoformat()
    return ""
