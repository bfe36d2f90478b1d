"""What a worker counts. Methods take whole batches, and every label has a fixed set of values."""

import collections
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike
from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
)
from prometheus_client.core import HistogramMetricFamily
from prometheus_client.registry import Collector

from kilowatch.lightcurves.points import Veto
from kilowatch.records import TOPIC_RECORDS, PreferredClass, Verdict

Feed = Literal["alerts", "notices", "heartbeat"]
InputKind = Literal["alert", "notice"]

VETOES = tuple(name.lower() for name in Veto.__members__)
PRIORITY_BOUNDS = (0.001, 0.01, 0.03, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0)
LATENCY_BOUNDS_S = (0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300, 1800, 7200, 86400)
STAGE_BOUNDS_S = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10)

disable_created_metrics()  # type: ignore[no-untyped-call]


@dataclass(frozen=True)
class Funnel:
    """read = left out + dead-lettered + vetoed + passed."""

    read: int
    left_out: dict[int, int]  # by programid
    dead_lettered: int
    vetoed: dict[str, int]  # by first cause
    passed: int
    classes: dict[str, int]  # of every verdict
    passed_classes: dict[str, int]  # of the verdicts without a veto


class _BatchHistogram(Collector):
    """The client's own histogram takes one value at a time, at over a microsecond each."""

    def __init__(self, name: str, documentation: str, bounds: Sequence[float]) -> None:
        self._name, self._documentation = name, documentation
        self._bounds = np.array(bounds, dtype=np.float64)
        self._counts_and_sum = np.zeros(len(bounds) + 1, dtype=np.int64), 0.0

    def observe(self, values: ArrayLike) -> None:
        counts, total = self._counts_and_sum
        added = np.bincount(np.searchsorted(self._bounds, values), minlength=len(counts))
        # One assignment, so that a scrape from another thread sees all of a batch or none.
        self._counts_and_sum = counts + added, total + float(np.sum(values))

    def collect(self) -> Iterator[HistogramMetricFamily]:
        counts, total = self._counts_and_sum
        edges = [*map(str, self._bounds), "+Inf"]
        buckets = list(zip(edges, np.cumsum(counts).tolist(), strict=True))
        yield HistogramMetricFamily(self._name, self._documentation, buckets, total)


