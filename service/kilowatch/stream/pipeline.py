"""The way of an alert and of a notice, whatever their source and sink.

Each method returns only when its outputs are safe, and can be repeated after any failure. So a
caller that commits afterwards loses nothing, and a repeat has the same ids.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from typing import Literal

import structlog

from kilowatch.arrays import Floats
from kilowatch.errors import BadInputError, UnavailableError
from kilowatch.gw.notices import Notice, parse_notice
from kilowatch.gw.store import State
from kilowatch.gw.tracker import Changes, Tracker
from kilowatch.gw.watch import apply_watch_settings
from kilowatch.lightcurves.points import Curves
from kilowatch.records import DeadLetter, Record, Verdict
from kilowatch.settings import Settings
from kilowatch.stream.codec import encode_records
from kilowatch.stream.connect import Store
from kilowatch.stream.intake import Batch, Intake
from kilowatch.stream.metrics import Metrics
from kilowatch.stream.packets import Packet, dead_letter
from kilowatch.stream.science import Science
from kilowatch.stream.sinks import Sink
from kilowatch.times import jd_from_time, latest_possible_jd

log = structlog.get_logger(__name__)
NoticeOutcome = Literal["active", "skipped", "retracted", "superseded", "mock", "dead-lettered"]


class Pipeline:
    """For one thread. `refill` puts the events and candidates back into an emptied store."""

    def __init__(
        self,
        settings: Settings,
        science: Science,
        store: Store,
        sink: Sink,
        metrics: Metrics,
        refill: Callable[[], object],
    ) -> None:
        self.settings, self.science, self.store = settings, science, store
        self._sink, self.metrics, self._refill = sink, metrics, refill
        self.intake = Intake(settings, metrics)
        stores = store.events, store.curves, store.recent
        self._tracker = Tracker(stores, science.classifier, science.hosts, settings.gw)
        self._matcher = ThreadPoolExecutor(1, "match")
        self._sent: Counter[str] = Counter()
        self._prepared_epoch: bytes | None = None
        self.rows_left_out = 0

    def prepare(self) -> State:
        """Make sure that the store is ours, and that it knows every event."""
        while (state := self.store.events.state()).epoch is None:
            self.store.check_format(claim=True)
            mark = self.store.events.begin_restore()
            self._refill()
            self.store.events.finish_restore(mark)
        if state.epoch != self._prepared_epoch:
            self.store.check_format(claim=True)
            self._prepared_epoch = state.epoch
        return state

    def process_alerts(self, packets: Iterable[Packet]) -> None:
        for batch in self.intake.add(packets):
            self.process_batch(batch)
        for batch in self.intake.rest():
            self.process_batch(batch)

    def process_batch(self, batch: Batch) -> None:
        alerts, stage = batch.alerts, self.metrics.stage
        with stage("store"):
            self.prepare()
            curves = self.store.curves.merge(alerts.object_ids, alerts.points, alerts.vetting)
            self.store.recent.add(alerts.object_ids, alerts.detections)
        # Classifying frees the interpreter, and matching waits for Redis: so each hides the other.
        jd = alerts.detections["jd"]
        matching = self._matcher.submit(self.match, alerts.object_ids, curves, jd)
        with stage("classify"):
            origins = ["ZTF"] * len(curves)
            verdicts = self.science.verdicts(alerts.object_ids, alerts.detections, curves, origins)
        state, changes = matching.result()
        self.publish(verdicts, changes, state, batch.dead_letters)
        read = batch.unreadable + alerts.left_out.total() + len(verdicts)
        self.metrics.count_alerts(read, alerts.left_out, batch.unreadable, verdicts)
        self.rows_left_out += alerts.rows_left_out

    def match(self, object_ids: Sequence[str], curves: Curves, jd: Floats) -> tuple[State, Changes]:
        """Send what the curves just stored, as of `jd`, mean for each event. `publish` must follow.

        These are the most urgent records, and they travel while the verdicts are being made.
        """
        with self.metrics.stage("match"):
            state = self.prepare()
            changes = self._tracker.match(state, object_ids, curves, jd)
            self._send_candidates(changes)
        return state, changes

    def publish(
        self,
        verdicts: Sequence[Verdict],
        changes: Changes,
        state: State,
        dead: Sequence[DeadLetter] = (),
    ) -> None:
        with self.metrics.stage("publish"):
            keys, values = [each.object_id for each in verdicts], self._encode(verdicts)
            passed = [n for n, verdict in enumerate(verdicts) if not verdict.vetoes]
            self._send("classified", keys, values)
            self._send("priority", [keys[n] for n in passed], [values[n] for n in passed])
            self._send_dead_letters(dead)
            self._deliver(changes, state)

    def process_notice(self, packet: Packet) -> NoticeOutcome:
        try:
            with self.metrics.stage("notice"):
                notice = parse_notice(packet.payload)
            return self.apply_notice(notice)
        except BadInputError as error:
            self.reject("notice", packet, str(error))
            return "dead-lettered"

    def reject(self, kind: Literal["alert", "notice"], packet: Packet, reason: str) -> None:
        self._send_dead_letters([dead_letter(kind, packet, reason)])
        self._flush()
        if kind == "notice":
            self.metrics.count_dead_notice()
        else:
            self.metrics.count_alerts(1, {}, 1, [])

    def apply_notice(self, notice: Notice) -> NoticeOutcome:
        if notice.event.mock and not self.settings.gw.admit_mock:
            self.metrics.count_notice("ignored")
            return "mock"
        if notice.event.state == "active" and not notice.skymap:
            raise BadInputError(f"the notice for {notice.event.event_id} has no sky map")
        # Such a notice would outrank every true update, or wait for ever for its alerts.
        created_jd = jd_from_time(datetime.fromisoformat(notice.event.time_created))
        if notice.skymap and max(created_jd, notice.event.merger_jd or 0) > latest_possible_jd():
            raise BadInputError(f"the notice for {notice.event.event_id} is dated in the future")
        state = self.prepare()
        event = apply_watch_settings(notice.event, self.settings.gw)
        self.store.events.require_writable()  # or each failed attempt would leave a copy
        # 1. The durable copy, so that the store never knows more than can be restored.
        self._sink.send("notices", [event.event_id], [notice.to_bytes()])
        self._flush()
        # 2. The event, before any alert is read: see gw.tracker.
        if not self.store.events.put(event, notice.skymap if event.state == "active" else None):
            self.metrics.count_notice("ignored")
            return "superseded"
        self._send("events", [event.event_id], self._encode([event]))
        self._flush()
        # 3. Its candidates.
        self.look_back(event.event_id, state)
        self.metrics.count_notice(event.state)
        log.info("notice", event_id=event.event_id, type=event.alert_type, state=event.state)
        return event.state

    def look_back(self, event_id: str, state: State) -> None:
        """Bring an event's candidates into line with its stored revision."""
        with self.metrics.stage("look_back"):
            for changes in self._tracker.look_back(event_id):
                self._send_candidates(changes)
                self._deliver(changes, state)
        self._require_same_store(state)

    def _send_dead_letters(self, dead: Sequence[DeadLetter]) -> None:
        for letter in dead:
            log.warning("dead letter", origin=letter.origin, reason=letter.reason)
        self._send("dead-letter", [None] * len(dead), self._encode(dead))

    def _send_candidates(self, changes: Changes) -> None:
        values = changes.json if self._sink.format == "json" else self._encode(changes.records())
        self._send("gw", changes.keys, values, changes.curves)

    def _deliver(self, changes: Changes, state: State) -> None:
        self._flush()
        if changes.keys:
            self.store.events.settle(changes.withdrawn)
            self._require_same_store(state)

    def _require_same_store(self, before: State) -> None:
        """A store restored meanwhile lacks what was in flight, and could never withdraw it."""
        if self.store.events.state().epoch != before.epoch:
            raise UnavailableError("the store lost its data")

    def _encode(self, records: Sequence[Record]) -> list[bytes]:
        return encode_records(records, self._sink.format)

    def _send(
        self,
        topic: str,
        keys: Sequence[str | None],
        values: Sequence[bytes],
        curves: Sequence[bytes] | None = None,
    ) -> None:
        self._sink.send(topic, keys, values, curves)
        self._sent[topic] += len(values)

    def _flush(self) -> None:
        sent, self._sent = self._sent, Counter()
        self._sink.flush()
        for topic, count in sent.items():
            self.metrics.count_published(topic, count)
