"""The fields of an IGWN alert, from GCN's JSON or SCiMMA's Avro. Unknown fields are ignored."""

import codecs
import io
import json
from typing import Any

import fastavro
import msgspec

from kilowatch.alerts.container import MAGIC, read_blocks, read_header
from kilowatch.errors import BadInputError

MAX_NOTICE_BYTES = 16 << 20
MAX_JSON_VALUES = 100_000

_SCHEMA_SEARCH_BYTES = 32_768  # a notice's embedded schema takes 4 kB
_MAX_SCHEMA_DEPTH = 32


class EventInfo(msgspec.Struct):
    time: str
    far: float | None = None
    significant: bool | None = None
    classification: dict[str, float] | None = None
    properties: dict[str, float] | None = None
    skymap: bytes | None = None  # msgspec takes JSON's base64 as well as Avro's bytes


class ExternalCoincidence(msgspec.Struct):
    combined_skymap: bytes | None = None


class Alert(msgspec.Struct):
    alert_type: str
    time_created: str
    superevent_id: str
    event: EventInfo | None = None
    external_coinc: ExternalCoincidence | None = None


def is_notice(payload: bytes) -> bool:
    """True for a JSON object, or an Avro container whose schema is a notice's. It may be broken."""
    if payload.startswith(MAGIC):
        # An alert's schema names objectId early, which spares it the longer search.
        is_alert = payload.find(b'"objectId"', 0, _SCHEMA_SEARCH_BYTES) >= 0
        return not is_alert and payload.find(b'"superevent_id"', 0, _SCHEMA_SEARCH_BYTES) >= 0
    return payload[:256].removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"{")


def _depth(schema: Any, depths: dict[str, int]) -> int:
    """How deep values nest. Refuses what lets a few bytes stand for endless or bottomless data."""
    match schema:
        case list(branches):
            return 1 + max((_depth(one, depths) for one in branches if one != "null"), default=0)
        case {"type": "record", "name": name, "fields": [_, *_] as fields}:
            depths[name] = _MAX_SCHEMA_DEPTH  # which a record that holds itself will exceed
            depths[name] = 1 + max(_depth(field["type"], depths) for field in fields)
            return depths[name]
        case {"type": "array", "items": inner} | {"type": "map", "values": inner}:
            return 1 + _depth(inner, depths)
        case "null" | {"type": "null" | "record" | "error"} | {"type": "fixed", "size": 0}:
            return _MAX_SCHEMA_DEPTH
    return depths.get(schema, 0) if isinstance(schema, str) else 0


def _from_avro(payload: bytes) -> Any:
    if not is_notice(payload):
        raise BadInputError("the Avro container is not a notice: its schema has no superevent_id")
    header = read_header(payload)
    blocks = read_blocks(payload, header)
    data, count = next(blocks, (b"", 0))
    if count != 1 or next(blocks, None):
        raise BadInputError("an Avro notice must hold exactly one record")
    try:
        if _depth(header.schema, {}) < _MAX_SCHEMA_DEPTH:
            return fastavro.schemaless_reader(io.BytesIO(data), header.schema)
    except Exception as error:  # fastavro raises whatever a damaged byte leads it into
        raise BadInputError(f"the Avro notice is damaged ({type(error).__name__})") from None
    raise BadInputError("the Avro notice's schema is recursive, or has fields that hold nothing")


def _from_json(payload: bytes) -> Any:
    if payload.count(b",") > MAX_JSON_VALUES:
        raise BadInputError(f"the notice has over {MAX_JSON_VALUES:,} values, the limit")
    try:
        return json.loads(payload)  # unlike msgspec, it takes the NaN that Python's writers emit
    except (ValueError, RecursionError) as error:
        raise BadInputError(f"the notice is neither Avro nor valid JSON: {error}") from None


def decode_alert(payload: bytes) -> Alert:
    if not payload:
        raise BadInputError("the notice is empty")
    if len(payload) > MAX_NOTICE_BYTES:
        raise BadInputError(f"the notice is over the limit of {MAX_NOTICE_BYTES >> 20} MiB")
    fields = _from_avro(payload) if payload.startswith(MAGIC) else _from_json(payload)
    try:
        return msgspec.convert(fields, Alert)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise BadInputError(f"not a valid gravitational-wave notice: {error}") from None
