"""The compiled Avro record reader. It checks every read against the end of its block.

fastavro takes about 30 us for each history row, and the Arrow decoders fail a whole batch for
one bad packet. This reader takes a few microseconds a packet, and one packet at a time.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from kilowatch.alerts import program as op
from kilowatch.alerts.container import NO_SYNC, read_integer
from kilowatch.alerts.program import CANDID_COLUMN, CANDIDATE_ROW, ID_COLUMN, MAX_DEPTH, NONE
from kilowatch.arrays import Floats, Ints, Records, kernel

MAX_HISTORY_ROWS = 20_000
STEPS_PER_BYTE = 16  # ends arrays of empty items, which would loop without reading
_ROW_COLUMNS = len(op.COLUMNS)
u64 = np.uint64  # an unsigned index spares the test for one that counts from the end

# Failures, after those of a container; a result that is not negative is the number of rows filled.
NO_ROOM, OVERRUN, BAD_BRANCH, LONG_HISTORY = range(NO_SYNC - 1, NO_SYNC - 5, -1)
RECORD_CAUSES = {
    OVERRUN: "damaged: a record runs past the end of its block",
    BAD_BRANCH: "damaged: a value is of a type that its schema does not have",
    LONG_HISTORY: f"an alert has more than {MAX_HISTORY_ROWS:,} history rows",
}


@kernel
def _word(data: bytes, position: int) -> np.uint64:
    word = u64(0)
    for byte in range(8):
        word |= u64(data[u64(position + byte)]) << u64(8 * byte)
    return word


@kernel
def _clear(cells: Floats, row: int, role: int) -> None:
    for column in range(_ROW_COLUMNS):
        cells[u64(row * _ROW_COLUMNS + column)] = np.nan
    cells[u64(row * _ROW_COLUMNS)] = role
    cells[u64(row * _ROW_COLUMNS + CANDID_COLUMN)] = 0


@kernel
def read_record(
    data: bytes,
    position: int,
    stop: int,
    program: Records,
    cells: Floats,
    filled: int,
    room: int,
    items_left: Ints,
) -> tuple[int, int]:
    """Append a record's rows to `cells`: its candidate, then its history.

    Returns how many rows are filled, or a failure, and the position after the record. It looks
    up to nine bytes past `stop`, into the sync marker. `items_left` is scratch, for each depth.
    """
    if filled == room:
        return NO_ROOM, position
    for depth in range(len(items_left)):
        items_left[depth] = 0
    start, steps = position, 0
    row = alert_row = filled
    _clear(cells, row, np.int64(CANDIDATE_ROW))  # type: ignore[arg-type]
    filled += 1
    index = 0
    while position <= stop:
        step, steps = program[u64(index)], steps + 1
        operation, column, argument = step.operation, step.column, step.argument
        if step.null_byte != NONE:
            if data[u64(position)] == step.null_byte:
                differences = _word(data, position) ^ step.nulls | step.not_nullable
                nulls = int(np.int64(trailing_zeros(differences))) >> 3
                index, position = index + nulls, position + nulls
                continue
            present = 2 - step.null_byte
            if data[u64(position)] != present:
                return BAD_BRANCH if position < stop else OVERRUN, position
            if operation == op.SKIP_FLOATS:
                last = index + argument
                while index < last and position <= stop and data[u64(position)] == present:
                    index, position = index + 1, position + 5
                continue
            position += 1
        index += 1
        cell = u64(row * _ROW_COLUMNS + column)

        if operation == op.FLOAT:
            if column != NONE:
                cells[cell] = np.uint32(_word(data, position)).view(np.float32)
            position += 4
        elif operation == op.DOUBLE:
            if column != NONE:
                cells[cell] = u64(_word(data, position)).view(np.float64)
            position += 8
        elif operation == op.INTEGER:
            number, position = read_integer(data, position, stop)
            if column == CANDID_COLUMN:
                cells[cell] = np.int64(number).view(np.float64)
            elif column != NONE:
                cells[cell] = number
        elif operation == op.TEXT:
            size, position = read_integer(data, position, stop)
            if not 0 <= size <= stop - position:
                break
            if column == ID_COLUMN:
                cells[cell], cells[cell + u64(1)] = position, position + size
            elif column != NONE:
                cells[cell] = data[u64(position)] if size == 1 else 0
            position += size
        elif operation == op.END:
            return filled, position
        elif operation == op.SKIP:
            position += argument
        elif operation == op.JUMP:
            if steps > STEPS_PER_BYTE * (position - start + MAX_DEPTH):  # only a jump can lead back
                break
            index = argument
        elif operation == op.NEW_ROW:
            if filled - alert_row > MAX_HISTORY_ROWS:
                return LONG_HISTORY, position
            if filled == room:
                return NO_ROOM, position
            row = filled
            _clear(cells, row, argument)
            filled += 1
        elif operation == op.END_ROW:
            row = alert_row
        elif operation == op.UNION:
            branch, position = read_integer(data, position, stop)
            if not 0 <= branch < argument:
                return BAD_BRANCH, position
            index = program[index + branch].argument
        elif items_left[column]:
            items_left[column] -= 1
        else:
            count, position = read_integer(data, position, stop)
            if count == 0:  # the empty block that ends an array or a map
                index = argument
            else:
                if count < 0:  # a negative count is followed by the block's size
                    _, position = read_integer(data, position, stop)
                items_left[column] = abs(count) - 1
    return OVERRUN, position
