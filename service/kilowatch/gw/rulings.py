"""Rulings on pairs of an event and an object: a candidate's record, or why it is none."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress, repeat

import msgspec
import numpy as np

from kilowatch.arrays import Floats, Ints, Records
from kilowatch.classify.classifier import Classifier
from kilowatch.gw.active import ActiveEvents
from kilowatch.gw.candidates import Matches, Reason, build_candidates
from kilowatch.gw.hosts import HostCatalogue
from kilowatch.gw.matching import NONE, find_pairs, orders, weigh
from kilowatch.gw.store import EventStore
from kilowatch.lightcurves.points import Curves
from kilowatch.lightcurves.store import CurveStore
from kilowatch.records import Event
from kilowatch.settings import GwSettings


class Ruling(msgspec.Struct, gc=False):
    place: int  # of its alert in the batch
    event: Event
    object_id: str
    order: str
    curve: bytes  # packed
    reason: Reason  # why it is no candidate, unless it has a record
    json: bytes = b""  # its Candidate


def _tally(events: list[Event], indices: Ints) -> tuple[list[Event], Ints]:
    """The events that the indices name, and how often."""
    counts = np.bincount(indices)
    return list(compress(events, counts.tolist())), counts[counts > 0]


def _refutations(
    places: list[int],
    events: list[Event],
    object_ids: list[str],
    packed: list[bytes],
    evidence: Records,
) -> list[Ruling]:
    ranks = orders([event.revision for event in events], evidence)
    reason: Reason = "detected_before_merger"
    return list(map(Ruling, places, events, object_ids, ranks, packed, repeat(reason)))


def _packed(curves: Curves, chosen: Ints) -> list[bytes]:
    """A curve that is chosen for several events is packed once."""
    distinct, copies = np.unique(chosen, return_inverse=True)
    return list(map(curves.take(distinct).packed().__getitem__, copies.tolist()))


@dataclass(frozen=True)
class Judge:
    """It reads the stores, and writes nothing."""

    events: EventStore
    curves: CurveStore
    active: ActiveEvents
    classifier: Classifier
    hosts: HostCatalogue
    settings: GwSettings

    def rule(
        self, events: list[Event], object_ids: Sequence[str], curves: Curves, alert_jd: Floats
    ) -> list[Ruling]:
        """By event, and then in the order of the curves."""
        if not events:
            return []
        merger_jd = np.array([event.merger_jd for event in events])
        pairs = find_pairs(
            curves,
            merger_jd,
            lambda chosen: self.active.regions([events[index] for index in chosen]),
            self.settings,
        )
        if not len(pairs.curves):
            return []
        evidence = weigh(curves.take(pairs.curves), merger_jd[pairs.events], self.settings)
        names = np.array(object_ids, object)[pairs.curves]
        refuted = evidence["secure"] != NONE
        # An alert after the event's window updates nothing, though its history can still withdraw.
        in_time = alert_jd[pairs.curves] <= merger_jd[pairs.events] + self.settings.follow_days
        admitted = in_time & ~refuted
        # Most refuted objects never were candidates, and need no ruling.
        doubted, ruled = set(names[refuted].tolist()), admitted.copy()
        if known := self.events.ever_candidates(doubted) | doubted.intersection(names[admitted]):
            ruled |= refuted & [name in known for name in names]

        paired = [events[index] for index in pairs.events[ruled].tolist()]
        places = pairs.curves[ruled]
        rulings = _refutations(
            places.tolist(), paired, names[ruled].tolist(), _packed(curves, places), evidence[ruled]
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
                origins=self.curves.origins(curves.points.take(evidence["basis"])),
            )
            built = build_candidates(matches, self.active.skymap, self.classifier, self.hosts)
            for ruling, candidate in zip(winners, built, strict=True):
                ruling.json = msgspec.json.encode(candidate)
        return rulings

    def refuted_meanwhile(self, rulings: list[Ruling]) -> list[Ruling]:
        """Those that the curves now stored refute, by what another worker has added."""
        numbers: dict[str, int] = {}
        owners = [numbers.setdefault(each.object_id, len(numbers)) for each in rulings]
        curves = self.curves.load(list(numbers)).take(np.array(owners, np.int64))
        merger_jd = np.array([each.event.merger_jd for each in rulings])
        evidence = weigh(curves, merger_jd, self.settings)
        refuted = evidence["secure"] != NONE
        if not (late := list(compress(rulings, refuted.tolist()))):
            return []
        columns = zip(*((each.place, each.event, each.object_id) for each in late), strict=True)
        places, events, object_ids = map(list, columns)
        packed = curves.take(refuted).packed()
        return _refutations(places, events, object_ids, packed, evidence[refuted])
