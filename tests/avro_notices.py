"""Notices in Avro, for the tests of their reader."""

import io

import fastavro

from kilowatch.gw.notices import MANUAL, TYPES


def _record(name, **fields):
    listed = [{"name": field, "type": kind} for field, kind in fields.items()]
    return {"type": "record", "name": f"igwn.alerts.v1_0.{name}", "fields": listed}


_SHARES = {"type": "map", "values": "double"}
_EVENT = _record(
    "EventInfo",
    time="string",
    far="double",
    significant="boolean",
    classification=_SHARES,
    properties=_SHARES,
    skymap=["null", "bytes"],
)
_SCHEMA = _record(
    "Alert",
    alert_type={"type": "enum", "name": "AlertType", "symbols": [t for t in TYPES if t != MANUAL]},
    time_created="string",
    superevent_id="string",
    event=["null", _EVENT],
    external_coinc=["null", _record("ExternalCoincInfo", combined_skymap=["null", "bytes"])],
)


def as_avro(record, codec="null"):
    """As SCiMMA sends it."""
    stream = io.BytesIO()
    fastavro.writer(stream, _SCHEMA, [record], codec=codec)
    return stream.getvalue()
