"""The worker's two loops: poll, process until it succeeds, commit."""

import threading
import time
import uuid
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from datetime import UTC, date, datetime
from itertools import chain
from typing import Literal

import structlog
from confluent_kafka import Message

from kilowatch.errors import UnavailableError
from kilowatch.gw.skymap import import_map_libraries
from kilowatch.settings import Settings
from kilowatch.stream.connect import Store
from kilowatch.stream.feed import Feed
from kilowatch.stream.health import OK, Health
from kilowatch.stream.intake import Batch
from kilowatch.stream.kafka import Properties
from kilowatch.stream.metrics import Metrics
from kilowatch.stream.nights import DAY, MAX_NIGHTS_BEHIND, first_night, nightly_topics
from kilowatch.stream.packets import Packet
from kilowatch.stream.pipeline import Pipeline

RETRY_S = 0.5
CHECK_EVERY_S = 3
NOTICES_PER_POLL = 10
COMMITS_KEPT_NIGHTS = 60  # how far back to look for a group's last commit

log = structlog.get_logger(__name__)


def utc_today() -> date:
    return datetime.now(UTC).date()


def _take_packet(message: Message) -> Packet:
    """The message is left with its place alone, to be committed."""
    origin = f"{message.topic()}:{message.partition()}:{message.offset()}"
    packet = Packet(message.value() or b"", origin)
    message.set_value(None)
    return packet


@dataclass(frozen=True)
class Shared:
    settings: Settings
    store: Store
    metrics: Metrics
    health: Health
    stop: threading.Event
    topics_exist: threading.Event  # set once the output topics have been seen to
    since: datetime | None
    today: Callable[[], date]

    def group_id(self, properties: Properties, default: str) -> str:
        """A worker with a store of its own must see every message, so it shares no group."""
        given = properties.get("group.id")
        group = given.get_secret_value() if given else default
        return f"{group}-{self.store.embedded.name}" if self.store.embedded else group


class Loop(ABC):
    name: Literal["alerts", "notices"]

    def __init__(self, shared: Shared, pipeline: Pipeline, feed: Feed, batch_size: int) -> None:
        self._shared, self._pipeline, self._feed = shared, pipeline, feed
        self._batch_size = batch_size
        self._next_check = 0.0
        self._heard = False

    @abstractmethod
    def _subscribe(self) -> None:
        """Called every few seconds."""

    @abstractmethod
    def _receive(self, packets: Iterable[Packet]) -> None:
        """Keep all that is needed of the packets."""

    @abstractmethod
    def _process(self) -> None:
        """All that was received. What fails is kept for the next call."""

    def run(self) -> None:
        shared, pending = self._shared, list[Message]()
        shared.metrics.expect(self.name)
        with closing(self._feed):
            while not shared.stop.is_set():
                shared.health.beat(self.name)
                self._check_now_and_then()
                held = len(pending)
                for messages in self._feed.poll(self._batch_size):
                    self._receive(map(_take_packet, messages))
                    pending += messages
                self._heard |= len(pending) > held
                if len(pending) > held or not pending:
                    shared.metrics.received(self.name, _timestamps_ms(pending))
                if pending and self._finish(pending):
                    pending = []

    def _finish(self, messages: list[Message]) -> bool:
        shared, work = self._shared, f"{self.name}_processing"
        try:
            # 1. Everything that the messages give rise to is stored and acknowledged.
            if not shared.topics_exist.wait(RETRY_S):
                raise UnavailableError("waiting for the output cluster")
            self._process()
        except UnavailableError as error:
            shared.health.down(work, error)
            self._feed.pause()
            shared.stop.wait(RETRY_S)
            return False
        # 2. Only then do their offsets count as read.
        skipped = self._feed.done(messages)
        shared.health.up(work)
        shared.metrics.finished(self.name, _timestamps_ms(messages))
        if skipped:
            shared.metrics.count_skipped_offsets(self.name, skipped)
            log.warning("messages expired before they were read", feed=self.name, count=skipped)
        return True

    def _check_now_and_then(self) -> None:
        if time.monotonic() < self._next_check:
            return
        try:
            self._subscribe()
            if not self._heard:
                self._feed.check()
            self._shared.health.up(self.name)
            self._shared.metrics.set_lag(self.name, self._feed.lag())
        except UnavailableError as error:
            self._shared.health.down(self.name, error)
        self._heard, self._next_check = False, time.monotonic() + CHECK_EVERY_S


