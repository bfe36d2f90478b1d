"""Generated alerts in ZTF's wire form."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import fastavro

from kilowatch.alerts.schema import ALERT_SCHEMA

_SCHEMA = fastavro.parse_schema(ALERT_SCHEMA)
_NO_MATCH = -999.0
_CLEAN = {
    "programid": 1,
    "isdiffpos": "t",
    "sigmapsf": 0.1,
    "diffmaglim": 20.5,
    "rb": 0.9,
    "drb": 0.99,
    "ssdistnr": _NO_MATCH,
    "ssmagnr": _NO_MATCH,
}
Row = Mapping[str, Any]


def alert_record(
    object_id: str, candidate: Row, history: Sequence[Row] | None = (), forced: Sequence[Row] = ()
) -> dict[str, Any]:
    """An alert under ZTF's field names; what is not given is that of a clean, public detection.

    The candidate needs candid, jd, fid, ra, dec and magpsf. A row without magpsf is a limit.
    """
    rows = [(_CLEAN if "magpsf" in row else {"programid": 1}) | dict(row) for row in history or ()]
    return {
        "objectId": object_id,
        "candidate": _CLEAN | dict(candidate),
        "prv_candidates": None if history is None else rows,
        "fp_hists": [{"programid": 1, "procstatus": "0"} | dict(row) for row in forced],
    }


def packet(*records: Row, codec: str = "null") -> bytes:
    """An Avro container of alert records; ZTF sends one record in each."""
    stream = io.BytesIO()
    fastavro.writer(stream, _SCHEMA, records, codec=codec)
    return stream.getvalue()
