"""Avro container files: the header, and blocks that are checked for length and bounded in size."""

import io
import json
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import cramjam
import fastavro
import numpy as np
from fastavro.read import HEADER_SCHEMA

from kilowatch.errors import BadInputError

MAGIC = b"Obj\x01"
SYNC_BYTES = 16
MAX_HEADER_BYTES = 1_000_000
MAX_DECOMPRESSED_BYTES = 64_000_000


def _snappy_into(block: bytes, output: Any) -> int:
    size = cramjam.snappy.decompress_raw_into(block[:-4], output)
    if zlib.crc32(output[:size]) != int.from_bytes(block[-4:]):
        raise BadInputError("a snappy block fails its checksum")
    return int(size)


# fastavro's own codecs would expand a block without any bound.
_DECOMPRESS_INTO: dict[str, Callable[[bytes, Any], int]] = {
    "snappy": _snappy_into,
    "deflate": cramjam.deflate.decompress_into,
    "bzip2": cramjam.bzip2.decompress_into,
    "xz": cramjam.xz.decompress_into,
    "zstandard": cramjam.zstd.decompress_into,
}


@dataclass(frozen=True)
class Header:
    prefix: bytes  # all of the header but its sync marker, which differs from file to file
    codec: str
    schema: Any  # as parsed by fastavro
    named_schemas: dict[str, Any]


def read_header(payload: bytes) -> Header:
    if not payload:
        raise BadInputError("the message is empty")
    if not payload.startswith(MAGIC):
        raise BadInputError("not an Avro container: it does not start with 'Obj\\x01'")
    stream = io.BytesIO(payload[:MAX_HEADER_BYTES])
    named_schemas: dict[str, Any] = {}
    try:
        header: Any = fastavro.schemaless_reader(stream, HEADER_SCHEMA)
        codec = header["meta"].get("avro.codec", b"null").decode()
        # ZTF's schemas have defaults that Avro forbids, and a writer's defaults are never used.
        text = json.loads(header["meta"]["avro.schema"], object_hook=_without_default)
        schema = fastavro.parse_schema(text, named_schemas)
    except Exception as error:  # fastavro raises whatever a damaged byte leads it into
        raise BadInputError(
            f"the Avro header is cut short, damaged or over {MAX_HEADER_BYTES:,} bytes "
            f"({type(error).__name__})"
        ) from None
    if codec != "null" and codec not in _DECOMPRESS_INTO:
        raise BadInputError(f"unsupported Avro codec {codec[:20]!r}")
    return Header(payload[: stream.tell() - SYNC_BYTES], codec, schema, named_schemas)


def _without_default(node: dict[str, Any]) -> dict[str, Any]:
    node.pop("default", None)
    return node


def _read_size(payload: bytes, position: int) -> tuple[int, int]:
    """A zig-zag integer that may not be negative, and the position after it."""
    value = shift = 0
    for byte in payload[position : position + 9]:
        value |= (byte & 127) << shift
        shift += 7
        if byte < 128:
            if value & 1:
                break
            return value >> 1, position + shift // 7
    raise BadInputError("cut short or damaged: an Avro block has no valid length")


def read_blocks(payload: bytes, header: Header) -> Iterator[tuple[bytes, int, int, int]]:
    """Each block as (data, start, stop, record count), with its records in `data[start:stop]`."""
    position = len(header.prefix) + SYNC_BYTES
    sync = payload[len(header.prefix) : position]
    room_bytes = MAX_DECOMPRESSED_BYTES
    while position < len(payload):
        count, position = _read_size(payload, position)
        size, start = _read_size(payload, position)
        stop = start + size
        position = stop + SYNC_BYTES
        if position > len(payload):
            raise BadInputError(f"cut short: {position - len(payload):,} bytes are missing")
        if payload[stop:position] != sync:
            raise BadInputError("damaged: an Avro block does not end in the file's sync marker")
        if header.codec == "null":
            yield payload, start, stop, count
            continue
        output = np.empty(room_bytes, np.uint8)  # costs only the pages that are written
        try:
            size = _DECOMPRESS_INTO[header.codec](payload[start:stop], output)
        except (cramjam.DecompressionError, OSError):
            raise BadInputError(
                f"a {header.codec} block is damaged, or the packet expands beyond "
                f"{MAX_DECOMPRESSED_BYTES:,} bytes"
            ) from None
        room_bytes -= size
        yield output[:size].tobytes(), 0, size, count