def _timestamps_ms(messages: list[Message]) -> list[int]:
    return [message.timestamp()[1] for message in messages]


class AlertLoop(Loop):
    name = "alerts"

    def __init__(self, shared: Shared, pipeline: Pipeline) -> None:
        self._settings = settings = shared.settings.alerts
        group = shared.group_id(settings.kafka, shared.settings.output.prefix)
        feed = Feed(settings.kafka, group, shared.since)
        super().__init__(shared, pipeline, feed, settings.batch_size)
        self._batches = deque[Batch]()
        self._first_night: date | None = None

    def _subscribe(self) -> None:
        self._feed.subscribe(self._settings.topics or self._nightly_topics())

    def _nightly_topics(self) -> list[str]:
        """Tomorrow's is among them, so that nothing waits for a change at midnight."""
        today, programids, since = (
            self._shared.today(),
            self._settings.programids,
            self._shared.since,
        )
        if self._first_night is None:
            past = nightly_topics(today - COMMITS_KEPT_NIGHTS * DAY, today, programids)
            committed = self._feed.committed_topics(past)
            self._first_night = first_night(today, committed, since.date() if since else None)
        oldest = self._first_night if since else today - MAX_NIGHTS_BEHIND * DAY
        return nightly_topics(max(self._first_night, oldest), today + DAY, programids)

    def _receive(self, packets: Iterable[Packet]) -> None:
        self._batches += self._pipeline.intake.add(packets)

    def _process(self) -> None:
        self._batches += self._pipeline.intake.rest()
        while self._batches:
            self._pipeline.process_batch(self._batches[0])
            self._batches.popleft()


class NoticeLoop(Loop):
    """A client whose token failed can stay silent for good, so a silent one is replaced."""

    name = "notices"

    def __init__(self, shared: Shared, pipeline: Pipeline) -> None:
        self._settings = settings = shared.settings.notices
        group = shared.group_id(settings.kafka, shared.settings.output.notice_group)
        super().__init__(shared, pipeline, Feed(settings.kafka, group), NOTICES_PER_POLL)
        self._packets = deque[Packet]()
        self._heartbeat: Feed | None = None
        if settings.heartbeat_topic:
            # A group of its own: every worker needs every beat, and none from the past.
            own_group = f"{group}-heartbeat-{uuid.uuid4().hex[:12]}"
            self._heartbeat = Feed(settings.kafka, own_group, only_new=True)
            self._heartbeat.subscribe([settings.heartbeat_topic])
            shared.metrics.expect("heartbeat")
        self._started_at = self._beat_at = self._answered_at = time.monotonic()

    def run(self) -> None:
        with ExitStack() as stack:
            if self._heartbeat:
                stack.callback(self._heartbeat.close)
            super().run()

    def _subscribe(self) -> None:
        self._feed.subscribe(self._settings.topics)
        if time.monotonic() > self._started_at + CHECK_EVERY_S:  # the first verdicts go first
            import_map_libraries()
        beats = list(chain.from_iterable(self._heartbeat.poll(1000))) if self._heartbeat else []
        if beats:
            self._shared.metrics.received("heartbeat", _timestamps_ms(beats))
        if beats or not self._heartbeat:
            self._beat_at = time.monotonic()
        if self._shared.health.dependencies()[self.name] == OK:
            self._answered_at = time.monotonic()
        quiet_s = time.monotonic() - min(self._beat_at, self._answered_at)
        if quiet_s > self._settings.reconnect_after_seconds:
            log.warning("the notice feed is silent; reconnecting", quiet_s=round(quiet_s))
            self._shared.metrics.count_notice_reconnect()
            for feed in filter(None, (self._feed, self._heartbeat)):
                feed.reconnect()
            self._beat_at = self._answered_at = time.monotonic()

    def _receive(self, packets: Iterable[Packet]) -> None:
        self._packets += packets

    def _process(self) -> None:
        while self._packets:
            self._shared.health.beat(self.name)
            self._pipeline.process_notice(self._packets[0])
            self._packets.popleft()
