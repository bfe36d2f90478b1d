"""The names under which brokers, marshals and people write each column of a photometry table."""

import re
import unicodedata
from collections.abc import Sequence

from kilowatch.errors import BadInputError

# Names are in lower case without punctuation. Of the names of one column, an earlier group
# wins over a later one; two names of one group in the same table are ambiguous.
_NAME_GROUPS = {
    "object_id": (
        "objectid",
        "objid oid",
        "ztfid ztfname",
        "object objectname objname target targetid targetname transient sourceid sourcename",
        "name",
        "snid",
        "iauname tnsname",
        "candidatename candname transientname transientid atname designation internalname",
        "candidate cand counterpart",
    ),
    "time": (
        "jd",
        "mjd",
        "obsjd jdobs juliandate timejd",
        "obsmjd mjdobs modifiedjuliandate timemjd",
        "datetime datetimeutc datetimeut dateobs obsdate timestamp isot",
        "utdate dateut utcdate dateutc",
        "utc ut uttime timeut utctime timeutc obstime timeobs",
        "time",
        "date",
    ),
    "band": ("fid", "filter filt filtername filtercode", "band passband bandpass", "filterid"),
    "mag": ("magpsf", "mag magnitude abmag magab psfmag unforcedmag magflux"),
    "mag_err": (
        "sigmapsf",
        "magerr magerror emag dmag magunc sigmamag magnitudeerr magnitudeerror magpsferr "
        "magnitudeuncertainty maguncertainty errmag psfmagerr abmagerr unforcedmagerror",
        "err error sigma uncertainty",
    ),
    "limit_mag": (
        "diffmaglim",
        "limitingmag limitingmagnitude limmag maglim maglimit limitmag mag5sig depth limmagflux",
    ),
    "limit": ("limit upperlimit upperlim ul",),  # a depth, or yes and no
    "is_limit": ("islimit isupperlimit isupperlim islim isul nondetection nondet",),
    "is_detection": ("detected isdetection detection",),
    "status": ("unforcedmagstatus", "tag"),
    "sign": ("isdiffpos",),
    "snr": ("snr",),
    "mag_system": ("magsys magsystem", "photsys photsystem photometricsystem", "zpsys", "system"),
    "mag_unit": ("magunit magunits", "unit units"),
    "source": ("source",),  # the object, or where the row was published
    "mag_of_one_band": tuple(
        name.format(band) for name in ("{}", "{}mag", "mag{}", "ztf{}") for band in "gri"
    ),
    "id": ("id",),  # of the object, or of the row
    "candid": ("candid",),
    "programid": ("programid",),
    "ra": ("ra", "radeg raj2000 rightascension", "meanra"),
    "dec": ("dec", "decdeg decj2000 dej2000 decl declination", "meandec"),
    "redshift": ("redshift", "z"),
    "merger_time": ("mergerjd", "mergermjd", "mergertime"),
    "distance_mpc": ("distancempc distmpc",),
    "distance_err_mpc": ("distanceerrmpc distanceerrormpc disterrmpc",),
    "instrument": ("instrumentname instrument", "telescope", "telinst"),
    "origin": ("origin",),
}
_MEANINGS = {
    name: (column, rank)
    for column, groups in _NAME_GROUPS.items()
    for rank, group in enumerate(groups)
    for name in group.split()
}
# Fink writes i:jd and d:tag; a flattened packet has candidate.jd.
_PREFIX = re.compile(r"^([a-z]:|candidate[._])")
_PUNCTUATION = re.compile(r"[^\w\0]|_")  # NUL stays, or UTF-16 would pass for a header
_UNIT = re.compile(r"[(\[]\s*(d|days?|utc?|mags?|ab|ab ?mag|deg|degrees?|j2000|mpc)\s*[)\]]$")
PLUS_MINUS = r"(?:±|\+/?-|\\pm)"
_REMARK = re.compile("type|kind|status|flag|note|comment|remark")
_MAX_TYPED_COLUMNS = 30


def plain_name(heading: str) -> str:
    """A heading without its case, punctuation, prefix and (unless it is in the name) unit."""
    text = _PREFIX.sub("", unicodedata.normalize("NFKC", heading).casefold().strip(' \t#"'))
    text = re.split(PLUS_MINUS, text)[0].strip() or ("err" if text else "")
    whole = _PUNCTUATION.sub("", text)
    return whole if whole in _MEANINGS else _PUNCTUATION.sub("", _UNIT.sub("", text))


def known_columns(headings: Sequence[str]) -> set[str]:
    return {_MEANINGS[name][0] for name in map(plain_name, headings) if name in _MEANINGS}


def time_places(headings: Sequence[str]) -> list[int]:
    """Every column that may hold the time, or its date or its time of day."""
    return [place for place, name in enumerate(headings) if known_columns([name]) == {"time"}]


def remark_places(headings: Sequence[str]) -> list[int]:
    """Columns whose words may bear on a magnitude. In a long export, only the likely ones."""
    is_typed = len(headings) <= _MAX_TYPED_COLUMNS
    return [
        place
        for place, name in enumerate(map(plain_name, headings))
        if name not in _MEANINGS and (is_typed or _REMARK.search(name))
    ]


def find_columns(headings: Sequence[str]) -> dict[str, int]:
    """The place among the headings of each column that has a meaning."""
    ranked: dict[str, list[tuple[int, int]]] = {}
    for place, name in enumerate(map(plain_name, headings)):
        if name in _MEANINGS:
            column, rank = _MEANINGS[name]
            ranked.setdefault(column, []).append((rank, place))
    if ranked.pop("mag_of_one_band", None) and "band" not in ranked:
        raise BadInputError(
            "the table has a column for each band. Give each measurement a row of its own, "
            "under the columns mjd, filter, mag and magerr"
        )
    places = {}
    for column, found in ranked.items():
        (rank, place), *others = sorted(found)
        if others and others[0][0] == rank:
            raise BadInputError(
                f"columns {headings[place]!r} and {headings[others[0][1]]!r} mean the same: "
                "remove or rename one"
            )
        places[column] = place
    # The errors may stand in the magnitudes' cells, which are not read yet.
    require_photometry({*places, "mag_err"} if "mag" in places else set(places), headings)
    return places


def require_photometry(found: set[str], headings: Sequence[str]) -> None:
    needed = {"time": "jd (or mjd)", "band": "fid (or filter)"}
    if "mag" in found or "mag_err" in found or not found & {"limit_mag", "limit"}:
        needed |= {"mag": "magpsf (or mag)", "mag_err": "sigmapsf (or magerr)"}
    if found & {"ra", "dec"}:
        needed |= {"ra": "ra", "dec": "dec"}
    if missing := [names for column, names in needed.items() if column not in found]:
        shown = ", ".join(map(repr, headings[:30]))
        raise BadInputError(f"no column {' and no column '.join(missing)} among {shown}")
