"""Keeps each event's candidates in step with its revisions and with the light curves.

A worker stores an alert and then reads the events; a notice is stored and then reads the alerts.
Whichever comes second sees both, so no pair is missed. Likewise, a detection before the merger is
stored and then the candidates are read, while a candidate is stored and then its curve is read.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import compress, groupby, repeat
from operator import attrgetter
from typing import cast

import msgspec
import numpy as np

from kilowatch.arrays import Floats, Ints, Records
from kilowatch.classify.classifier import Classifier
from kilowatch.gw.candidates import Matches, Reason, build_candidates, withdraw
from kilowatch.gw.hosts import HostCatalogue
from kilowatch.gw.matching import NONE, admitting_alerts, find_pairs, orders, weigh
from kilowatch.gw.regions import Regions, inside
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


class _Ruling(msgspec.Struct, gc=False):
    place: int  # of its alert in the batch
    event: Event
    object_id: str
    order: str
    curve: bytes  # packed
    outcome: Candidate | Reason
    json: bytes = b""  # of a Candidate


@dataclass
class Changes:
    """What to publish, and what to settle in the store once it has been delivered."""

    records: list[Candidate] = field(default_factory=list)
    json: list[bytes] = field(default_factory=list)  # of each record
    curves: list[bytes] = field(default_factory=list)  # likewise, packed
    withdrawn: list[tuple[str, str, bytes]] = field(default_factory=list)


_JUDGEMENT = attrgetter("object_id", "order", "json")
_encode = msgspec.json.Encoder().encode


def _tally(events: list[Event], indices: Ints) -> tuple[list[Event], Ints]:
    """The events that the indices name, and how often."""
    counts = np.bincount(indices)
    return list(compress(events, counts.tolist())), counts[counts > 0]


def _refutations(
    places: list[int], events: list[Event], object_ids: list[str], curves: Curves, evidence: Records
) -> list[_Ruling]:
    ranks = orders([event.revision for event in events], evidence)
    reason: Reason = "detected_before_merger"
    return list(map(_Ruling, places, events, object_ids, ranks, curves.packed(), repeat(reason)))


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
        self._index = lru_cache(2)(lambda ids: Regions.of([self._region(id) for id in ids]))
        self._skymap = lru_cache(MAPS_IN_MEMORY)(lambda id: self._events.skymap(self._active[id]))

    def match(
        self, state: State, object_ids: Sequence[str], curves: Curves, alert_jd: Floats
    ) -> Changes:
        """Judge curves that have just been stored. `state` must have been read after that."""
        while True:
            self._refresh(state)
            try:
                events = list(self._active.values())
                return self._register(self._judge(events, object_ids, curves, alert_jd))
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
        announced = self._events.announced(event.event_id)
        names = set(announced)
        events = [event] if event.state == "active" else []
        if events and event.merger_jd:
            self._active[event.id] = event
            window = event.merger_jd, event.merger_jd + self._settings.admit_days
            seen, ra_deg, dec_deg = self._recent.passed(*window)
            hits = inside(self._region(event.id), pixels_at(ra_deg, dec_deg))
            names.update(seen[hit] for hit in hits.tolist())
        everything = [name.decode() for name in sorted(names)]
        for start in range(0, len(everything), LOOK_BACK_OBJECTS):
            object_ids = everything[start : start + LOOK_BACK_OBJECTS]
            curves = self._curves.load(object_ids)
            rulings = self._judge(events, object_ids, curves, np.zeros(len(curves)))
            ruled = {ruling.place for ruling in rulings}
            unpaired = [
                place
                for place, name in enumerate(object_ids)
                if place not in ruled and name.encode() in announced
            ]
            if events:
                unpaired = self._but_lost_curves(event, unpaired, object_ids, curves)
            # The bare revision sorts before any order that a worker gives under it.
            order, reason, packed = f"{event.revision}/", _NO_PAIR[event.state], curves.packed()
            rulings += [
                _Ruling(place, event, object_ids[place], order, packed[place], reason)
                for place in unpaired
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
        standing = np.array(list(lost))[inside(self._region(event.id), pixels_at(*positions.T))]
        return sorted(set(places).difference(standing.tolist()))

    def _refresh(self, state: State) -> None:
        if state != self._state:
            self._active = {
                each.id: each for each in self._events.events() if each.state == "active"
            }
            self._regions = {id: self._regions[id] for id in self._regions.keys() & self._active}
            self._state = state

    def _skymap_of(self, event: Event) -> SkyMap:
        return self._skymap(event.id)

    def _region(self, id: str) -> Ints:
        if id not in self._regions:
            self._regions[id] = self._skymap(id).region(self._settings.credible_level)
        return self._regions[id]

    def _judge(
        self, events: list[Event], object_ids: Sequence[str], curves: Curves, alert_jd: Floats
    ) -> list[_Ruling]:
        """By event, and then in the order of the curves."""
        if not events:
            return []
        merger_jd = np.array([event.merger_jd for event in events])
        pairs = find_pairs(
            curves,
            merger_jd,
            lambda chosen: self._index(tuple([events[index].id for index in chosen])),
            self._settings,
        )
        if not len(pairs.curves):
            return []
        evidence = weigh(curves.take(pairs.curves), merger_jd[pairs.events], self._settings)
        names = np.array(object_ids, object)[pairs.curves]
        refuted = evidence["secure"] != NONE
        # An alert after the event's window updates nothing, though its history can still withdraw.
        in_time = alert_jd[pairs.curves] <= merger_jd[pairs.events] + self._settings.follow_days
        admitted = in_time & ~refuted
        # Most refuted objects never were candidates, and need no ruling.
        doubted, ruled = set(names[refuted].tolist()), admitted.copy()
        if known := self._events.ever_candidates(doubted) | doubted.intersection(names[admitted]):
            ruled |= refuted & [name in known for name in names]

        paired = [events[index] for index in pairs.events[ruled].tolist()]
        places = pairs.curves[ruled]
        rulings = _refutations(
            places.tolist(), paired, names[ruled].tolist(), curves.take(places), evidence[ruled]
        )
        if winners := list(compress(rulings, admitted[ruled].tolist())):
            evidence = evidence[admitted]
            matches = Matches(
                names[admitted].tolist(),
                *_tally(events, pairs.events[admitted]),
                curves=curves.take(pairs.curves[admitted]),
                pixels=pairs.pixels[admitted],
                evidence=evidence,
                orders=[ruling.order for ruling in winners],
                origins=self._curves.origins(curves.points.take(evidence["basis"])),
            )
            built = build_candidates(matches, self._skymap_of, self._classifier, self._hosts)
            for ruling, candidate in zip(winners, built, strict=True):
                ruling.outcome, ruling.json = candidate, _encode(candidate)
        return rulings

    def _refuted_meanwhile(self, rulings: list[_Ruling]) -> list[_Ruling]:
        """Those that the curves now stored refute, by what another worker has added."""
        numbers: dict[str, int] = {}
        owners = [numbers.setdefault(each.object_id, len(numbers)) for each in rulings]
        curves = self._curves.load(list(numbers)).take(np.array(owners, np.int64))
        merger_jd = np.array([each.event.merger_jd for each in rulings])
        evidence = weigh(curves, merger_jd, self._settings)
        refuted = evidence["secure"] != NONE
        if not (late := list(compress(rulings, refuted.tolist()))):
            return []
        columns = zip(*((each.place, each.event, each.object_id) for each in late), strict=True)
        places, events, object_ids = map(list, columns)
        return _refutations(places, events, object_ids, curves.take(refuted), evidence[refuted])

    def _note(self, rulings: list[_Ruling]) -> Iterator[tuple[_Ruling, int | bytes]]:
        """Each with the store's reply."""
        groups = [
            (*key, list(map(_JUDGEMENT, group)))
            for key, group in groupby(rulings, attrgetter("event.event_id", "event.revision"))
        ]
        return zip(rulings, self._events.register(groups), strict=True)

    def _register(self, rulings: list[_Ruling]) -> Changes:
        replies = list(self._note(rulings))
        published = [ruling for ruling, reply in replies if reply == 1]
        if published:
            replies += self._note(self._refuted_meanwhile(published))
        leaving: dict[str, dict[bytes, _Ruling]] = defaultdict(dict)
        for ruling, reply in replies:
            if isinstance(reply, bytes):
                leaving[ruling.event.id].setdefault(reply, ruling)
        for records in leaving.values():
            published += self._withdrawals(records)
        # By alert, so that the output does not depend on where a batch ends.
        published.sort(key=attrgetter("place", "event.event_id"))
        return Changes(
            [cast(Candidate, ruling.outcome) for ruling in published],
            [ruling.json for ruling in published],
            [ruling.curve for ruling in published],
            [
                (ruling.event.event_id, ruling.object_id, record)
                for records in leaving.values()
                for record, ruling in records.items()
            ],
        )

    def _withdrawals(self, records: dict[bytes, _Ruling]) -> list[_Ruling]:
        """For one event: the rulings that end its candidates, each given the record to publish."""
        rulings = list(records.values())
        event = rulings[0].event
        withdrawals = withdraw(
            [msgspec.json.decode(record, type=Candidate) for record in records],
            event,
            self._skymap_of(event) if event.state == "active" else None,
            [ruling.order for ruling in rulings],
            [ruling.outcome for ruling in rulings if isinstance(ruling.outcome, str)],
        )
        for ruling, withdrawal in zip(rulings, withdrawals, strict=True):
            ruling.outcome, ruling.json = withdrawal, _encode(withdrawal)
        return rulings
