"""Packets to batches. Each packet is let go at once: to hold it costs more than to decode it."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from kilowatch.alerts.batch import AlertBatch, make_batch
from kilowatch.alerts.decoder import PacketDecoder
from kilowatch.errors import BadInputError
from kilowatch.records import DeadLetter
from kilowatch.settings import Settings
from kilowatch.stream.metrics import Metrics
from kilowatch.stream.packets import Packet, dead_letter
from kilowatch.times import latest_possible_jd


@dataclass(frozen=True)
class Batch:
    alerts: AlertBatch
    dead_letters: list[DeadLetter]  # one for each bad packet, for its first bad record
    unreadable: int  # packets that could not be decoded, and bad records in the others


class Intake:
    """For one thread."""

    def __init__(self, settings: Settings, metrics: Metrics) -> None:
        self._settings, self._metrics = settings, metrics
        self._decoder = PacketDecoder()
        self._count, self._decoding_s = 0, 0.0
        self._letters: dict[int, DeadLetter] = {}  # by packet number; some have no reason yet

    def add(self, packets: Iterable[Packet]) -> Iterator[Batch]:
        """Yields each batch that becomes full."""
        remaining = iter(packets)
        while self._fill(remaining):
            yield from self.rest()

    def _fill(self, packets: Iterator[Packet]) -> bool:
        decoder, size = self._decoder, self._settings.alerts.batch_size
        started, latest_jd, full = time.perf_counter(), latest_possible_jd(), False
        for packet in packets:
            try:
                if decoder.add(packet.payload, self._count, latest_jd):
                    self._letters[self._count] = dead_letter("alert", packet, "")
            except BadInputError as error:
                self._letters[self._count] = dead_letter("alert", packet, str(error))
            self._count += 1
            if full := self._count == size or decoder.is_full:
                break
        self._decoding_s += time.perf_counter() - started
        return full

    def rest(self) -> list[Batch]:
        """What has been added since the last batch, if anything."""
        if not self._count:
            return []
        self._metrics.count_stage("decode", self._decoding_s)
        settings, letters = self._settings, self._letters
        self._count, self._decoding_s, self._letters = 0, 0.0, {}
        with self._metrics.stage("vet"):
            alerts = make_batch(self._decoder.take(), settings.alerts.programids, settings.vetting)
        unreadable = len(alerts.rejected) + sum(bool(each.reason) for each in letters.values())
        for number, cause in reversed(alerts.rejected):
            letters[number] = replace(letters[number], reason=cause)
        return [Batch(alerts, [each for each in letters.values() if each.reason], unreadable)]
