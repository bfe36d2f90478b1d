"""ZTF packets to rows, one packet at a time, so that a bad one costs no other."""

from dataclasses import dataclass

import numpy as np

from kilowatch.alerts.checks import NAME, OBJECT_ID, mark_faults
from kilowatch.alerts.container import Header, read_blocks, read_header
from kilowatch.alerts.program import CANDIDATE_ROW, COLUMNS, ID_COLUMN, ROW, compile_program
from kilowatch.alerts.reader import CAUSES, NO_ROOM, read_records
from kilowatch.arrays import Ints, Records
from kilowatch.errors import BadInputError

MAX_PACKET_BYTES = 64_000_000
MAX_PACKET_ROWS = 100_000
FULL_BATCH_ROWS = 40_000
MAX_KNOWN_HEADERS = 32


@dataclass(frozen=True)
class DecodedAlerts:
    """Each alert's candidate row, followed by its history rows. See program.ROW."""

    rows: Records
    object_ids: list[bytes]
    packet_numbers: list[int]  # for each alert, as given to PacketDecoder.add


class PacketDecoder:
    def __init__(self) -> None:
        self._known: list[tuple[Header, Ints]] = []
        self._table = np.empty((FULL_BATCH_ROWS + MAX_PACKET_ROWS, len(COLUMNS)))
        self._rows = self._table.view(ROW).reshape(-1)
        self._filled = 0
        self._object_ids: list[bytes] = []
        self._packet_numbers: list[int] = []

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
        filled, object_ids, faulty = self._filled, [], False
        table = self._table[: filled + MAX_PACKET_ROWS]
        for data, start, stop, count in read_blocks(payload, header):
            first, filled = filled, read_records(data, start, stop, count, program, table, filled)
            if filled == NO_ROOM:
                raise BadInputError(f"the packet has more than {MAX_PACKET_ROWS:,} rows")
            if filled < 0:
                raise BadInputError(CAUSES[filled])
            faulty |= mark_faults(self._rows, first, filled, latest_jd)
            for row in (first,) if count == 1 else self._candidate_rows(first, filled):
                id_start, id_stop = table.item(row, ID_COLUMN), table.item(row, ID_COLUMN + 1)
                object_ids.append(data[int(id_start) : int(id_stop)] if id_stop > 0 else b"")
                if not OBJECT_ID.fullmatch(object_ids[-1]):
                    self._rows["fault"][row], faulty = NAME, True
        if not object_ids:
            raise BadInputError("cut short: the Avro container holds no record")
        self._filled = filled
        self._object_ids += object_ids
        self._packet_numbers += [packet_number] * len(object_ids)
        return faulty

    def take(self) -> DecodedAlerts:
        """All that was added. The rows are valid until the next `add`."""
        decoded = DecodedAlerts(self._rows[: self._filled], self._object_ids, self._packet_numbers)
        self._filled, self._object_ids, self._packet_numbers = 0, [], []
        return decoded

    def _candidate_rows(self, start: int, stop: int) -> list[int]:
        return (start + np.flatnonzero(self._rows["role"][start:stop] == CANDIDATE_ROW)).tolist()

    def _program_for(self, payload: bytes) -> tuple[Header, Ints]:
        # One schema version has several texts, so only the header's own bytes identify it.
        for index, known in enumerate(self._known):
            if payload.startswith(known[0].prefix):
                if index:
                    self._known.insert(0, self._known.pop(index))
                return known
        header = read_header(payload)
        self._known = [(header, compile_program(header)), *self._known[: MAX_KNOWN_HEADERS - 1]]
        return self._known[0]