@dataclass
class _FeedClock:
    heard_at: float
    oldest_pending_at: float | None = None
    last_lag_s: float = 0

    def age_s(self) -> float:
        return time.time() - self.heard_at

    def lag_s(self) -> float:
        oldest = self.oldest_pending_at
        return self.last_lag_s if oldest is None else max(time.time() - oldest, 0)


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.finished_messages = 0
        self._clocks: dict[Feed, _FeedClock] = {}

        self._read = self._counter("alerts_read", "Alerts read, readable or not.")
        self._outcomes = self._counter("alerts", "Alerts by what became of them.", "outcome cause")
        self._classes = self._counter("verdicts", "Verdicts by preferred class.", "class vetting")
        self._notices = self._counter("notices", "Notices by their event's state.", "state")
        self._dead_letters = self._counter("dead_letters", "Unreadable inputs.", "kind")
        self._published = self._counter("published", "Records acknowledged.", "topic")
        self._skipped = self._counter("skipped_offsets", "Messages expired unread.", "feed")
        self._reconnects = self._counter("notice_reconnects", "New connections to a quiet feed.")
        self._build = self._gauge("build_info", "What runs.", "version classifier ranker")
        self._age = self._gauge("last_message_age_seconds", "Or since the start.", "feed")
        self._lag_s = self._gauge("lag_seconds", "Age of the oldest message in hand.", "feed")
        self._lag = self._gauge("lag_messages", "Unread in this worker's partitions.", "feed")
        self._events = self._gauge("active_events", "Events being matched.")
        self._candidates = self._gauge("active_candidates", "Candidates of those events.")
        self._memory = self._gauge("store_memory_bytes", "Used by the store's fullest node.")
        self._memory_limit = self._gauge("store_memory_limit_bytes", "Its maxmemory; 0 if none.")
        self._stages = Histogram(
            "kilowatch_stage_seconds",
            "Time that one batch spends in a stage.",
            ["stage"],
            buckets=STAGE_BOUNDS_S,
            registry=self.registry,
        )
        self._priority = _BatchHistogram(
            "kilowatch_kn_priority", "Of the verdicts without a veto.", PRIORITY_BOUNDS
        )
        self._latency = _BatchHistogram(
            "kilowatch_latency_seconds",
            "From an alert's Kafka timestamp to its verdict's acknowledgement.",
            LATENCY_BOUNDS_S,
        )
        self.registry.register(self._priority)
        self.registry.register(self._latency)
        self._start_at_zero()

    def _counter(self, name: str, meaning: str, labels: str = "") -> Counter:
        return Counter(f"kilowatch_{name}", meaning, labels.split(), registry=self.registry)

    def _gauge(self, name: str, meaning: str, labels: str = "") -> Gauge:
        return Gauge(f"kilowatch_{name}", meaning, labels.split(), registry=self.registry)

    def _start_at_zero(self) -> None:
        """Prometheus sees no increase in a series' first value, such as the first dead letter."""
        for outcome, causes in (
            ("left_out", ("programid_1", "programid_2", "programid_3")),
            ("dead_lettered", ("",)),
            ("vetoed", VETOES),
            ("passed", ("",)),
        ):
            for cause in causes:
                self._outcomes.labels(outcome, cause)
        for name in get_args(PreferredClass):
            self._classes.labels(name, "passed")
            self._classes.labels(name, "vetoed")
        for counter, values in (
            (self._notices, ("active", "skipped", "retracted", "ignored")),
            (self._dead_letters, get_args(InputKind)),
            (self._published, TOPIC_RECORDS),
            (self._skipped, ("alerts", "notices")),
        ):
            for value in values:
                counter.labels(value)

    def set_build(self, classifier: str, ranker: str) -> None:
        self._build.labels(version("kilowatch"), classifier, ranker).set(1)

    def count_alerts(
        self, read: int, left_out: Mapping[int, int], dead_lettered: int, verdicts: list[Verdict]
    ) -> None:
        """One finished batch. `left_out` holds counts by programid."""
        self._read.inc(read)
        for programid, count in left_out.items():
            # The number comes from the packet, so ZTF's three are all that get a label.
            label = f"programid_{programid if programid in (1, 2, 3) else 0}"
            self._outcomes.labels("left_out", label).inc(count)
        self._outcomes.labels("dead_lettered", "").inc(dead_lettered)
        self._dead_letters.labels("alert").inc(dead_lettered)
        tally = collections.Counter(
            [(each.preferred_class, each.vetoes[0] if each.vetoes else "") for each in verdicts]
        )
        for (name, veto), count in tally.items():
            outcome = "vetoed" if veto else "passed"
            self._outcomes.labels(outcome, veto).inc(count)
            self._classes.labels(name, outcome).inc(count)
        self._priority.observe([each.kn_priority for each in verdicts if not each.vetoes])

    def count_notice(self, state: Literal["active", "skipped", "retracted", "ignored"]) -> None:
        self._notices.labels(state).inc()

    def count_dead_notice(self) -> None:
        self._dead_letters.labels("notice").inc()

    def count_published(self, topic: str, count: int) -> None:
        """`topic` is the name without the prefix."""
        self._published.labels(topic).inc(count)

    def count_skipped_offsets(self, feed: Feed, count: int) -> None:
        self._skipped.labels(feed).inc(count)

    def count_notice_reconnect(self) -> None:
        self._reconnects.inc()

    def stage(self, name: str) -> AbstractContextManager[Any]:
        """Times a `with` block."""
        return self._stages.labels(name).time()

    def count_stage(self, name: str, seconds: float) -> None:
        self._stages.labels(name).observe(seconds)

    def expect(self, feed: Feed) -> None:
        """Start a feed's clock. A feed that is not configured has no series, and so no alarm."""
        if feed not in self._clocks:
            clock = self._clocks[feed] = _FeedClock(heard_at=time.time())
            self._age.labels(feed).set_function(clock.age_s)
            self._lag_s.labels(feed).set_function(clock.lag_s)
            self._lag.labels(feed)

    def received(self, feed: Feed, timestamps_ms: Sequence[int]) -> None:
        """The Kafka timestamps of one poll, also of an empty one. The lag grows until finished."""
        self.expect(feed)
        clock = self._clocks[feed]
        if not timestamps_ms:
            clock.last_lag_s = 0
            return
        clock.heard_at = time.time()
        if feed != "heartbeat":
            clock.oldest_pending_at = min(_seconds(timestamps_ms), default=clock.heard_at)

    def finished(self, feed: Feed, timestamps_ms: Sequence[int]) -> None:
        """Everything that these messages gave rise to has been acknowledged."""
        self.finished_messages += len(timestamps_ms)
        clock = self._clocks[feed]
        clock.last_lag_s, clock.oldest_pending_at = clock.lag_s(), None
        if feed == "alerts":
            self._latency.observe(np.maximum(time.time() - np.array(_seconds(timestamps_ms)), 0))

    def set_lag(self, feed: Feed, messages: int) -> None:
        self._lag.labels(feed).set(messages)

    def set_active(self, events: int, candidates: int) -> None:
        self._events.set(events)
        self._candidates.set(candidates)

    def set_store_memory(self, nodes: Iterable[Mapping[str, Any]]) -> None:
        """From each node's INFO MEMORY. One full node stops a cluster, so the fullest is shown."""
        fullest = max(nodes, key=lambda node: node["used_memory"] / (node["maxmemory"] or 2**63))
        self._memory.set(fullest["used_memory"])
        self._memory_limit.set(fullest["maxmemory"])

    def published(self, topic: str) -> int:
        return _counts(self._published)[topic,]

    def funnel(self) -> Funnel:
        outcomes, classes = _counts(self._outcomes), _counts(self._classes)
        return Funnel(
            read=_counts(self._read)[()],
            left_out={
                int(cause.removeprefix("programid_")): count
                for (outcome, cause), count in outcomes.items()
                if outcome == "left_out" and count
            },
            dead_lettered=outcomes["dead_lettered", ""],
            vetoed={cause: n for (outcome, cause), n in outcomes.items() if outcome == "vetoed"},
            passed=outcomes["passed", ""],
            classes={
                name: classes[name, "passed"] + classes[name, "vetoed"]
                for name in get_args(PreferredClass)
            },
            passed_classes={name: classes[name, "passed"] for name in get_args(PreferredClass)},
        )


def _seconds(timestamps_ms: Sequence[int]) -> list[float]:
    """Kafka marks a message without a timestamp by -1."""
    return [timestamp / 1000 for timestamp in timestamps_ms if timestamp > 0]


def _counts(counter: Counter) -> dict[tuple[str, ...], int]:
    (family,) = counter.collect()
    return {tuple(sample.labels.values()): int(sample.value) for sample in family.samples}
