"""Refilling a store that has lost its data, or its latest writes, from our own topics."""

import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np
import structlog
from confluent_kafka import Message

from kilowatch.errors import BadInputError
from kilowatch.gw.notices import Notice
from kilowatch.gw.registration import Judgement
from kilowatch.gw.watch import apply_watch_settings
from kilowatch.lightcurves.points import ALERT, Curves
from kilowatch.records import Candidate
from kilowatch.settings import Settings
from kilowatch.stream.codec import decode_record
from kilowatch.stream.connect import Store
from kilowatch.stream.lookup import read_whole_topic
from kilowatch.stream.pipeline import Pipeline
from kilowatch.stream.sinks import CURVE_HEADER

CATCH_UP_MARGIN_S = 120  # for a delivery under way, and for the errors of the workers' clocks

log = structlog.get_logger(__name__)


def _restore_event(message: Message, store: Store, settings: Settings) -> str:
    notice = Notice.from_bytes(message.value() or b"")
    if settings.gw.admit_mock or not notice.event.mock:
        event = apply_watch_settings(notice.event, settings.gw)
        store.events.put(event, notice.skymap if event.state == "active" else None)
    return notice.event.event_id


def _restore_candidates(records: list[tuple[Candidate, bytes]], store: Store) -> None:
    """Their curves come back too: the next revision must rank them as it would have."""
    object_ids = [candidate.object_id for candidate, _ in records]
    curves = Curves.unpacked([curve for _, curve in records])
    store.curves.add_origins({each.origin for each, _ in records if each.candid is None})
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


def refill_store(
    store: Store, settings: Settings, beat: Callable[[], None], since_unix_s: int | None = None
) -> set[str]:
    """Returns the ids of the events concerned. `beat` is called now and then.

    It is safe to run in several workers at once, and undoes nothing that the store holds.
    """
    output, event_ids, candidates = settings.output, set[str](), 0
    for messages in read_whole_topic(output.kafka, output.topic("notices"), 10, since_unix_s):
        beat()
        for message in messages:
            try:
                event_ids.add(_restore_event(message, store, settings))
            except BadInputError as error:
                _skip(message, error)
    if not event_ids and not since_unix_s:
        return event_ids
    for messages in read_whole_topic(output.kafka, output.topic("gw"), 1000, since_unix_s):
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
        event_ids.update(candidate.event_id for candidate, _ in records)
        candidates += len(records)
    log.info("refilled the store", events=len(event_ids), candidate_records=candidates)
    return event_ids


def catch_up(pipeline: Pipeline, servers: str, beat: Callable[[], None]) -> None:
    """Call every few seconds. `servers` must change whenever a Redis node restarts or fails over.

    Either can lose the latest writes, a retraction among them. The time of the last call is lost
    with them, and so says how far back to read.
    """
    store, now_s = pipeline.store, int(time.time())
    last_servers, last_s = store.events.last_watch()
    if servers != last_servers:
        doubtful = set[str]()
        if last_s:
            doubtful = refill_store(store, pipeline.settings, beat, last_s - CATCH_UP_MARGIN_S)
        for event in store.events.events():
            beat()
            revisions = {each.revision for each in store.events.candidates(event.event_id)}
            if event.event_id in doubtful or revisions - {event.revision}:
                pipeline.look_back(event.event_id, pipeline.prepare())
    store.events.note_watch(servers, now_s)
