"""ZTF packets to rows, one packet at a time, so that a bad one costs no other."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kilowatch.alerts.checks import MAX_ID_LENGTH, NAME, SOUND, copy_object_id, fault_of
from kilowatch.alerts.container import (
    BLOCK_CAUSES,
    SYNC_BYTES,
    Header,
    decompressed,
    find_block,
    read_header,
)
from kilowatch.alerts.program import COLUMNS, MAX_DEPTH, ROW, compile_program
from kilowatch.alerts.reader import LONG_HISTORY, NO_ROOM, RECORD_CAUSES, read_record
from kilowatch.arrays import Floats, Records, compiled
from kilowatch.errors import BadInputError

MAX_PACKET_BYTES = 64_000_000
MAX_PACKET_ROWS = 100_000
FULL_BATCH_ROWS = 80_000
MAX_KNOWN_HEADERS = 32

LEFTOVER, NO_RECORD = LONG_HISTORY - 1, LONG_HISTORY - 2
_CAUSES = {
    **BLOCK_CAUSES,
    **RECORD_CAUSES,
    NO_ROOM: f"the packet has more than {MAX_PACKET_ROWS:,} rows",
    LEFTOVER: "damaged: a block is longer than its records",
    NO_RECORD: "cut short: the Avro container holds no record",
}


@dataclass(frozen=True)
class DecodedAlerts:
    """Each alert's candidate row, followed by its history rows. See program.ROW."""

    rows: Records
    object_ids: NDArray[np.str_]


@compiled
def _read_packet(
    payload: bytes,
    sync_start: int,
    program: Records,
    cells: Floats,
    letters: NDArray[np.uint32],
    filled: int,
    alerts: int,
    packet_number: int,
    latest_jd: float,
) -> tuple[int, int, bool]:
    """Returns how many rows and alerts are now held, and whether a new alert has a fault.

    Or a failure, with the count of missing bytes.
    """
    rows, items_left = cells.view(ROW), np.empty(MAX_DEPTH + 2, np.int64)
    room, alerts_before, faulty = filled + MAX_PACKET_ROWS, alerts, False
    position = sync_start + SYNC_BYTES
    while position < len(payload):
        count, position, stop = find_block(payload, sync_start, position)
        if count < 0:
            return count, position, True
        for _ in range(count):
            first = filled
            filled, position = read_record(
                payload, position, stop, program, cells, filled, room, items_left
            )
            if filled < 0:
                return filled, 0, True
            for index in range(first, filled):
                rows[index].fault = fault_of(rows[index], latest_jd)
            candidate = rows[first]
            candidate.packet_number = packet_number
            if not copy_object_id(payload, candidate, letters, alerts):
                candidate.fault = NAME
            faulty |= candidate.fault != SOUND
            alerts += 1
        if position < stop:
            return LEFTOVER, 0, True
        position += SYNC_BYTES
    return filled if alerts > alerts_before else NO_RECORD, alerts, faulty


class PacketDecoder:
    def __init__(self) -> None:
        self._known: list[tuple[Header, Records]] = []
        # Both cost only the pages that are written.
        self._cells = np.empty((FULL_BATCH_ROWS + MAX_PACKET_ROWS) * len(COLUMNS))
        self._letters = np.empty((FULL_BATCH_ROWS + MAX_PACKET_ROWS, MAX_ID_LENGTH), np.uint32)
        self._filled = self._alerts = 0

    @property
    def is_full(self) -> bool:
        return self._filled >= FULL_BATCH_ROWS

    def add(self, payload: bytes, packet_number: int, latest_jd: float) -> bool:
        """Decode a packet, whole or not at all. Returns whether an alert in it has a fault.

        The decoder must not be full.
        """
        if len(payload) > MAX_PACKET_BYTES:
            raise BadInputError(f"the packet is over the limit of {MAX_PACKET_BYTES:,} bytes")
        header, program = self._program_for(payload)
        filled, alerts, faulty = _read_packet(
            payload if header.codec == "null" else decompressed(payload, header),
            len(header.prefix),
            program,
            self._cells,
            self._letters,
            self._filled,
            self._alerts,
            packet_number,
            latest_jd,
        )
        if filled < 0:
            raise BadInputError(_CAUSES[filled].format(missing_bytes=alerts))
        self._filled, self._alerts = filled, alerts
        return faulty

    def take(self) -> DecodedAlerts:
        """All that was added, valid until the next `add`."""
        object_ids = self._letters[: self._alerts].view(f"U{MAX_ID_LENGTH}").reshape(-1)
        decoded = DecodedAlerts(self._cells.view(ROW)[: self._filled], object_ids)
        self._filled = self._alerts = 0
        return decoded

    def _program_for(self, payload: bytes) -> tuple[Header, Records]:
        # One schema version has several texts, so only the header's own bytes identify it.
        for index, known in enumerate(self._known):
            if payload.startswith(known[0].prefix):
                if index:  # the common ones drift to the front
                    self._known[index - 1 : index + 1] = known, self._known[index - 1]
                return known
        header = read_header(payload)
        known = header, compile_program(header)
        self._known = [known, *self._known[: MAX_KNOWN_HEADERS - 1]]
        return known
