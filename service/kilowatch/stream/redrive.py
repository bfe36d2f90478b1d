"""Reading dead-lettered input again from its origin."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Literal

from kilowatch.records import DeadLetter
from kilowatch.settings import Settings
from kilowatch.stream.codec import decode_record
from kilowatch.stream.files import MEMBER_MARK, read_files, read_whole
from kilowatch.stream.lookup import read_message, read_whole_topic, reader
from kilowatch.stream.packets import Packet
from kilowatch.stream.pipeline import Pipeline

KAFKA_ORIGIN = re.compile(r"([\w.-]+):(\d{1,9}):(\d{1,18})")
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


def _from_file(origin: str) -> Packet | None:
    found = read_files([origin.partition(MEMBER_MARK)[0]])
    return next((p for p in found if isinstance(p, Packet) and p.origin == origin), None)


def redrive(
    letters: Iterable[DeadLetter], settings: Settings, pipeline: Pipeline
) -> Iterator[tuple[DeadLetter, Outcome]]:
    """What still fails is dead-lettered again, under the same id."""
    with ExitStack() as stack:
        connect = cache(
            lambda kind: stack.enter_context(
                reader(settings.alerts.kafka if kind == "alert" else settings.notices.kafka)
            )
        )
        for letter in letters:
            packet = None
            if place := KAFKA_ORIGIN.fullmatch(letter.origin):
                message = read_message(connect(letter.kind), place[1], int(place[2]), int(place[3]))
                found = None if message is None else Packet(message.value() or b"", letter.origin)
                # A topic that was made anew holds another message at that offset.
                if found and hashlib.sha256(found.payload).hexdigest() == letter.sha256:
                    packet = found
            else:
                packet = _from_file(letter.origin)
            if packet is None:
                yield letter, "gone from its origin"
            else:
                yield (
                    letter,
                    "recovered" if _process(letter, packet, pipeline) else "still unreadable",
                )


def _process(letter: DeadLetter, packet: Packet, pipeline: Pipeline) -> bool:
    if letter.kind == "notice":
        return pipeline.process_notice(packet) != "dead-lettered"
    return not pipeline.process_alerts([packet])
