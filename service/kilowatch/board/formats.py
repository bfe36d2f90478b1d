"""Values as the pages show them. These return plain text, which the templates escape."""

import math
import re
from urllib.parse import quote

from kilowatch.times import utc_minute

MISSING = "\u2013"
_ZTF_NAME = re.compile(r"ZTF\d\d[a-z]{7}")
_BROKERS = {
    "ALeRCE": "https://alerce.online/object/{}",
    "Fink": "https://ztf.fink-portal.org/{}",
    "Lasair": "https://lasair-ztf.lsst.ac.uk/objects/{}/",
}


def number(value: float | None, spec: str) -> str:
    return MISSING if value is None else format(value, spec).replace("-", "\u2212")


def percent(share: float) -> str:
    """Rounding never turns some into none, or most into all."""
    if 0 < share < 0.01:
        return "<1%"
    return ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def area(area_deg2: float | None) -> str:
    return number(area_deg2, ",.0f" if (area_deg2 or 0) >= 10 else ".2g")


def utc(jd: float | None) -> str:
    return MISSING if jd is None else utc_minute(jd)


def duration(days: float) -> str:
    days = max(days, 0)
    if days < 1 / 24:
        return f"{math.floor(days * 1440)} min"
    if days < 2:
        return f"{days * 24:.1f} h"
    return f"{days:.1f} d" if days < 100 else f"{days:,.0f} d"


def _sixtieths(ticks: int, decimals: int) -> str:
    minutes, rest = divmod(ticks, 60 * 10**decimals)
    return (
        f"{minutes // 60:02d}:{minutes % 60:02d}:{rest / 10**decimals:0{3 + decimals}.{decimals}f}"
    )


def sexagesimal(ra_deg: float, dec_deg: float) -> str:
    """In ASCII, for a telescope's software. Rounding first lets 59.999 s carry."""
    ra = _sixtieths(round(ra_deg * 24_000) % 8_640_000, 2)
    dec = _sixtieths(round(abs(dec_deg) * 36_000), 1)
    return f"{ra} {'-' if dec_deg < 0 else '+'}{dec}"


def link(name: str, page: str) -> str:
    """The id goes in the query: in a path, a browser would resolve `..` however it is quoted."""
    return f"{page}?id={quote(name, safe='')}"


def broker_links(object_id: str) -> dict[str, str]:
    if not _ZTF_NAME.fullmatch(object_id):
        return {}
    return {broker: pattern.format(object_id) for broker, pattern in _BROKERS.items()}
