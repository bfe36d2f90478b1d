"""Telling news from duplicates and superseded records, in bounded memory."""

from typing import Any

from kilowatch.records import Candidate, Event, Verdict

REMEMBERED = 100_000
RETRACTED = "retracted"


class _Recent:
    """Keeps at least the last `size` keys that were set, and at most twice as many."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._young: dict[Any, Any] = {}
        self._old: dict[Any, Any] = {}

    def get(self, key: Any, default: Any) -> Any:
        return self._young[key] if key in self._young else self._old.get(key, default)

    def set(self, key: Any, value: Any) -> None:
        self._young[key] = value
        if len(self._young) >= self._size:
            self._young, self._old = {}, self._young


class NewsFilter:
    """For the records of one topic."""

    def __init__(self, *, late_verdicts: bool = False, remembered: int = REMEMBERED) -> None:
        self._late_verdicts = late_verdicts
        self._ids = _Recent(remembered)
        self._latest = _Recent(remembered)
        self._retracted = _Recent(remembered)

    def is_news(self, record: Any) -> bool:
        is_repeat = self._ids.get(record.id, False)
        self._ids.set(record.id, True)
        if isinstance(record, Candidate):
            return self._candidate_is_news(record, is_repeat)
        if isinstance(record, Event):
            return self._event_is_news(record, is_repeat)
        if isinstance(record, Verdict) and not self._late_verdicts:
            return not is_repeat and self._verdict_is_news(record)
        return not is_repeat

    def _advances(self, key: Any, order: str, is_repeat: bool) -> bool:
        latest: str = self._latest.get(key, "")
        self._latest.set(key, max(order, latest))
        return order > latest or (order == latest and not is_repeat)

    def _candidate_is_news(self, candidate: Candidate, is_repeat: bool) -> bool:
        key = candidate.event_id, candidate.object_id
        if is_retraction(candidate):
            is_first = not self._retracted.get(key, False)
            self._retracted.set(key, True)
            self._retracted.set(candidate.event_id, True)
            return is_first
        if self._retracted.get(key if candidate.status == "withdrawn" else key[0], False):
            return False
        return self._advances(key, candidate.order, is_repeat)

    def _event_is_news(self, event: Event, is_repeat: bool) -> bool:
        if self._retracted.get(event.event_id, False):
            return False
        if event.state == "retracted":
            self._retracted.set(event.event_id, True)
            return True
        return self._advances(event.event_id, event.revision, is_repeat)

    def _verdict_is_news(self, verdict: Verdict) -> bool:
        """A later verdict supersedes this one only if it knew more, and had no veto to mute it."""
        jd, n_detections = self._latest.get(verdict.object_id, (0, 0))
        if verdict.jd < jd:
            return bool(verdict.n_detections >= n_detections)
        if not verdict.vetoes:
            self._latest.set(verdict.object_id, (verdict.jd, verdict.n_detections))
        return True


def is_retraction(candidate: Candidate) -> bool:
    return candidate.status == "withdrawn" and candidate.reason == RETRACTED
