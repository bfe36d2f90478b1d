"""Avro schemas of our records. `python -m kilowatch.schemas FOLDER` writes them as files."""

import inspect
import json
import sys
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from kilowatch.alerts.schema import ALERT_SCHEMA
from kilowatch.records import Candidate, DeadLetter, Event, Record, Templates, Verdict

_PRIMITIVES = {NoneType: "null", bool: "boolean", int: "long", float: "double", str: "string"}


def _avro_type(hint: Any) -> Any:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        return sorted(map(_avro_type, arguments), key=lambda kind: kind != "null")
    if origin is Literal:
        return "string"
    if origin is list:
        return {"type": "array", "items": _avro_type(arguments[0])}
    if origin is dict or hint is Templates:  # Avro's field names cannot hold a hyphen
        return {"type": "map", "values": "double"}
    return _PRIMITIVES.get(hint) or avro_schema(hint)


def avro_schema(record_type: type[Record]) -> dict[str, Any]:
    hints = get_type_hints(record_type, include_extras=True)
    fields = [
        {"name": name, "type": _avro_type(hint), "doc": meaning}
        for name in record_type.__struct_fields__
        for hint, meaning in [get_args(hints[name])]
    ]
    return {
        "type": "record",
        "name": record_type.__name__,
        "namespace": "kilowatch",
        "doc": " ".join(str(inspect.getdoc(record_type)).split()),
        "fields": fields,
    }


def schema_files() -> dict[str, str]:
    schemas = {
        "verdict.avsc": avro_schema(Verdict),
        "candidate.avsc": avro_schema(Candidate),
        "event.avsc": avro_schema(Event),
        "dead_letter.avsc": avro_schema(DeadLetter),
        "ztf_alert.avsc": ALERT_SCHEMA,
    }
    return {name: json.dumps(schema, indent=2) + "\n" for name, schema in schemas.items()}


if __name__ == "__main__":
    for file_name, text in schema_files().items():
        Path(sys.argv[1], file_name).write_text(text)
