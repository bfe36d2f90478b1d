"""The first binary table of a FITS file, read in chunks.

astropy parses the headers. It would hold a gzipped table whole, which can be gigabytes.
"""

import io
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from isal import igzip

from kilowatch.arrays import Records
from kilowatch.errors import BadInputError

MAX_FILE_BYTES = 512 << 20
MAX_TABLE_BYTES = 2 << 30
MAX_ROW_BYTES = 16 << 20
MAX_HEADER_BLOCKS = 100

_BLOCK_BYTES, _CARD_BYTES = 2880, 80
_CHUNK_BYTES = 4 << 20
_MAX_TRAILER_BYTES = 64 << 20
_END_CARD = b"END".ljust(_CARD_BYTES)
_FORM = re.compile(r"(\d{0,9})([ABDEIJKL])\d*")
_TYPES = {
    "A": "S1",
    "L": "S1",
    "B": "u1",
    "I": ">i2",
    "J": ">i4",
    "K": ">i8",
    "E": ">f4",
    "D": ">f8",
}
_UNSIGNED_ZEROS = {"I": 1 << 15, "J": 1 << 31, "K": 1 << 63}


def column(rows: Records, name: str) -> Records:
    """A column of a chunk, flat. FITS stores an unsigned integer with its top bit flipped."""
    values: Records = rows[name].ravel()
    if values.dtype.kind == "u" and values.itemsize > 1:
        return values ^ (1 << 8 * values.itemsize - 1)
    return values


def _open(data: bytes) -> io.BufferedIOBase:
    stream: io.BufferedIOBase = io.BytesIO(data)
    if data.startswith(b"\x1f\x8b"):
        stream = igzip.IGzipFile(fileobj=stream)
    return stream


def _read(stream: io.BufferedIOBase, size: int) -> bytes:
    try:
        return stream.read(size)
    except Exception as error:  # isal has errors of its own, besides OSError and EOFError
        raise BadInputError(f"the sky map's gzip data are damaged: {error}") from None


def _read_exactly(stream: io.BufferedIOBase, size: int) -> bytes:
    data = _read(stream, size)
    if len(data) < size:
        raise BadInputError("the sky map is cut short")
    return data


def _read_header(stream: io.BufferedIOBase, first_keyword: bytes, otherwise: str) -> dict[str, Any]:
    from astropy.io import fits

    if _read(stream, len(first_keyword)) != first_keyword:
        raise BadInputError(otherwise)
    text = first_keyword + _read_exactly(stream, _BLOCK_BYTES - len(first_keyword))
    cards: dict[str, Any] = {}
    for _ in range(MAX_HEADER_BLOCKS):
        for at in range(0, _BLOCK_BYTES, _CARD_BYTES):
            image = text[at : at + _CARD_BYTES]
            if image == _END_CARD:
                return cards
            if image[8:9] == b"=":
                card = fits.Card.fromstring(image.decode("ascii", "replace"))
                with warnings.catch_warnings(action="ignore"):
                    try:
                        cards[card.keyword] = card.value
                    except (fits.VerifyError, ValueError):
                        cards[card.keyword] = image[9:].decode("ascii", "replace").strip()
        text = _read_exactly(stream, _BLOCK_BYTES)
    raise BadInputError(f"the sky map's header is longer than {MAX_HEADER_BLOCKS} FITS blocks")


def _count(header: dict[str, Any], keyword: str, limit: int) -> int:
    value = header.get(keyword)
    if not isinstance(value, int) or not 0 < value <= limit:
        raise BadInputError(f"the sky map's {keyword} is {value!r}; it must be 1 to {limit:,}")
    return value


def _row_type(header: dict[str, Any]) -> np.dtype[Any]:
    row_bytes = _count(header, "NAXIS1", MAX_ROW_BYTES)
    columns = {}
    for number in range(1, _count(header, "TFIELDS", 999) + 1):
        name = str(header.get(f"TTYPE{number}") or f"COLUMN{number}").upper()
        form = _FORM.fullmatch(str(header.get(f"TFORM{number}")).strip())
        zero = header.get(f"TZERO{number}", 0)
        if form and zero == _UNSIGNED_ZEROS.get(form[2]):
            kind, zero = _TYPES[form[2]].replace("i", "u"), 0
        elif form:
            kind = _TYPES[form[2]]
        if not form or zero != 0 or header.get(f"TSCAL{number}", 1) != 1 or name in columns:
            raise BadInputError(f"the sky map's column {name!r} is not a plain, distinct column")
        columns[name] = np.dtype(kind), int(form[1] or 1)
    if sum(kind.itemsize * repeat for kind, repeat in columns.values()) != row_bytes:
        raise BadInputError("the sky map's columns do not add up to its NAXIS1")
    return np.dtype([(name, kind, (repeat,)) for name, (kind, repeat) in columns.items()])


@dataclass(frozen=True)
class FitsTable:
    data: bytes
    header: dict[str, Any]  # the table's keywords, over those of the primary header
    row_type: np.dtype[Any]  # every field is a vector, named in capitals
    row_count: int
    start: int  # of the rows, after decompression

    @classmethod
    def open(cls, data: bytes) -> "FitsTable":
        if len(data) > MAX_FILE_BYTES:
            raise BadInputError(f"the sky map is over the limit of {MAX_FILE_BYTES >> 20} MiB")
        stream = _open(data)
        primary = _read_header(stream, b"SIMPLE  ", "the sky map is not a FITS file")
        no_table = "the FITS file does not begin with a HEALPix table"
        header = _read_header(stream, b"XTENSION", no_table)
        if header.get("XTENSION") != "BINTABLE":
            raise BadInputError(no_table)
        row_type = _row_type(header)
        row_count = _count(header, "NAXIS2", MAX_TABLE_BYTES)
        if row_count * row_type.itemsize > MAX_TABLE_BYTES:
            raise BadInputError(
                f"the sky map unpacks to over {MAX_TABLE_BYTES >> 30} GiB, the limit"
            )
        return cls(data, primary | header, row_type, row_count, stream.tell())

    def chunks(self) -> Iterator[Records]:
        stream = _open(self.data)
        _read_exactly(stream, self.start)
        step = max(1, _CHUNK_BYTES // self.row_type.itemsize)
        for row in range(0, self.row_count, step):
            size = min(step, self.row_count - row) * self.row_type.itemsize
            yield np.frombuffer(_read_exactly(stream, size), self.row_type)
        # gzip's checksum is tested at the end of the file.
        for _ in range(_MAX_TRAILER_BYTES // _CHUNK_BYTES):
            if not _read(stream, _CHUNK_BYTES):
                break
