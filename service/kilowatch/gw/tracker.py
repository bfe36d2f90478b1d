"""Keeps each event's candidates in step with its revisions and with the light curves.

A worker stores an alert and then reads the events; a notice is stored and then reads the alerts.
Whichever comes second sees both, so no pair is missed.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import groupby

import msgspec
import numpy as np

from kilowatch.arrays import Floats, Ints
from kilowatch.classify.classifier import Classifier
from kilowatch.gw.candidates import Matches, Reason, build_candidates, withdraw
from kilowatch.gw.hosts import HostCatalogue
from kilowatch.gw.matching import NONE, find_pairs, inside, orders, weigh
from kilowatch.gw.skymap import SkyMap, pixels_at
from kilowatch.gw.store import EventStore, StaleRevisionError, State
from kilowatch.lightcurves.points import Curves
from kilowatch.lightcurves.recent import RecentAlerts
from kilowatch.lightcurves.store import CurveStore
from kilowatch.records import Candidate, Event
from kilowatch.settings import GwSettings

MAPS_IN_MEMORY = 64
LOOK_BACK_OBJECTS = 2000  # judged at a time
_NO_PAIR: dict[str, Reason] = {
    "active": "outside_localization",
    "skipped": "event_skipped",
    "retracted": "retracted",
}


@dataclass
class Changes:
    """What to publish, and what to settle in the store once it has been delivered."""

    records: list[tuple[Candidate, bytes]] = field(default_factory=list)  # with its packed curve
    withdrawn: list[tuple[str, str, bytes]] = field(default_factory=list)


@dataclass(slots=True)
class _Ruling:
    curve: int
    event: Event
    order: str
    outcome: Candidate | Reason


class Tracker:
    """For one thread."""

    def __init__(
        self,
        stores: tuple[EventStore, CurveStore, RecentAlerts],
        classifier: Classifier,
        hosts: HostCatalogue,
        settings: GwSettings,
    ) -> None:
        self._events, self._curves, self._recent = stores
        self._classifier, self._hosts, self._settings = classifier, hosts, settings
        self._state: State | None = None
        self._active: dict[str, Event] = {}  # by the id of the revision
        self._regions: dict[str, Ints] = {}
        self._skymap = lru_cache(MAPS_IN_MEMORY)(lambda id: self._events.skymap(self._active[id]))

    def match(
        self, state: State, object_ids: Sequence[str], curves: Curves, alert_jd: Floats
    ) -> Changes:
        """Judge curves that have just been stored. `state` must have been read after that."""
        while True:
            self._refresh(state)
            try:
                rulings = self._judge(list(self._active.values()), object_ids, curves, alert_jd)
                return self._register(rulings, object_ids, curves)
            except StaleRevisionError:
                state, self._state = self._events.state(), None

    def look_back(self, event_id: str) -> Iterator[Changes]:
        """Judge again all that the event's stored revision could admit or withdraw."""
        self._refresh(self._events.state())
        while event := self._events.event(event_id):
            with suppress(StaleRevisionError):
                yield from self._look_back(event)
                break
        self._skymap.cache_clear()  # the thread that handles notices needs none of them again

    def _look_back(self, event: Event) -> Iterator[Changes]:
        names = self._events.announced(event.event_id)
        events = [event] if event.state == "active" else []
        if events and event.merger_jd:
            self._active[event.id] = event
            window = event.merger_jd, event.merger_jd + self._settings.admit_days
            seen, ra_deg, dec_deg = self._recent.passed(*window)
            hits = inside(self._region(event), pixels_at(ra_deg, dec_deg))
            names.update(seen[hit] for hit in hits.tolist())
        everything = [name.decode() for name in sorted(names)]
        for start in range(0, len(everything), LOOK_BACK_OBJECTS):
            object_ids = everything[start : start + LOOK_BACK_OBJECTS]
            curves = self._curves.load(object_ids)
            rulings = self._judge(events, object_ids, curves, np.zeros(len(curves)))
            unpaired = set(range(len(curves))).difference(ruling.curve for ruling in rulings)
            # The bare revision sorts before any order that a worker gives under it.
            reason = _NO_PAIR[event.state]
            rulings += [_Ruling(curve, event, f"{event.revision}/", reason) for curve in unpaired]
            yield self._register(rulings, object_ids, curves)

    def _refresh(self, state: State) -> None:
        if state != self._state:
            self._active = {
                each.id: each for each in self._events.events() if each.state == "active"
            }
            self._regions = {id: self._regions[id] for id in self._regions.keys() & self._active}
            self._state = state

    def _skymap_of(self, event: Event) -> SkyMap:
        return self._skymap(event.id)

    def _region(self, event: Event) -> Ints:
        if event.id not in self._regions:
            self._regions[event.id] = self._skymap_of(event).region(self._settings.credible_level)
        return self._regions[event.id]

    def _judge(
        self, events: list[Event], object_ids: Sequence[str], curves: Curves, alert_jd: Floats
    ) -> list[_Ruling]:
        merger_jd = np.array([event.merger_jd for event in events])
        pairs = events and find_pairs(
            curves, merger_jd, lambda index: self._region(events[index]), self._settings
        )
        if not pairs:
            return []
        evidence = weigh(curves.take(pairs.curves), merger_jd[pairs.events], self._settings)
        paired = [events[index] for index in pairs.events.tolist()]
        ranks = orders([event.revision for event in paired], evidence)
        failed: Reason = "detected_before_merger"
        rulings = [
            _Ruling(*pair, failed)
            for pair in zip(pairs.curves.tolist(), paired, ranks, strict=True)
        ]
        holds = evidence["secure"] == NONE
        # An alert after the event's window updates nothing, though its history can still withdraw.
        in_time = alert_jd[pairs.curves] <= merger_jd[pairs.events] + self._settings.follow_days
        (chosen,) = np.nonzero(holds & in_time)
        if len(chosen):
            winners = [rulings[index] for index in chosen.tolist()]
            matches = Matches(
                object_ids=[object_ids[ruling.curve] for ruling in winners],
                events=[ruling.event for ruling in winners],
                curves=curves.take(pairs.curves[chosen]),
                pixels=pairs.pixels[chosen],
                evidence=evidence[chosen],
                orders=[ruling.order for ruling in winners],
                origins=self._curves.origins(curves.points[evidence["basis"][chosen]]),
            )
            built = build_candidates(matches, self._skymap_of, self._classifier, self._hosts)
            for ruling, candidate in zip(winners, built, strict=True):
                ruling.outcome = candidate
        return [rulings[index] for index in np.flatnonzero(in_time | ~holds).tolist()]

    def _register(
        self, rulings: list[_Ruling], object_ids: Sequence[str], curves: Curves
    ) -> Changes:
        """Rulings on one event must be side by side, in the order of their curves."""
        groups = [
            (
                *key,
                [
                    (
                        object_ids[each.curve],
                        each.order,
                        b"" if isinstance(each.outcome, str) else msgspec.json.encode(each.outcome),
                    )
                    for each in group
                ],
            )
            for key, group in groupby(rulings, lambda r: (r.event.event_id, r.event.revision))
        ]
        replies = (reply for group in self._events.register(groups) for reply in group)
        changes = Changes()
        published: list[tuple[int, Candidate]] = []
        leaving: dict[str, dict[bytes, _Ruling]] = defaultdict(dict)
        for ruling, reply in zip(rulings, replies, strict=True):
            if isinstance(reply, bytes):
                leaving[ruling.event.id].setdefault(reply, ruling)
            elif reply and isinstance(ruling.outcome, Candidate):
                published.append((ruling.curve, ruling.outcome))
        for records in leaving.values():
            published += self._withdrawals(records, changes)
        # By alert, so that the output does not depend on where a batch ends.
        published.sort(key=lambda each: (each[0], each[1].event_id))
        packed = curves.take(np.array([curve for curve, _ in published], np.int64)).packed()
        changes.records = [
            (each, curve) for (_, each), curve in zip(published, packed, strict=True)
        ]
        return changes

    def _withdrawals(
        self, records: dict[bytes, _Ruling], changes: Changes
    ) -> Iterator[tuple[int, Candidate]]:
        """For one event: its candidates' last records, each with the ruling that ends it."""
        rulings = list(records.values())
        event = rulings[0].event
        announced = [msgspec.json.decode(record, type=Candidate) for record in records]
        changes.withdrawn += [
            (event.event_id, each.object_id, record)
            for each, record in zip(announced, records, strict=True)
        ]
        withdrawals = withdraw(
            announced,
            event,
            self._skymap_of(event) if event.state == "active" else None,
            [ruling.order for ruling in rulings],
            [ruling.outcome for ruling in rulings if isinstance(ruling.outcome, str)],
        )
        return zip((ruling.curve for ruling in rulings), withdrawals, strict=True)
