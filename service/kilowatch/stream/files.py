"""Packets from files, folders and ZTF's nightly archives."""

import os
import tarfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, NamedTuple

from isal import igzip, isal_zlib

from kilowatch.alerts.decoder import MAX_PACKET_BYTES
from kilowatch.errors import BadInputError, KilowatchError
from kilowatch.gw.fits_table import MAX_FILE_BYTES
from kilowatch.stream.packets import Packet

ARCHIVE_SUFFIXES = (".tar.gz", ".tgz", ".tar")
PACKET_SUFFIXES = (".avro", ".json")
USUAL_PACKET_BYTES = 100_000
MEMBER_MARK = "//"  # in an origin, between an archive's path and its member's name


class Unreadable(NamedTuple):
    origin: str
    reason: str


def _wanted(path: str, suffixes: tuple[str, ...]) -> bool:
    """Hidden files are not data: macOS puts a `._` file beside each one that it copies."""
    return path.lower().endswith(suffixes) and not path.rpartition("/")[2].startswith(".")


def list_files(path: Path) -> list[str]:
    """A file itself, or a folder's packets, notices and archives at any depth, by name."""
    path = path.absolute()  # an origin must hold wherever `redrive` is run
    if not path.is_dir():
        return [str(path)]

    def fail(error: OSError) -> None:
        raise KilowatchError(f"cannot read {error.filename}: {error.strerror}")

    found = (
        f"{folder}/{name}" for folder, _, names in os.walk(path, onerror=fail) for name in names
    )
    return sorted(name for name in found if _wanted(name, PACKET_SUFFIXES + ARCHIVE_SUFFIXES))


def _read_archive(path: str, file: IO[bytes], advance: Callable[[int], None]) -> Iterator[Packet]:
    stream = file if path.lower().endswith(".tar") else igzip.open(file)
    position = 0
    with tarfile.open(fileobj=stream, mode="r:") as archive:
        while member := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]  # it would keep them all
            if member.isfile() and _wanted(member.name, PACKET_SUFFIXES):
                payload = stream.read(min(member.size, MAX_PACKET_BYTES + 1))
                yield Packet(payload, f"{path}{MEMBER_MARK}{member.name}")
            advance(-position + (position := file.tell()))
    # tarfile takes a damaged header for the archive's end, which only zeros may follow.
    while rest := stream.read(2**20):
        if rest.count(0) != len(rest):
            raise tarfile.ReadError("a member's header is damaged")


def _read_packet(path: str) -> bytes:
    """Python's file objects would cost a tenth of an alert's whole way."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        payload = os.read(descriptor, USUAL_PACKET_BYTES)
        while len(payload) <= MAX_PACKET_BYTES and (more := os.read(descriptor, len(payload))):
            payload += more
        return payload
    finally:
        os.close(descriptor)


def read_files(
    paths: Iterable[str], advance: Callable[[int], None] = lambda _: None
) -> Iterator[Packet | Unreadable]:
    """Of an oversized packet, just enough to refuse it. `advance` is told of the bytes read."""
    for path in paths:
        try:
            if path.lower().endswith(ARCHIVE_SUFFIXES):
                with Path(path).open("rb") as file:
                    yield from _read_archive(path, file, advance)
            else:
                yield Packet(payload := _read_packet(path), path)
                advance(len(payload))
        except (OSError, EOFError, tarfile.TarError, isal_zlib.error) as error:
            yield Unreadable(path, f"cannot read the file to its end: {error}")


def read_whole(path: Path) -> bytes:
    """A notice or a sky map."""
    try:
        with path.open("rb") as file:
            if path.stat().st_size > MAX_FILE_BYTES:
                raise BadInputError(f"{path} is over the limit of {MAX_FILE_BYTES:,} bytes")
            return file.read()
    except OSError as error:
        raise KilowatchError(f"cannot read {path}: {error.strerror}") from None
