"""What `kilowatch classify` shows to a person, gathered in bounded memory."""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Mapping
from itertools import pairwise
from typing import TYPE_CHECKING

from kilowatch.cli import terminal
from kilowatch.stream.table_verdicts import BEFORE_MERGER

if TYPE_CHECKING:
    from kilowatch.records import Verdict

MAX_LISTED_VERDICTS = 200


class Summary:
    def __init__(self, top: int) -> None:
        self._top = top
        self._first: list[Verdict] = []
        self._best: list[Verdict] = []  # the last verdicts of finished objects
        self._latest: list[Verdict] = []  # of the object that the next batch may continue
        self._finished_objects = 0
        self._classes: Counter[str] = Counter()
        self._vetoes: Counter[str] = Counter()
        self.before_merger = 0

    def add(self, verdicts: list[Verdict]) -> None:
        """Verdicts come by object, and then by time."""
        self._first += verdicts[: MAX_LISTED_VERDICTS - len(self._first)]
        pairs = pairwise(self._latest + verdicts)
        finished = [this for this, following in pairs if this.object_id != following.object_id]
        self._finished_objects += len(finished)
        self._best, self._latest = self._ranked(finished), verdicts[-1:]
        self._classes.update([verdict.preferred_class for verdict in verdicts])
        self._vetoes.update([veto for verdict in verdicts for veto in verdict.vetoes])
        self.before_merger += sum(BEFORE_MERGER in verdict.flags for verdict in verdicts)

    def _ranked(self, more: list[Verdict]) -> list[Verdict]:
        return heapq.nlargest(self._top, self._best + more, key=lambda last: last.kn_priority)

    def print_table(self) -> None:
        verdicts, caption = self._first, ""
        if self._classes.total() > len(self._first):
            verdicts = self._ranked(self._latest)
            caption = (
                f"The latest verdicts of {len(verdicts):,} of {self._finished_objects + 1:,} "
                "objects, by priority. --json prints all."
            )
        if verdicts:
            out = terminal.console()
            out.print(terminal.record_table(verdicts, terminal.VERDICT_COLUMNS, out.width, caption))

    def print_funnel(self, rows_read: int, left_out: Mapping[str, int]) -> None:
        objects = self._finished_objects + len(self._latest)
        early = {"  before the merger, so not ranked": self.before_merger}
        terminal.print_funnel(
            {"rows read": rows_read}
            | {f"left out, {cause}": rows for cause, rows in left_out.items()}
            | {"upper limits": rows_read - sum(left_out.values()) - self._classes.total()}
            | {f"detections of {objects:,} object(s)": self._classes.total()}
            | (early if self.before_merger else {})
            | {f"  vetoed: {veto}": count for veto, count in self._vetoes.most_common()}
            | {f"  classified {name}": count for name, count in self._classes.most_common()}
        )
