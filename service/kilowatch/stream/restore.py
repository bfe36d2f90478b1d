"""Refilling an emptied store from our own topics."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np
import structlog
from confluent_kafka import Message

from kilowatch.errors import BadInputError
from kilowatch.gw.notices import Notice
from kilowatch.gw.store import Judgement
from kilowatch.gw.watch import apply_watch_settings
from kilowatch.lightcurves.points import ALERT, Curves
from kilowatch.records import Candidate
from kilowatch.settings import Settings
from kilowatch.stream.codec import decode_record
from kilowatch.stream.connect import Store
from kilowatch.stream.lookup import read_whole_topic
from kilowatch.stream.sinks import CURVE_HEADER

log = structlog.get_logger(__name__)


def _restore_event(message: Message, store: Store, settings: Settings) -> None:
    notice = Notice.from_bytes(message.value() or b"")
    if settings.gw.admit_mock or not notice.event.mock:
        event = apply_watch_settings(notice.event, settings.gw)
        store.events.put(event, notice.skymap if event.state == "active" else None)


def _restore_candidates(records: list[tuple[Candidate, bytes]], store: Store) -> None:
    """Their curves come back too: the next revision must rank them as it would have."""
    object_ids = [candidate.object_id for candidate, _ in records]
    curves = Curves.unpacked([curve for _, curve in records])
    store.curves.merge(object_ids, curves)
    (alerts,) = np.nonzero(curves.points["kind"] == ALERT)
    owners = curves.stops.searchsorted(alerts, side="right")
    store.recent.add([object_ids[owner] for owner in owners.tolist()], curves.points[alerts])

    judgements: dict[str, list[Judgement]] = defaultdict(list)
    for candidate, _ in records:
        record = msgspec.json.encode(candidate) if candidate.status == "active" else b""
        judgements[candidate.event_id].append((candidate.object_id, candidate.order, record))
    replies = store.events.register([(name, "", group) for name, group in judgements.items()])
    pairs = ((name, each[0]) for name, group in judgements.items() for each in group)
    store.events.settle(
        [
            (*pair, reply)
            for pair, reply in zip(pairs, replies, strict=True)
            if isinstance(reply, bytes)
        ]
    )


def _skip(message: Message, error: BadInputError) -> None:
    log.error("cannot restore", topic=message.topic(), offset=message.offset(), reason=str(error))


def refill_store(store: Store, settings: Settings, beat: Callable[[], None] = lambda: None) -> None:
    """Safe to run in several workers at once. `beat` is called now and then."""
    output, notices, candidates = settings.output, 0, 0
    for messages in read_whole_topic(output.kafka, output.topic("notices"), batch_size=10):
        beat()
        for message in messages:
            try:
                _restore_event(message, store, settings)
                notices += 1
            except BadInputError as error:
                _skip(message, error)
    if not notices:
        return
    for messages in read_whole_topic(output.kafka, output.topic("gw"), batch_size=1000):
        beat()
        records = []
        for message in messages:
            try:
                candidate = decode_record(message.value() or b"", Candidate)
                headers: dict[str, Any] = dict(message.headers() or [])
                records.append((candidate, headers.get(CURVE_HEADER, b"")))
            except BadInputError as error:
                _skip(message, error)
        _restore_candidates(records, store)
        candidates += len(records)
    log.info("restored an empty store", notices=notices, candidate_records=candidates)
