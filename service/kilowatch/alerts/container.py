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

from kilowatch.arrays import kernel
from kilowatch.errors import BadInputError

MAGIC = b"Obj\x01"
SYNC_BYTES = 16
MAX_HEADER_BYTES = 1_000_000
MAX_DECOMPRESSED_BYTES = 64_000_000

NO_LENGTH, CUT_SHORT, NO_SYNC = range(-1, -4, -1)
BLOCK_CAUSES = {
    NO_LENGTH: "cut short or damaged: an Avro block has no valid length",
    CUT_SHORT: "cut short: {missing_bytes:,} bytes are missing",
    NO_SYNC: "damaged: an Avro block does not end in the file's sync marker",
}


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


@kernel
def read_integer(data: bytes, position: int, stop: int) -> tuple[int, int]:
    """A zig-zag integer and the position after it, which is past `stop` on failure."""
    value = np.uint64(0)
    for shift in range(0, 70, 7):
        if position >= stop:
            break
        byte = data[np.uint64(position)]
        position += 1
        value |= np.uint64(byte & 127) << np.uint64(shift)
        if byte < 128:
            return int(np.int64(value >> np.uint64(1)) ^ -np.int64(value & np.uint64(1))), position
    return 0, stop + 1


@kernel
def find_block(payload: bytes, sync_start: int, position: int) -> tuple[int, int, int]:
    """The count of records in the block at `position`, and their start and stop.

    A negative count is a failure. With CUT_SHORT, the start is the number of missing bytes.
    """
    count, position = read_integer(payload, position, len(payload))
    size, start = read_integer(payload, position, len(payload))
    if count < 0 or size < 0 or start > len(payload):
        return NO_LENGTH, 0, 0
    if size > len(payload) - start - SYNC_BYTES:
        return CUT_SHORT, size - (len(payload) - start - SYNC_BYTES), 0
    for byte in range(SYNC_BYTES):
        if payload[start + size + byte] != payload[sync_start + byte]:
            return NO_SYNC, 0, 0
    return count, start, start + size


def read_blocks(payload: bytes, header: Header) -> Iterator[tuple[bytes, int]]:
    """Each block's records, decompressed, and their count."""
    position = len(header.prefix) + SYNC_BYTES
    room_bytes = MAX_DECOMPRESSED_BYTES
    while position < len(payload):
        count, start, stop = find_block(payload, len(header.prefix), position)
        if count < 0:
            raise BadInputError(BLOCK_CAUSES[count].format(missing_bytes=start))
        position = stop + SYNC_BYTES
        if header.codec == "null":
            yield payload[start:stop], count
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
        yield output[:size].tobytes(), count


def decompressed(payload: bytes, header: Header) -> bytes:
    """The same container with plain blocks. Its header still names the codec."""
    stream, first_block = io.BytesIO(), len(header.prefix) + SYNC_BYTES
    stream.write(payload[:first_block])
    for records, count in read_blocks(payload, header):
        fastavro.schemaless_writer(stream, "long", count)
        fastavro.schemaless_writer(stream, "bytes", records)
        stream.write(payload[len(header.prefix) : first_block])
    return stream.getvalue()
