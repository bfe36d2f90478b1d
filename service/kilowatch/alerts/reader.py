"""The compiled Avro record reader. It checks every read against the end of its block.

fastavro takes about 30 us for each history row, and the Arrow decoders fail a whole batch for
one bad packet. This reader takes a few microseconds a packet, and one packet at a time.
"""

import numpy as np

from kilowatch.alerts import program as op
from kilowatch.alerts.program import CANDID_COLUMN, CANDIDATE_ROW, ID_COLUMN, MAX_DEPTH, NONE
from kilowatch.arrays import Floats, Ints, compiled

MAX_HISTORY_ROWS = 20_000
STEPS_PER_BYTE = 16  # ends arrays of empty items, which would loop without reading

# Failures; a result that is not negative is the number of rows now filled.
NO_ROOM, OVERRUN, BAD_BRANCH, LEFTOVER, LONG_HISTORY = range(-1, -6, -1)
CAUSES = {
    OVERRUN: "damaged: a record runs past the end of its block",
    BAD_BRANCH: "damaged: a value is of a type that its schema does not have",
    LEFTOVER: "damaged: a block is longer than its records",
    LONG_HISTORY: f"an alert has more than {MAX_HISTORY_ROWS:,} history rows",
}


@compiled
def _integer(data: bytes, position: int, stop: int) -> tuple[int, int]:
    """A zig-zag integer and the position after it, which is past `stop` on failure."""
    value = np.uint64(0)
    for shift in range(0, 70, 7):
        if position >= stop:
            break
        byte = data[position]
        position += 1
        value |= np.uint64(byte & 127) << np.uint64(shift)
        if byte < 128:
            return int(np.int64(value >> np.uint64(1)) ^ -np.int64(value & np.uint64(1))), position
    return 0, stop + 1


@compiled
def _clear(rows: Floats, row: int, role: int) -> None:
    for column in range(rows.shape[1]):
        rows[row, column] = np.nan
    rows[row, 0] = role
    rows[row, CANDID_COLUMN] = 0


@compiled
def read_records(
    data: bytes, position: int, stop: int, count: int, program: Ints, rows: Floats, filled: int
) -> int:
    """Append each record of a block to `rows`: its candidate, then its history."""
    items_left = np.zeros(MAX_DEPTH + 2, np.int64)
    steps_left = STEPS_PER_BYTE * (stop - position) + len(program)
    for _ in range(count):
        if filled == len(rows):
            return NO_ROOM
        row = alert_row = filled
        _clear(rows, row, np.int64(CANDIDATE_ROW))  # type: ignore[arg-type]
        filled += 1
        step = 0
        while step < len(program):
            operation, null_byte, column = program[step, 0], program[step, 1], program[step, 2]
            argument = program[step, 3]
            step += 1
            steps_left -= 1
            if null_byte != NONE:
                if position >= stop:
                    return OVERRUN
                branch = data[position]
                position += 1
                if branch == null_byte:
                    continue
                if branch != 2 - null_byte:
                    return BAD_BRANCH

            if operation == op.SKIP_FLOATS:
                steps_left -= argument
                for _ in range(argument):
                    if position >= stop:
                        return OVERRUN
                    branch = data[position]
                    if branch | 2 != 2:
                        return BAD_BRANCH
                    position += 1 if branch == column else 5
            elif operation == op.FLOAT or operation == op.DOUBLE:
                size = 4 if operation == op.FLOAT else 8
                if column != NONE and position + size <= stop:
                    bits = 0
                    for byte in range(size):
                        bits |= data[position + byte] << (8 * byte)
                    if size == 4:
                        rows[row, column] = np.uint32(bits).view(np.float32)
                    else:
                        rows[row, column] = np.int64(bits).view(np.float64)
                position += size
            elif operation == op.SKIP:
                position += argument
            elif operation == op.JUMP:
                step = argument
            elif operation == op.NEW_ROW:
                if filled - alert_row > MAX_HISTORY_ROWS:
                    return LONG_HISTORY
                if filled == len(rows):
                    return NO_ROOM
                row = filled
                _clear(rows, row, argument)
                filled += 1
            elif operation == op.END_ROW:
                row = alert_row
            elif operation == op.BLOCK and items_left[column]:
                items_left[column] -= 1
            else:
                number, position = _integer(data, position, stop)
                if operation == op.INTEGER:
                    if column == CANDID_COLUMN:
                        rows[row, column] = np.int64(number).view(np.float64)
                    elif column != NONE:
                        rows[row, column] = number
                elif operation == op.TEXT:
                    if not 0 <= number <= stop - position:
                        return OVERRUN
                    if column == ID_COLUMN:
                        rows[row, column], rows[row, column + 1] = position, position + number
                    elif column != NONE:
                        rows[row, column] = data[position] if number == 1 else 0
                    position += number
                elif operation == op.UNION:
                    if not 0 <= number < argument:
                        return BAD_BRANCH
                    step = program[step + number, 3]
                elif number == 0:  # the empty block that ends an array or a map
                    step = argument
                else:
                    if number < 0:  # a negative count is followed by the block's size
                        _, position = _integer(data, position, stop)
                    items_left[column] = abs(number) - 1
            if position > stop or steps_left < 0:
                return OVERRUN
    return filled if position == stop else LEFTOVER
