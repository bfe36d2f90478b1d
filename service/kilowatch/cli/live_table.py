"""The ranked table of `listen` and `demo`, and the filters on it."""

from __future__ import annotations

import heapq
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from kilowatch.cli.terminal import VERDICT_COLUMNS, Column, field, record_table
from kilowatch.times import utc_minute

if TYPE_CHECKING:
    from rich.console import Console, ConsoleOptions, RenderResult

MAX_ROWS_KEPT = 10_000
_LINES_AROUND_ROWS = 5


def _likeliest_source(event: Any) -> str | None:
    name = max(event.classification, key=event.classification.get, default=None)
    return name and f"{name} {event.classification[name]:.0%}"


def _status(candidate: Any) -> str | None:
    return f"withdrawn: {candidate.reason}" if candidate.status == "withdrawn" else None


_BY_HEADING = {column.heading: column for column in VERDICT_COLUMNS}
CANDIDATE_COLUMNS = (
    Column("Event", field("event_id")),
    _BY_HEADING["Object"],
    Column("GW prio.", field("gw_priority"), ".3g"),
    Column("KN prio.", field("kn_priority"), ".3f"),
    _BY_HEADING["Class"]._replace(spare=7),
    Column("Level", field("credible_level"), ".0%"),
    Column("Days", field("days_since_merger"), ".2f", 1),
    _BY_HEADING["Mag"],
    Column("Abs.", field("absolute_mag"), ".1f", 2),
    *(_BY_HEADING[heading] for heading in ("Fade/d", "+/-", "g-r", "RA, Dec")),
    Column("Status", _status),
)
EVENT_COLUMNS = (
    Column("Event", field("event_id")),
    Column("State", field("state")),
    Column("Notice", field("alert_type")),
    Column("Merger", lambda event: event.merger_jd and utc_minute(event.merger_jd)),
    Column("Created", field("time_created"), "", 1),
    Column("Source", _likeliest_source),
    Column("90% deg2", field("area90_deg2"), ",.0f"),
    Column("Mpc", field("distance_mpc"), ",.0f"),
    Column("Reason", field("reason")),
)
DEAD_LETTER_COLUMNS = (
    Column("Kind", field("kind")),
    Column("Origin", field("origin")),
    Column("Bytes", field("size_bytes"), ",d"),
    Column("Reason", field("reason")),
)


def _is_withdrawal(record: Any) -> bool:
    return getattr(record, "status", None) == "withdrawn"


@dataclass(frozen=True)
class Filters:
    """An empty collection admits all."""

    min_kn_priority: float = 0
    min_gw_priority: float = 0
    classes: Collection[str] = ()
    event_ids: Collection[str] = ()

    def admit(self, record: Any) -> bool:
        if self.event_ids and record.event_id not in self.event_ids:
            return False
        # The reader may have seen the candidate when it ranked higher, even in an earlier run.
        return _is_withdrawal(record) or (
            getattr(record, "kn_priority", 1) >= self.min_kn_priority
            and getattr(record, "gw_priority", 1) >= self.min_gw_priority
            and (not self.classes or record.preferred_class in self.classes)
        )


class RankedTable:
    """The latest record of each object, candidate or event of a topic, the most urgent on top.

    Feed it what a Subscription returns, and give it to rich to print or to show live.
    """

    def __init__(self, topic: str, filters: Filters | None = None, top: int = 20) -> None:
        self.caption = ""
        self.records_read = 0
        self._topic, self._filters, self._top = topic, filters or Filters(), top
        self._rows: dict[Any, Any] = {}
        self.columns = {
            "gw": CANDIDATE_COLUMNS,
            "events": EVENT_COLUMNS,
            "dead-letter": DEAD_LETTER_COLUMNS,
        }.get(topic, VERDICT_COLUMNS)

    def _key(self, record: Any) -> Any:
        if self._topic == "dead-letter":
            return record.id
        return getattr(record, "event_id", None), getattr(record, "object_id", None)

    def add(self, records: Iterable[Any]) -> None:
        for record in records:
            self.records_read += 1
            key = self._key(record)
            shown = self._rows.get(key)
            if shown and self.columns is VERDICT_COLUMNS and record.jd < shown.jd:
                continue
            self._rows.pop(key, None)
            if self._filters.admit(record) and (shown or not _is_withdrawal(record)):
                self._rows[key] = record
        if len(self._rows) > MAX_ROWS_KEPT:
            kept = reversed(self.ranked(MAX_ROWS_KEPT // 2))
            self._rows = {self._key(record): record for record in kept}

    def ranked(self, count: int) -> list[Any]:
        """Among equals, the last to arrive comes first."""
        return heapq.nlargest(count, reversed(self._rows.values()), key=_urgency)

    def _visible(self, count: int) -> list[Any]:
        """However many candidates are active, the latest withdrawals keep a few rows."""
        withdrawn = [row for row in reversed(self._rows.values()) if _is_withdrawal(row)]
        active = [row for row in self.ranked(count) if not _is_withdrawal(row)]
        withdrawn = withdrawn[: max(count - len(active), count // 4)]
        return active[: count - len(withdrawn)] + withdrawn

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        room = max(console.height - _LINES_AROUND_ROWS, 1) if console.is_terminal else self._top
        rows = self._visible(min(self._top, room))
        yield record_table(rows, self.columns, options.max_width, self.caption)


def _urgency(record: Any) -> float:
    if _is_withdrawal(record):
        return -1
    urgency: float = getattr(record, "gw_priority", getattr(record, "kn_priority", 0))
    return urgency
