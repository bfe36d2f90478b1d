"""Where records go: Kafka topics, or files of JSON lines."""

from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Protocol, Self

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from kilowatch.errors import KilowatchError, UnavailableError
from kilowatch.records import TOPIC_RECORDS
from kilowatch.settings import OutputSettings
from kilowatch.stream.codec import WireFormat
from kilowatch.stream.kafka import new_client, producer_config

CURVE_HEADER = "kilowatch-curve"  # on gw records: an object's points, to restore a lost store


class Sink(Protocol):
    format: WireFormat

    def send(
        self,
        topic: str,
        keys: Sequence[str | None],
        values: Sequence[bytes],
        curves: Sequence[bytes] | None = None,
    ) -> None:
        """`topic` is the name without the prefix."""

    def flush(self) -> None:
        """Return once all that was sent is safe, or raise UnavailableError."""


class KafkaSink:
    def __init__(self, settings: OutputSettings) -> None:
        self._settings, self.format = settings, settings.format
        self._failures: list[str] = []
        self._producer = self._connect()

    def _connect(self) -> Producer:
        reports = {"delivery.report.only.error": True, "on_delivery": self._note_failure}
        return new_client(Producer, producer_config(self._settings.kafka) | reports)

    def _note_failure(self, error: KafkaError | None, message: Message) -> None:
        if error:
            self._failures.append(f"{message.topic()}: {error.str()}")

    def send(
        self,
        topic: str,
        keys: Sequence[str | None],
        values: Sequence[bytes],
        curves: Sequence[bytes] | None = None,
    ) -> None:
        name, produce = self._settings.topic(topic), self._producer.produce
        headers: list[Any] = (
            [[(CURVE_HEADER, curve)] if curve else None for curve in curves]
            if curves
            else [None] * len(keys)
        )
        try:
            for key, value, header in zip(keys, values, headers, strict=True):
                try:
                    produce(name, value, key, headers=header)
                except BufferError:  # a batch may hold more than the producer's queue
                    self._producer.flush()
                    produce(name, value, key, headers=header)
        except (BufferError, KafkaException) as error:
            self._failures.append(f"{name}: {error}")

    def flush(self) -> None:
        try:
            self._producer.flush()  # bounded by message.timeout.ms
        except KafkaException as error:
            self._failures.append(str(error))
        if self._failures:
            cause, count = Counter(self._failures).most_common(1)[0]
            # An idempotent producer can be left unusable, and remembers topics as missing.
            self._producer.purge()
            self._producer.poll(0)
            self._producer, self._failures = self._connect(), []
            raise UnavailableError(f"cannot publish to {cause} ({count} times)")


class FileSink:
    """One file for each public topic. Without a folder, records are encoded and discarded."""

    format: WireFormat = "json"

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._files: dict[str, Any] = {}

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            if self._folder:
                try:
                    self._folder.mkdir(parents=True, exist_ok=True)
                    for topic in TOPIC_RECORDS:
                        path = self._folder / f"{topic}.jsonl"
                        self._files[topic] = stack.enter_context(path.open("wb"))
                except OSError as error:
                    raise KilowatchError(f"cannot write in {self._folder}: {error}") from None
            self._open = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._open.close()

    def send(
        self,
        topic: str,
        keys: Sequence[str | None],
        values: Sequence[bytes],
        curves: Sequence[bytes] | None = None,
    ) -> None:
        if values and topic in self._files:
            self._files[topic].write(b"\n".join([*values, b""]))

    def flush(self) -> None:
        for file in self._files.values():
            file.flush()
