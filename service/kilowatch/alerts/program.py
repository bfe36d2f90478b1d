"""A packet's Avro schema, turned into a flat list of steps for the compiled reader."""

from typing import Any

import numpy as np

from kilowatch.alerts.container import Header
from kilowatch.alerts.schema import CANDIDATE_FIELDS, FIELDS, FORCED_FIELDS, HISTORY_FIELDS
from kilowatch.arrays import Records
from kilowatch.errors import BadInputError

# One row per candidate or history entry, NaN where a value is null or absent. A one-letter
# string is held as its character code, any other as 0. `id_start` and `id_stop` locate objectId.
ROW = np.dtype(
    [
        (name, "i8" if name == "candid" else "f8")
        for name in ("role", "packet_number", "id_start", "id_stop", "fault", *FIELDS)
    ]
)
COLUMNS = {name: index for index, name in enumerate(ROW.names or ())}
CANDID_COLUMN = COLUMNS["candid"]
ID_COLUMN = COLUMNS["id_start"]
CANDIDATE_ROW, HISTORY_ROW, FORCED_ROW = range(3)

FLOAT, INTEGER, DOUBLE, TEXT = range(4)
SKIP, SKIP_FLOATS, UNION, JUMP, BLOCK, NEW_ROW, END_ROW, END = range(4, 12)
NONE = -1
MAX_STEPS = 20_000
MAX_DEPTH = 40

# One step for each field. Most fields are null or are floats that we do not read, so a step also
# says how to pass over a run of either.
STEP = np.dtype(
    [
        ("operation", "i4"),
        ("null_byte", "i4"),  # the union branch that marks a null, or NONE
        ("column", "i4"),  # or NONE
        ("argument", "i4"),  # of SKIP_FLOATS: how many like steps are in a row from this one
        ("nulls", "u8"),  # the next eight bytes, were this field and those after it all null
        ("not_nullable", "u8"),  # bits set from the first of those fields that cannot be
    ]
)
_WORD_MASK = 2**64 - 1

_SCALARS = {
    "float": FLOAT,
    "double": DOUBLE,
    "int": INTEGER,
    "long": INTEGER,
    "enum": INTEGER,
    "string": TEXT,
    "bytes": TEXT,
}
_ACCEPTED = {"string": (TEXT,), "long": (INTEGER,)}
_NUMERIC = (FLOAT, DOUBLE, INTEGER)


def _column(path: tuple[str, ...], operation: int) -> int:
    """Where the value at this path of field names goes."""
    match path:
        case ("objectId",) if operation == TEXT:
            return ID_COLUMN
        case ("candidate", name) if name in CANDIDATE_FIELDS:
            pass
        case ("prv_candidates" | "fp_hists", "[]", name) if name in HISTORY_FIELDS + FORCED_FIELDS:
            pass
        case _:
            return NONE
    if operation not in _ACCEPTED.get(FIELDS[name][0], _NUMERIC):
        raise BadInputError(f"the schema's {path[0]}.{name} is not of type {FIELDS[name][0]}")
    return COLUMNS[name]


class _Compiler:
    def __init__(self, named_schemas: dict[str, Any]) -> None:
        self.steps: list[list[int]] = []
        self._named = named_schemas
        self._nodes = 0

    def _add(self, operation: int, column: int = NONE, argument: int = 0) -> list[int]:
        self.steps.append([operation, NONE, column, argument])
        return self.steps[-1]

    def emit(self, schema: Any, path: tuple[str, ...], depth: int) -> None:
        self._nodes += 1
        if depth > MAX_DEPTH or self._nodes > MAX_STEPS:
            raise BadInputError("the Avro schema is recursive, or too large for an alert")
        if isinstance(schema, list):
            self._union(schema, path, depth + 1)
            return
        if isinstance(schema, str):
            schema = self._named.get(schema, {"type": schema})
        kind = schema["type"]
        if kind in _SCALARS:
            self._add(_SCALARS[kind], _column(path, _SCALARS[kind]))
        elif kind in ("boolean", "fixed"):
            size = 1 if kind == "boolean" else schema["size"]
            if not isinstance(size, int) or not 0 <= size < 2**31:
                raise BadInputError("the Avro schema has a fixed type of no valid size")
            if size:
                self._add(SKIP, argument=size)
        elif kind in ("array", "map"):
            self._repeated(schema, path, depth + 1)
        elif kind == "record":
            self._record(schema["fields"], path, depth + 1)
        elif kind != "null":
            raise BadInputError(f"unsupported Avro type {str(kind)[:20]!r}")

    def _record(self, fields: list[Any], path: tuple[str, ...], depth: int) -> None:
        is_history = path in (("prv_candidates", "[]"), ("fp_hists", "[]"))
        if is_history:
            # Some archives put forced photometry under prv_candidates. Such a row is no limit.
            has_magnitude = any(field["name"] == "magpsf" for field in fields)
            self._add(NEW_ROW, argument=HISTORY_ROW if has_magnitude else FORCED_ROW)
        for field in fields:
            self.emit(field["type"], (*path, field["name"]), depth)
        if is_history:
            self._add(END_ROW)

    def _repeated(self, schema: Any, path: tuple[str, ...], depth: int) -> None:
        start = len(self.steps)
        block = self._add(BLOCK, column=depth)  # which counter of items it uses
        if schema["type"] == "map":
            self._add(TEXT)
        self.emit(schema["values" if schema["type"] == "map" else "items"], (*path, "[]"), depth)
        self._add(JUMP, argument=start)
        block[3] = len(self.steps)

    def _union(self, branches: list[Any], path: tuple[str, ...], depth: int) -> None:
        if len(branches) == 2 and "null" in branches:
            # Nearly every field is a nullable scalar, and gets by with a single step.
            null_index = branches.index("null")
            other = branches[1 - null_index]
            if isinstance(other, str) and other in _SCALARS:
                self.emit(other, path, depth)
                step = self.steps[-1]
                step[1] = 2 * null_index
                if step[0] == FLOAT and step[2] == NONE:
                    step[0] = SKIP_FLOATS
                return
        self._add(UNION, argument=len(branches))
        entries = [self._add(JUMP) for _ in branches]
        exits = []
        for entry, branch in zip(entries, branches, strict=True):
            entry[3] = len(self.steps)
            self.emit(branch, path, depth)
            exits.append(self._add(JUMP))
        for jump in exits:
            jump[3] = len(self.steps)


def _with_runs(steps: list[list[int]]) -> Records:
    program = [(END, NONE, NONE, 0, 0, _WORD_MASK)]
    for operation, null_byte, column, argument in reversed(steps):
        *following, floats, nulls, not_nullable = program[-1]
        floats = floats + 1 if following == [operation, null_byte, column] else 1
        if null_byte == NONE:
            runs = 0, _WORD_MASK
        else:
            runs = (nulls << 8 | null_byte) & _WORD_MASK, (not_nullable << 8) & _WORD_MASK
        count = floats if operation == SKIP_FLOATS else argument
        program.append((operation, null_byte, column, count, *runs))
    return np.array(program[::-1], STEP)


def compile_program(header: Header) -> Records:
    compiler = _Compiler(header.named_schemas)
    try:
        compiler.emit(header.schema, (), 0)
    except (KeyError, TypeError):
        raise BadInputError("the Avro schema is malformed") from None
    columns = {column for operation, _, column, _ in compiler.steps if operation <= TEXT}
    if not {ID_COLUMN, COLUMNS["jd"], COLUMNS["magpsf"]} <= columns:
        raise BadInputError("not a ZTF alert: its schema lacks objectId or a candidate")
    return _with_runs(compiler.steps)
