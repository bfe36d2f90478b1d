"""A piece of input with its origin, and the dead letter that stands for an unreadable one."""

import hashlib
from typing import Literal

from msgspec import Struct

from kilowatch.records import SCHEMA_VERSION, DeadLetter


class Packet(Struct, frozen=True, gc=False):
    payload: bytes
    origin: str  # a path, or topic:partition:offset


def dead_letter(kind: Literal["alert", "notice"], packet: Packet, reason: str) -> DeadLetter:
    sha256 = hashlib.sha256(packet.payload).hexdigest()
    origin = packet.origin.encode(errors="backslashreplace").decode()
    identity = hashlib.sha256(f"{origin} {sha256}".encode()).hexdigest()[:24]
    return DeadLetter(identity, SCHEMA_VERSION, kind, reason, origin, len(packet.payload), sha256)
