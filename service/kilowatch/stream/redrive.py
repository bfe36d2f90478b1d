"""Reading dead-lettered input again from its origin."""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import Literal

from confluent_kafka import Consumer

from kilowatch.records import DeadLetter
from kilowatch.settings import Settings
from kilowatch.stream.codec import decode_record
from kilowatch.stream.files import MEMBER_MARK, Unreadable, read_files, read_whole
from kilowatch.stream.lookup import read_message, read_whole_topic, reader
from kilowatch.stream.packets import Packet
from kilowatch.stream.pipeline import Pipeline
from kilowatch.stream.replay import play

KAFKA_ORIGIN = re.compile(r"[\w.-]+:\d{1,9}:\d{1,18}")
Outcome = Literal["recovered", "still unreadable", "gone from its origin"]


def letters_in_topic(settings: Settings) -> list[DeadLetter]:
    """Those whose origin is Kafka: a record from a topic never decides which file is opened."""
    batches = read_whole_topic(settings.output.kafka, settings.output.topic("dead-letter"), 1000)
    letters = (
        decode_record(each.value() or b"", DeadLetter) for batch in batches for each in batch
    )
    return list({each.id: each for each in letters if KAFKA_ORIGIN.fullmatch(each.origin)}.values())


def letters_in_file(path: Path) -> list[DeadLetter]:
    lines = filter(bytes.strip, read_whole(path).splitlines())
    return [decode_record(line, DeadLetter) for line in lines]


def _from_files(origin: str) -> Iterator[Packet | Unreadable]:
    """One packet, or all of an archive that could not be read to its end."""
    path, _, member = origin.partition(MEMBER_MARK)
    items = read_files([path]) if Path(path).exists() else iter(())
    return islice((each for each in items if each.origin == origin), 1) if member else items


def _from_kafka(consumer: Consumer, letter: DeadLetter) -> Packet | None:
    topic, partition, offset = letter.origin.split(":")
    message = read_message(consumer, topic, int(partition), int(offset))
    if message is None:
        return None
    # A topic that was made anew holds another message at that offset.
    payload = message.value() or b""
    is_same = hashlib.sha256(payload).hexdigest() == letter.sha256
    return Packet(payload, letter.origin) if is_same else None


def _read_again(letter: DeadLetter, pipeline: Pipeline, connect: Callable[[str], Consumer]) -> bool:
    """False if the origin no longer has it."""
    if not KAFKA_ORIGIN.fullmatch(letter.origin):
        items = _from_files(letter.origin)
        if first := next(items, None):
            play(pipeline, chain([first], items))
        return first is not None
    packet = _from_kafka(connect(letter.kind), letter)
    if packet and letter.kind == "notice":
        pipeline.process_notice(packet)
    elif packet:
        pipeline.process_alerts([packet])
    return packet is not None


def redrive(
    letters: Iterable[DeadLetter], settings: Settings, pipeline: Pipeline
) -> Iterator[tuple[DeadLetter, Outcome]]:
    """What still fails is dead-lettered again, under the same id."""
    clusters = {"alert": settings.alerts.kafka, "notice": settings.notices.kafka}
    with ExitStack() as stack:
        connect = cache(lambda kind: stack.enter_context(reader(clusters[kind])))
        for letter in letters:
            dead_before = pipeline.metrics.published("dead-letter")
            if not _read_again(letter, pipeline, connect):
                yield letter, "gone from its origin"
            elif pipeline.metrics.published("dead-letter") > dead_before:
                yield letter, "still unreadable"
            else:
                yield letter, "recovered"
