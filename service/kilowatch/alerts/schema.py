"""The part of a ZTF alert that Kilowatch reads."""

from typing import Any

# Name: Avro type and meaning. In ZTF's packets -999 stands for "no match".
FIELDS = {
    "jd": ("double", "Julian date of the exposure's start."),
    "fid": ("int", "1 is g, 2 is r, 3 is i."),
    "programid": ("int", "1 is public, 2 the partnership's, 3 Caltech's."),
    "diffmaglim": ("float", "5-sigma limit of the image, AB mag."),
    "candid": ("long", "Id of the detection."),
    "isdiffpos": ("string", "t or 1 for a positive difference flux."),
    "magpsf": ("float", "AB magnitude of the difference flux; null on a limit."),
    "sigmapsf": ("float", "Its 1-sigma error, mag."),
    "rb": ("float", "Real/bogus score, 0 to 1."),
    "ssdistnr": ("float", "To the nearest known solar-system object, arcsec."),
    "ssmagnr": ("float", "That object's magnitude."),
    "ra": ("double", "Degrees, J2000."),
    "dec": ("double", "Degrees, J2000."),
    "drb": ("float", "Deep-learning real/bogus score, 0 to 1; from schema 3.3 on."),
    "jdstarthist": ("double", "Julian date of the first detection at this place, noise included."),
    **{
        f"{name}{rank}": ("float", f"PS1 neighbour {rank}: {meaning}.")
        for rank in (1, 2, 3)
        for name, meaning in (
            ("sgscore", "star score, 0 to 1"),
            ("distpsnr", "distance, arcsec"),
            ("srmag", "r magnitude"),
        )
    },
    "forcediffimflux": ("float", "Forced difference flux, DN; -99999 is missing."),
    "forcediffimfluxunc": ("float", "Its 1-sigma error, DN."),
    "magzpsci": ("float", "Zero point of that flux, mag."),
    "procstatus": ("string", "0 for a clean forced flux."),
}
_NAMES = list(FIELDS)
_FORCED_ONLY = _NAMES.index("forcediffimflux")
CANDIDATE_FIELDS = _NAMES[:_FORCED_ONLY]
HISTORY_FIELDS = _NAMES[: _NAMES.index("ra")]
FORCED_FIELDS = ["jd", "fid", "programid", *_NAMES[_FORCED_ONLY:]]


def _record(name: str, field_names: list[str]) -> dict[str, Any]:
    fields = [
        {"name": field, "type": ["null", kind], "default": None, "doc": meaning}
        for field in field_names
        for kind, meaning in [FIELDS[field]]
    ]
    return {"type": "record", "name": name, "fields": fields}


def _rows(name: str, meaning: str, record: dict[str, Any]) -> dict[str, Any]:
    kind = ["null", {"type": "array", "items": record}]
    return {"name": name, "type": kind, "default": None, "doc": meaning}


ALERT_SCHEMA = {
    "type": "record",
    "name": "alert",
    "namespace": "ztf",
    "doc": "The fields of a ZTF alert that Kilowatch reads. A packet's own schema decides the "
    "encoding: it may order them otherwise, and add any others.",
    "fields": [
        {"name": "objectId", "type": "string", "doc": "ZTF's name of the object."},
        {
            "name": "candidate",
            "type": _record("candidate", CANDIDATE_FIELDS),
            "doc": "The alert's own detection.",
        },
        _rows(
            "prv_candidates",
            "Detections and upper limits of the last 30 days.",
            _record("prv_candidate", HISTORY_FIELDS),
        ),
        _rows("fp_hists", "Forced photometry, from schema 4 on.", _record("fp", FORCED_FIELDS)),
    ],
}
