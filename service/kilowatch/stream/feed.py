"""A Kafka subscription whose offsets advance only when it is told that a batch is done."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import chain, repeat

import structlog
from confluent_kafka import (
    OFFSET_STORED,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    TopicPartition,
)

from kilowatch.errors import UnavailableError
from kilowatch.stream.kafka import Properties, consumer_config, new_client
from kilowatch.stream.nights import is_nightly

IDLE_WAIT_S = 0.1
GATHER_S = 0.005  # after a first message: enough to tell a lone one from a backlog
REFILL_S = 0.025  # in a backlog: enough for the next fetch
CHUNK = 50
TIMEOUT_S = 5
NO_SUCH_TOPIC = (
    KafkaError.UNKNOWN_TOPIC_OR_PART,
    KafkaError._UNKNOWN_TOPIC,
    KafkaError._UNKNOWN_PARTITION,
)

log = structlog.get_logger(__name__)
Partition = tuple[str, int]


class Feed:
    """With `since`, each partition is read from that time when this feed first gets it."""

    def __init__(
        self,
        properties: Properties,
        group_id: str,
        since: datetime | None = None,
        *,
        only_new: bool = False,
    ) -> None:
        self._config = consumer_config(properties, group_id) | {"group.id": group_id}
        if only_new:
            self._config["auto.offset.reset"] = "latest"
        self._consumer = new_client(Consumer, self._config)
        self._since = since
        self._topics: list[str] = []
        self._rewound: set[Partition] = set()
        self._next_offsets: dict[Partition, int] = {}
        self._paused: set[Partition] = set()

    def close(self) -> None:
        """Commits what is done."""
        self._consumer.close()

    def reconnect(self) -> None:
        self.close()
        self._consumer, self._paused = Consumer(self._config), set()
        topics, self._topics = self._topics, []
        self.subscribe(topics)

    def subscribe(self, topics: list[str]) -> None:
        if topics != self._topics:
            self._consumer.subscribe(topics, on_assign=self._on_assign)
            self._topics = topics

    def committed_topics(self, names: Sequence[str]) -> set[str]:
        """Those of the topics in which this group has committed anything."""
        try:
            topics = self._consumer.list_topics(timeout=TIMEOUT_S).topics
            partitions = [
                TopicPartition(name, number)
                for name in topics.keys() & names
                for number in topics[name].partitions
            ]
            found = self._consumer.committed(partitions, TIMEOUT_S) if partitions else []
        except KafkaException as error:
            raise UnavailableError(error.args[0].str()) from None
        return {partition.topic for partition in found if partition.offset >= 0}

    def poll(self, count: int) -> Iterator[list[Message]]:
        """Up to `count` of the messages that are waiting, a few at a time, while they are warm."""
        wanted, waits_s = 1, chain([IDLE_WAIT_S, GATHER_S], repeat(REFILL_S))
        while wanted and (chunk := self._consumer.consume(wanted, next(waits_s))):
            yield [message for message in chunk if not self._is_error(message)]
            count -= len(chunk)
            wanted = min(count, CHUNK) if len(chunk) == wanted else 0

    def _is_error(self, message: Message) -> bool:
        error = message.error()
        if error and error.fatal():
            raise KafkaException(error)
        # A nightly topic may well not exist yet, or no longer.
        if error and not (error.code() in NO_SUCH_TOPIC and is_nightly(message.topic() or "")):
            log.warning("Kafka reports an error", topic=message.topic(), reason=error.str())
        return error is not None

    def done(self, messages: Sequence[Message]) -> int:
        """Call only once all their outputs are acknowledged. Returns how many were skipped."""
        skipped = 0
        ends: dict[Partition, int] = {}
        for message in messages:
            partition = message.topic() or "", message.partition() or 0
            offset = message.offset() or 0
            skipped += max(offset - self._next_offsets.get(partition, offset), 0)
            ends[partition] = self._next_offsets[partition] = offset + 1
        for partition, end in ends.items():
            with suppress(KafkaException):  # it went to another worker, which repeats them
                self._consumer.store_offsets(offsets=[TopicPartition(*partition, end)])
        if self._paused:
            # Also those taken away meanwhile: librdkafka would give them back still paused.
            self._consumer.resume([TopicPartition(*partition) for partition in self._paused])
            self._paused.clear()
        return skipped

    def pause(self) -> None:
        """Until `done`. Polling goes on, or the group would take this worker for dead."""
        assigned = self._consumer.assignment()
        self._consumer.pause(assigned)
        self._paused.update((each.topic, each.partition) for each in assigned)

    def lag(self) -> int:
        """Messages in this worker's partitions that are not done yet."""
        total = 0
        for assigned in self._consumer.assignment():
            end = self._consumer.get_watermark_offsets(assigned, cached=True)[1]
            total += max(end - self._next_offsets.get((assigned.topic, assigned.partition), end), 0)
        return total

    def check(self) -> None:
        """Raises UnavailableError unless a broker answers."""
        try:
            # Naming a topic spares a large cluster the listing of all the others.
            named = next((name for name in self._topics if not name.startswith("^")), None)
            self._consumer.list_topics(named, timeout=TIMEOUT_S)
        except KafkaException as error:
            raise UnavailableError(error.args[0].str()) from None

    def _on_assign(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        if not partitions:
            return
        for assigned in partitions:
            self._next_offsets.pop((assigned.topic, assigned.partition), None)
        with suppress(KafkaException):  # only the count of skipped offsets depends on this
            for found in consumer.committed(partitions, TIMEOUT_S):
                if found.offset >= 0:
                    self._next_offsets[found.topic, found.partition] = found.offset
        fresh = {(each.topic, each.partition) for each in partitions} - self._rewound
        starts: dict[Partition, int] = {}
        if self._since and fresh:
            since_ms = int(self._since.timestamp() * 1000)
            asked = [TopicPartition(*partition, since_ms) for partition in fresh]
            for found in consumer.offsets_for_times(asked, 6 * TIMEOUT_S):
                partition = found.topic, found.partition
                # Only ever backwards: what the group has not read yet is still owed a verdict.
                if 0 <= found.offset < self._next_offsets.get(partition, 0):
                    starts[partition] = self._next_offsets[partition] = found.offset
            self._rewound |= fresh
        if starts:
            for assigned in partitions:
                assigned.offset = starts.get((assigned.topic, assigned.partition), OFFSET_STORED)
            if self._config.get("partition.assignment.strategy") in (None, "cooperative-sticky"):
                consumer.incremental_assign(partitions)
            else:
                consumer.assign(partitions)
