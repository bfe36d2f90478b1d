"""Tables, progress bars and funnels. Text from outside is never taken for markup."""

from __future__ import annotations

import io
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from kilowatch.text import printable

if TYPE_CHECKING:
    from rich.console import Console
    from rich.table import Table

    from kilowatch.records import Record

_UNLIMITED_WIDTH = 10_000


class Column(NamedTuple):
    heading: str
    value: Callable[[Any], object]
    number_format: str = ""  # empty for text
    spare: int = 0  # a narrow terminal loses the highest first; 0 always stays

    def cell(self, record: Any) -> str:
        value = self.value(record)
        return "" if value is None else printable(format(value, self.number_format))


def field(name: str) -> Callable[[Any], object]:
    return lambda record: getattr(record, name)


def _probability(name: str) -> Callable[[Any], object]:
    return lambda verdict: getattr(verdict.probabilities, name, None)


def _position(verdict: Any) -> str | None:
    return None if verdict.ra is None else f"{verdict.ra:9.5f} {verdict.dec:+9.5f}"


VERDICT_COLUMNS = (
    Column("Object", field("object_id")),
    Column("Priority", field("kn_priority"), ".3f"),
    Column("Class", field("preferred_class")),
    Column("P(KN)", _probability("KN"), ".2f", 1),
    Column("P(SN)", _probability("SN"), ".2f", 4),
    Column("JD", field("jd"), ".3f"),
    Column("Mag", lambda verdict: f"{verdict.band} {verdict.magpsf:.2f}"),
    Column("Det.", field("n_detections"), "d", 2),
    Column("Fade/d", field("fade_rate_mag_per_day"), "+.2f"),
    Column("+/-", field("fade_rate_err_mag_per_day"), ".2f", 3),
    Column("g-r", field("color_g_r_mag"), "+.2f", 3),
    Column("RA, Dec", _position, "", 6),
    Column("Vetoes", lambda verdict: " ".join(verdict.vetoes)),
    Column("Flags", lambda verdict: " ".join(verdict.flags), "", 5),
)


def _tolerate_any_name() -> None:
    """A letter that the output's encoding lacks becomes a question mark."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")


def console(*, stderr: bool = False) -> Console:
    from rich.console import Console

    _tolerate_any_name()
    # In a pipe or a file, no column is dropped or folded.
    width = None if (sys.stderr if stderr else sys.stdout).isatty() else _UNLIMITED_WIDTH
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def record_table(
    records: Sequence[Any], columns: Sequence[Column], width: int, caption: str = ""
) -> Table:
    """A row per record. Columns that are empty, or that a narrow terminal can spare, go."""
    from rich import box
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=0)
    table.caption, table.caption_justify = Text(caption, "dim"), "left"
    shown = {column: [column.cell(record) for record in records] for column in columns}
    widths = {
        column: 1 + max(map(len, [column.heading, *cells]))
        for column, cells in shown.items()
        if any(cells) or not records
    }
    for column in sorted(widths, key=lambda column: -column.spare):
        if column.spare and sum(widths.values()) > width + 1:
            del widths[column]
    for column in widths:
        is_number = bool(column.number_format)
        justify: Any = "right" if is_number else "left"
        table.add_column(column.heading, justify=justify, no_wrap=is_number, overflow="fold")
    for row in zip(*(shown[column] for column in widths), strict=True):
        table.add_row(*map(Text, row))
    return table


def print_plain_lines(records: Iterable[Any], columns: Sequence[Column]) -> None:
    """For a pipe or a file, which cannot show a table that changes."""
    _tolerate_any_name()
    for record in records:
        cells = ((column.heading, column.cell(record)) for column in columns)
        print("  ".join(f"{heading} {cell}" for heading, cell in cells if cell))
    sys.stdout.flush()


def print_json_lines(records: Iterable[Record]) -> None:
    import msgspec

    sys.stdout.buffer.write(msgspec.json.Encoder().encode_lines(records))
    sys.stdout.buffer.flush()


@contextmanager
def progress_bar(description: str, total: int, *, shown: bool) -> Iterator[Callable[[int], None]]:
    """Yields a function that advances the bar, which is on standard error if that is a terminal."""
    from rich.progress import Progress

    with Progress(
        console=console(stderr=True),
        transient=True,
        redirect_stdout=False,
        disable=not (shown and sys.stderr.isatty()),
    ) as progress:
        task = progress.add_task(description, total=total)
        yield lambda steps: progress.advance(task, steps)


def print_funnel(counts: Mapping[str, int]) -> None:
    width = len(f"{max(counts.values()):,}")
    for label, count in counts.items():
        print(f"{count:>{width},}  {printable(label)}", file=sys.stderr)
