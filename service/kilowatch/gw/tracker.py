"""Keeps each event's candidates in step with its revisions and with the light curves.

A worker stores an alert and then reads the events; a notice is stored and then reads the alerts.
Whichever comes second sees both, so no pair is missed. Likewise, a detection before the merger is
stored and then the candidates are read, while a candidate is stored and then its curve is read.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby, pairwise
from operator import attrgetter

import msgspec
import numpy as np

from kilowatch.arrays import Floats
from kilowatch.classify.classifier import Classifier
from kilowatch.gw.active import ActiveEvents
from kilowatch.gw.candidates import Reason, withdraw
from kilowatch.gw.hosts import HostCatalogue
from kilowatch.gw.matching import admitting_alerts
from kilowatch.gw.regions import inside
from kilowatch.gw.rulings import Judge, Ruling
from kilowatch.gw.skymap import pixels_at
from kilowatch.gw.store import EventStore, StaleRevisionError, State, decode_candidate
from kilowatch.lightcurves.points import Curves
from kilowatch.lightcurves.recent import RecentAlerts
from kilowatch.lightcurves.store import CurveStore
from kilowatch.records import Candidate, Event
from kilowatch.settings import GwSettings

LOOK_BACK_OBJECTS = 2000  # judged at a time
_JUDGEMENT = attrgetter("object_id", "order", "json")
_NO_PAIR: dict[str, Reason] = {
    "active": "outside_localization",
    "skipped": "event_skipped",
    "retracted": "retracted",
}


@dataclass
class Changes:
    """What to publish, and what to settle in the store once it has been delivered."""

    keys: list[str]
    json: list[bytes]  # a Candidate for each key
    curves: list[bytes]  # likewise, packed; empty where the record before has it
    withdrawn: list[tuple[str, str, bytes]]

    def records(self) -> list[Candidate]:
        return list(map(decode_candidate, self.json))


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
        self._admit_days = settings.admit_days
        self._active = ActiveEvents(self._events, settings.credible_level)
        self._judge = Judge(self._events, self._curves, self._active, classifier, hosts, settings)

    def match(
        self, state: State, object_ids: Sequence[str], curves: Curves, alert_jd: Floats
    ) -> Changes:
        """Judge curves that have just been stored. `state` must have been read after that."""
        while True:
            try:
                events = self._active.as_of(state)
                return self._register(self._judge.rule(events, object_ids, curves, alert_jd))
            except StaleRevisionError:
                self._active.doubt()
                state = self._events.state()

    def look_back(self, event_id: str) -> Iterator[Changes]:
        """Judge again all that the event's stored revision could admit or withdraw."""
        while event := self._events.event(event_id):
            with suppress(StaleRevisionError):
                yield from self._look_back(event)
                break

    def _look_back(self, event: Event) -> Iterator[Changes]:
        announced = self._events.announced(event.event_id)
        names = set(announced)
        events = [event] if event.state == "active" else []
        if events and event.merger_jd:
            self._active.only(event)
            window = event.merger_jd, event.merger_jd + self._admit_days
            seen, ra_deg, dec_deg = self._recent.passed(*window)
            hits = inside(self._active.region(event), pixels_at(ra_deg, dec_deg))
            names.update(seen[hit] for hit in hits.tolist())
        everything = [name.decode() for name in sorted(names)]
        for start in range(0, len(everything), LOOK_BACK_OBJECTS):
            object_ids = everything[start : start + LOOK_BACK_OBJECTS]
            curves = self._curves.load(object_ids)
            rulings = self._judge.rule(events, object_ids, curves, np.zeros(len(curves)))
            ruled = {ruling.place for ruling in rulings}
            unpaired = [
                place
                for place, name in enumerate(object_ids)
                if place not in ruled and name.encode() in announced
            ]
            if events:
                unpaired = self._but_lost_curves(event, unpaired, object_ids, curves)
            # The bare revision sorts before any order that a worker gives under it.
            order, reason = f"{event.revision}/", _NO_PAIR[event.state]
            rulings += [
                Ruling(n, event, object_ids[n], order, curves.curve(n).tobytes(), reason)
                for n in unpaired
            ]
            yield self._register(rulings)

    def _but_lost_curves(
        self, event: Event, places: list[int], object_ids: Sequence[str], curves: Curves
    ) -> list[int]:
        """A candidate whose alerts the store has lost stands, if its record fits the revision."""
        records = self._events.candidates_among(event.event_id, [object_ids[n] for n in places])
        lost = {
            place: record
            for place, record in zip(places, records, strict=True)
            if record
            and record.jd > (event.merger_jd or 0)
            and not len(admitting_alerts(curves.curve(place), 0, record.jd))
        }
        positions = np.array([(each.ra, each.dec) for each in lost.values()]).reshape(-1, 2)
        standing = np.array(list(lost))[inside(self._active.region(event), pixels_at(*positions.T))]
        return sorted(set(places).difference(standing.tolist()))

    def _note(self, rulings: list[Ruling]) -> Iterator[tuple[Ruling, int | bytes]]:
        """Each with the store's reply."""
        groups = [
            (*key, list(map(_JUDGEMENT, group)))
            for key, group in groupby(rulings, attrgetter("event.event_id", "event.revision"))
        ]
        return zip(rulings, self._events.register(groups), strict=True)

    def _register(self, rulings: list[Ruling]) -> Changes:
        replies = list(self._note(rulings))
        published = [ruling for ruling, reply in replies if reply == 1]
        if published:
            replies += self._note(self._judge.refuted_meanwhile(published))
        leaving: dict[str, dict[bytes, Ruling]] = defaultdict(dict)
        for ruling, reply in replies:
            if isinstance(reply, bytes):
                leaving[ruling.event.id].setdefault(reply, ruling)
        for records in leaving.values():
            published += self._withdrawals(records)
        # By alert, so that the output does not depend on where a batch ends.
        published.sort(key=attrgetter("place", "event.event_id"))
        curves = [b"", *(ruling.curve for ruling in published)]
        return Changes(
            [f"{ruling.event.event_id}/{ruling.object_id}" for ruling in published],
            [ruling.json for ruling in published],
            [b"" if curve is before else curve for before, curve in pairwise(curves)],
            [
                (ruling.event.event_id, ruling.object_id, record)
                for records in leaving.values()
                for record, ruling in records.items()
            ],
        )

    def _withdrawals(self, records: dict[bytes, Ruling]) -> list[Ruling]:
        """For one event: the rulings that end its candidates, each given the record to publish."""
        rulings = list(records.values())
        event = rulings[0].event
        withdrawals = withdraw(
            list(map(decode_candidate, records)),
            event,
            self._active.skymap(event) if event.state == "active" else None,
            [ruling.order for ruling in rulings],
            [ruling.reason for ruling in rulings],
        )
        for ruling, withdrawal in zip(rulings, withdrawals, strict=True):
            ruling.json = msgspec.json.encode(withdrawal)
        return rulings
