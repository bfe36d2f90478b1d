"""The best of the last few nights' verdicts. The store keeps none, so this follows their topic."""

import heapq
import math
import threading
from collections.abc import Iterable
from typing import Self

from kilowatch.errors import KilowatchError
from kilowatch.records import Verdict
from kilowatch.settings import OutputSettings
from kilowatch.stream.subscriber import Subscription

WINDOW_DAYS = 3
KEPT_OBJECTS = 10_000
BACKLOG_RECORDS = 300_000
_POLL_S = 1
_QUIET_POLLS = 5
_RETRY_S = 2


class BestVerdicts:
    """Each object's latest verdict, for at least the best `kept` objects and at most twice that."""

    def __init__(self, kept: int = KEPT_OBJECTS) -> None:
        self._kept = kept
        self._latest: dict[str, Verdict] = {}
        self._lock = threading.Lock()
        self.earliest_jd, self._latest_jd = math.inf, 0.0

    def add(self, verdicts: Iterable[Verdict]) -> None:
        with self._lock:
            for verdict in verdicts:
                self.earliest_jd = min(self.earliest_jd, verdict.jd)
                self._latest_jd = max(self._latest_jd, verdict.jd)
                if verdict.jd >= self._latest.get(verdict.object_id, verdict).jd:
                    self._latest[verdict.object_id] = verdict
            if len(self._latest) > 2 * self._kept:
                best = self._ranked(self._latest_jd - WINDOW_DAYS, self._kept)
                self._latest = {verdict.object_id: verdict for verdict in best}

    def _ranked(self, since_jd: float, count: int) -> list[Verdict]:
        recent = [verdict for verdict in self._latest.values() if verdict.jd >= since_jd]
        return heapq.nlargest(count, recent, key=lambda verdict: (verdict.kn_priority, verdict.jd))

    def ranked(self, since_jd: float, count: int) -> list[Verdict]:
        with self._lock:
            return self._ranked(since_jd, count)


class PriorityFollower:
    """Fills `best` from a thread of its own, so that no page ever waits for the broker."""

    def __init__(self, output: OutputSettings, backlog: int = BACKLOG_RECORDS) -> None:
        self.best = BestVerdicts()
        self.caught_up = False
        self.trouble: str | None = None
        self._output, self._backlog = output, backlog
        self._skipped_some = False
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, name="priorities", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join(2 * _POLL_S)  # it may be waiting for a broker that is away

    def window_start_jd(self, latest_alert_jd: float) -> float:
        """WINDOW_DAYS ago, or later if the backlog that was read does not reach so far."""
        read_from_jd = min(self.best.earliest_jd, latest_alert_jd) if self._skipped_some else 0
        return max(latest_alert_jd - WINDOW_DAYS, read_from_jd)

    def _run(self) -> None:
        try:
            while not self._stop.is_set():
                try:
                    self._follow()
                except KilowatchError as error:
                    self.trouble = str(error)
                    self._stop.wait(_RETRY_S)
        finally:
            self.trouble = "the board has stopped reading it: see its log, and restart it"

    def _follow(self) -> None:
        with Subscription[Verdict](self._output, "priority") as from_now:
            ends = from_now.positions
        starts = {part: max(end - self._backlog // len(ends), 0) for part, end in ends.items()}
        self.caught_up, self._skipped_some = False, any(starts.values())
        with Subscription[Verdict](self._output, "priority", starts) as topic:
            quiet_polls = 0
            while not self._stop.is_set():
                verdicts = topic.poll(_POLL_S)
                self.best.add(verdicts)
                self.trouble = None if topic.connected else f"cannot reach {topic.topic}"
                # The end of a partition whose records have all expired is never reached.
                at_end = all(topic.positions[part] >= end for part, end in ends.items())
                quiet_polls = 0 if verdicts or self.trouble else quiet_polls + 1
                self.caught_up |= at_end or quiet_polls > _QUIET_POLLS
