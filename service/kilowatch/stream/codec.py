"""Records on the wire: JSON, or an Avro container of one record, as ZTF and SCiMMA send theirs."""

import io
import json
from collections.abc import Sequence
from functools import cache
from typing import Any, Literal, TypeVar

import fastavro
import msgspec

from kilowatch.alerts.container import MAGIC
from kilowatch.errors import BadInputError
from kilowatch.records import Record
from kilowatch.schemas import avro_schema

RecordType = TypeVar("RecordType", bound=Record)
WireFormat = Literal["json", "avro"]
encode_json = msgspec.json.Encoder().encode


class _AvroEncoder:
    """Writes the header once: each record is then one block behind a copy of it."""

    def __init__(self, record_type: type[Record]) -> None:
        without_docs = json.loads(
            json.dumps(avro_schema(record_type)),
            object_hook=lambda node: {key: node[key] for key in node if key != "doc"},
        )
        self._schema = fastavro.parse_schema(without_docs)
        stream = io.BytesIO()
        fastavro.writer(stream, without_docs, [])
        self._header = stream.getvalue()

    def __call__(self, record: Record) -> bytes:
        body, block = io.BytesIO(), io.BytesIO()
        fastavro.schemaless_writer(body, self._schema, msgspec.to_builtins(record))
        fastavro.schemaless_writer(block, "long", 1)
        fastavro.schemaless_writer(block, "bytes", body.getvalue())
        return self._header + block.getvalue() + self._header[-16:]


_avro_encoder = cache(_AvroEncoder)


def encode_records(records: Sequence[Record], wire_format: WireFormat) -> list[bytes]:
    if wire_format == "json":
        return list(map(encode_json, records))
    return [_avro_encoder(type(record))(record) for record in records]


def decode_record(payload: bytes, record_type: type[RecordType]) -> RecordType:
    """Reads either format."""
    try:
        if payload.startswith(MAGIC):
            plain: Any = next(fastavro.reader(io.BytesIO(payload)))
            return msgspec.convert(plain, record_type)
        return msgspec.json.decode(payload, type=record_type)
    except Exception as error:  # fastavro raises whatever a damaged byte leads it into
        raise BadInputError(f"not a {record_type.__name__} record: {error}") from None
