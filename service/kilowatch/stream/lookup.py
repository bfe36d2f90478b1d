"""Reading Kafka outside any consumer group: a whole topic, or one message."""

from collections.abc import Iterator
from contextlib import contextmanager

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    TopicPartition,
)

from kilowatch.errors import UnavailableError
from kilowatch.stream.kafka import Properties, consumer_config, new_client

TIMEOUT_S = 10
READER_GROUP = "kilowatch"  # librdkafka wants a name, though the group is never joined


@contextmanager
def reader(properties: Properties) -> Iterator[Consumer]:
    """A consumer that joins no group and commits nothing."""
    passive = {"enable.auto.commit": False, "enable.partition.eof": True, "fetch.wait.max.ms": 10}
    consumer = new_client(Consumer, consumer_config(properties, READER_GROUP) | passive)
    try:
        yield consumer
    except KafkaException as error:
        raise UnavailableError(f"cannot read from Kafka: {error.args[0].str()}") from None
    finally:
        consumer.close()


def _next_message(consumer: Consumer, topic: str) -> Message:
    """A message, or the end of a partition, which is the only one with an error."""
    message = consumer.poll(TIMEOUT_S)
    if message is None:
        raise UnavailableError(f"cannot read {topic}: no answer in {TIMEOUT_S} s")
    if (error := message.error()) and error.code() != KafkaError._PARTITION_EOF:
        raise UnavailableError(f"cannot read {topic}: {error.str()}")
    return message


def _partitions(consumer: Consumer, topic: str) -> set[int]:
    """Empty if the topic does not exist."""
    found = consumer.list_topics(topic, timeout=TIMEOUT_S).topics[topic]
    if found.error and found.error.code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
        raise UnavailableError(f"cannot read {topic}: {found.error.str()}")
    return set(found.partitions)


def read_whole_topic(
    properties: Properties, topic: str, batch_size: int, since_unix_s: int | None = None
) -> Iterator[list[Message]]:
    """At least all that it held at the call, or since a time. A missing topic holds nothing."""
    with reader(properties) as consumer:
        unfinished = _partitions(consumer, topic)
        starts = [TopicPartition(topic, number, OFFSET_BEGINNING) for number in unfinished]
        if since_unix_s and unfinished:
            times = [TopicPartition(topic, number, 1000 * since_unix_s) for number in unfinished]
            starts = consumer.offsets_for_times(times, TIMEOUT_S)
        consumer.assign(starts)
        batch = []
        while unfinished:
            message = _next_message(consumer, topic)
            if message.error():
                unfinished.discard(message.partition())
            else:
                batch.append(message)
            if len(batch) == batch_size or (batch and not unfinished):
                yield batch
                batch = []


def read_message(consumer: Consumer, topic: str, partition: int, offset: int) -> Message | None:
    """None if it has expired. `consumer` comes from `reader`."""
    if partition not in _partitions(consumer, topic):
        return None
    consumer.assign([TopicPartition(topic, partition, offset)])
    message = _next_message(consumer, topic)
    return message if not message.error() and message.offset() == offset else None
