"""Reading an output topic. A subscriber joins no group, so it never takes another's records."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any, Generic, Self, TypeVar

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, TopicPartition

from kilowatch.errors import BadInputError, KilowatchError, UnavailableError
from kilowatch.records import TOPIC_RECORDS, Record
from kilowatch.settings import OutputSettings
from kilowatch.stream.codec import decode_record
from kilowatch.stream.kafka import consumer_config, new_client
from kilowatch.stream.latest import NewsFilter

RecordType = TypeVar("RecordType", bound=Record)

CONNECT_TIMEOUT_S = 10.0
_BATCH_SIZE = 1000
_STEP_S = 0.1  # how soon a stop, or Ctrl-C, is noticed
_LOOK_FOR_TOPIC_S = 0.5
_LOOK_FOR_PARTITIONS_S = 10.0
_LOOK_TIMEOUT_S = 1.0

_NOT_THERE_YET = (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError.LEADER_NOT_AVAILABLE)

log = logging.getLogger(__name__)


class Subscription(Generic[RecordType]):
    """The records of one topic, without duplicates and superseded records.

    `positions` maps a partition to the next offset to read; any other is read from its beginning.
    None means from now on: whatever is published once the constructor has returned.
    The subscription stops by itself once nothing has arrived for `idle_timeout_s`.
    """

    def __init__(
        self,
        output: OutputSettings,
        topic: str,
        positions: Mapping[int, int] | None = None,
        *,
        late_verdicts: bool = False,
        idle_timeout_s: float | None = None,
    ) -> None:
        short_name = topic_name(output, topic)
        self.topic = output.topic(short_name)
        self.positions = dict(positions or {})  # past all that `poll` has returned
        self.connected = True
        self.unreadable = 0
        self._record_type: Any = TOPIC_RECORDS[short_name]
        self._news = NewsFilter(late_verdicts=late_verdicts)
        self._idle_timeout_s = math.inf if idle_timeout_s is None else idle_timeout_s
        self._waiting: deque[RecordType] = deque()
        self._stopped = threading.Event()
        self._assigned: set[int] = set()
        self._next_look = 0.0
        self._consumer = _open_consumer(output)
        try:
            self._assign_new_partitions(CONNECT_TIMEOUT_S, from_now=positions is None)
        except BaseException:
            self.close()
            raise
        self._last_heard = time.monotonic()

    def _assign_new_partitions(self, timeout_s: float, *, from_now: bool = False) -> None:
        try:
            found = self._consumer.list_topics(self.topic, timeout_s).topics[self.topic]
            if found.error and found.error.code() not in _NOT_THERE_YET:
                raise KilowatchError(f"cannot read {self.topic}: {found.error.str()}")
            new = found.partitions.keys() - self._assigned
            for number in new if from_now else ():
                partition = TopicPartition(self.topic, number)
                _, self.positions[number] = self._consumer.get_watermark_offsets(
                    partition, timeout_s
                )
        except KafkaException as error:
            self._consumer.poll(0)  # lets librdkafka log the cause
            raise UnavailableError(
                f"cannot reach the broker of {self.topic}: {error.args[0].str()}. "
                "Is it running, and is its address in the setting output.kafka?"
            ) from None
        if new:
            self._consumer.incremental_assign(
                [
                    TopicPartition(self.topic, number, self.positions.get(number, OFFSET_BEGINNING))
                    for number in new
                ]
            )
            self._assigned |= new

    def _look_for_partitions(self) -> None:
        if time.monotonic() < self._next_look:
            return
        try:
            self._assign_new_partitions(_LOOK_TIMEOUT_S)
            self.connected = True
        except UnavailableError:
            self.connected = False
        pause_s = _LOOK_FOR_PARTITIONS_S if self._assigned else _LOOK_FOR_TOPIC_S
        self._next_look = time.monotonic() + pause_s

    def _read(self, timeout_s: float) -> list[Any]:
        self._look_for_partitions()
        # consume() would wait for a full batch.
        first = self._consumer.poll(timeout_s)
        if first is None:
            if time.monotonic() - self._last_heard >= self._idle_timeout_s:
                self.stop()
                # Raises if the silence is that of a broker that is away.
                self._assign_new_partitions(CONNECT_TIMEOUT_S)
            return []
        self._last_heard = time.monotonic()
        records = []
        for message in [first, *self._consumer.consume(_BATCH_SIZE, 0)]:
            if error := message.error():
                if error.fatal() or error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
                    raise KilowatchError(f"cannot read {self.topic}: {error.str()}")
                log.warning("reading %s: %s", self.topic, error.str())
                continue
            partition, offset = message.partition(), message.offset()
            self.positions[partition] = offset + 1
            self.connected = True
            try:
                records.append(decode_record(message.value() or b"", self._record_type))
            except BadInputError as cause:
                self.unreadable += 1
                log.warning("passed over %s:%d:%d, %r", self.topic, partition, offset, str(cause))
        return records

    def poll(self, timeout_s: float = 0) -> list[RecordType]:
        """The next records as soon as there are any; none after the timeout, or once stopped."""
        news = list(self._waiting)
        self._waiting.clear()
        deadline = time.monotonic() + timeout_s
        while not news and not self.stopped:
            records = self._read(min(max(deadline - time.monotonic(), 0), _STEP_S))
            news = list(filter(self._news.is_news, records))
            if time.monotonic() >= deadline:
                break
        return news

    def __iter__(self) -> Iterator[RecordType]:
        while not self.stopped:
            if self._waiting:
                yield self._waiting.popleft()
            else:
                self._waiting.extend(self.poll(_STEP_S))

    @property
    def stopped(self) -> bool:
        return self._stopped.is_set()

    def stop(self) -> None:
        """End the iteration. Another thread, or a signal handler, may call this."""
        self._stopped.set()

    def close(self) -> None:
        self.stop()
        self._consumer.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def topic_name(output: OutputSettings, topic: str) -> str:
    """The name of an output topic, given with or without its prefix, without it."""
    name = topic.removeprefix(output.topic(""))
    if name not in TOPIC_RECORDS:
        raise KilowatchError(
            f"{topic!r} is not an output topic of {output.prefix!r}: "
            f"choose from {', '.join(TOPIC_RECORDS)}"
        )
    return name


def _open_consumer(output: OutputSettings) -> Any:
    return new_client(Consumer, consumer_config(output.kafka, "kilowatch-subscriber"))
