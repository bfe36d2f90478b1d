"""What each page says, read from the store when it is asked for."""

import heapq
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from kilowatch.board.charts import lay_out
from kilowatch.board.priorities import PriorityFollower
from kilowatch.board.sky import Sky, draw_sky
from kilowatch.classify.verdicts import veto_names
from kilowatch.errors import KilowatchError
from kilowatch.gw.priority import event_factor
from kilowatch.gw.store import StaleRevisionError
from kilowatch.gw.watch import state_at
from kilowatch.lightcurves.points import ALERT
from kilowatch.records import Candidate, Event, Verdict
from kilowatch.settings import Settings
from kilowatch.stream.connect import Store
from kilowatch.stream.explain import explain
from kilowatch.stream.science import Science
from kilowatch.times import jd_from_unix

TOP_EVENTS = 6
TOP_CANDIDATES = 5
TOP_PRIORITIES = 20
_MOST_CHECKED = 500  # for a later veto
_SKIES_KEPT = 64  # about 200 kB each

Page = dict[str, Any]


class UnknownEventError(KilowatchError):
    pass


class Clock(NamedTuple):
    latest_alert_jd: float | None
    now_jd: float  # in a simulation, the latest alert's


@dataclass(frozen=True)
class EventSummary:
    event: Event
    state: str  # the event's own, or `expired`
    candidates: list[Candidate]
    coverage: float | None  # the share of the probability that has sent any alert, if worked out


class Pages:
    """Safe to share between threads."""

    def __init__(
        self, settings: Settings, store: Store, follower: PriorityFollower, *, simulated: bool
    ) -> None:
        self.settings, self.follower, self.simulated = settings, follower, simulated
        self._store, self._science = store, Science.load(settings)
        self._sky = lru_cache(_SKIES_KEPT)(self._draw_sky)

    def clock(self) -> Clock:
        self._store.check_format(claim=False)
        latest_jd = self._store.recent.latest_jd()
        now_jd = latest_jd if self.simulated and latest_jd else jd_from_unix(time.time())
        return Clock(latest_jd, now_jd)

    def _draw_sky(self, event_id: str, revision: str) -> Sky:
        event = self._event(event_id)
        if event.revision != revision:
            raise StaleRevisionError
        return draw_sky(self._store.events.skymap(event), self.settings.gw.credible_level)

    def _event(self, event_id: str) -> Event:
        if event := self._store.events.event(event_id):
            return event
        raise UnknownEventError(f"{event_id!r} is not a known event, or has left the store.")

    def _coverage(self, event: Event, merger_jd: float) -> float:
        sky = self._sky(event.event_id, event.revision)
        stop_jd = merger_jd + self.settings.gw.admit_days
        return float(self._store.recent.covered(sky.ra_deg, sky.dec_deg, merger_jd, stop_jd).mean())

    def candidates(self, event_id: str) -> list[Candidate]:
        # A retraction is stored a moment before its candidates are withdrawn.
        is_matched = self._event(event_id).state == "active"
        return self._store.events.candidates(event_id) if is_matched else []

    def overview(self, clock: Clock) -> Page:
        events = sorted(self._store.events.events(), key=lambda event: -(event.merger_jd or 0))
        states = [state_at(event, clock.latest_alert_jd, self.settings.gw) for event in events]
        active = [event for event, state in zip(events, states, strict=True) if state == "active"]
        active.sort(key=lambda event: (event.mock, -round(event_factor(event), 1)))
        leading = [self._summary(event, "active") for event in active[:TOP_EVENTS]]
        others = [
            EventSummary(event, "active", self.candidates(event.event_id), None)
            for event in active[TOP_EVENTS:]
        ]
        # A mock event must neither take the telescope nor hide an object from the other list.
        real = [
            each.candidates for each in leading + others if self.simulated or not each.event.mock
        ]
        return {
            "leading": leading,
            "others": others,
            "over": [pair for pair in zip(events, states, strict=True) if pair[1] != "active"],
            "best": _best_objects(real),
            **self._priorities(clock, {each.object_id for ranked in real for each in ranked}),
        }

    def _summary(self, event: Event, state: str) -> EventSummary:
        merger_jd = event.merger_jd if state == "active" else None
        coverage = self._coverage(event, merger_jd) if merger_jd else None
        return EventSummary(event, state, self.candidates(event.event_id), coverage)

    def _priorities(self, clock: Clock, matched: Collection[str]) -> Page:
        since_jd = self.follower.window_start_jd(clock.latest_alert_jd or clock.now_jd)
        ranked = self.follower.best.ranked(since_jd, len(matched) + _MOST_CHECKED)
        unmatched = [verdict for verdict in ranked if verdict.object_id not in matched]
        standing: list[Verdict] = []
        vetoed: list[tuple[Verdict, tuple[str, ...]]] = []
        while unmatched and (wanted := TOP_PRIORITIES - len(standing)):
            batch, unmatched = unmatched[:wanted], unmatched[wanted:]
            for verdict, vetoes in zip(batch, self._later_vetoes(batch), strict=True):
                if vetoes:
                    vetoed.append((verdict, vetoes))
                else:
                    standing.append(verdict)
        return {"priorities": standing, "vetoed": vetoed[:TOP_PRIORITIES], "since_jd": since_jd}

    def _later_vetoes(self, verdicts: Sequence[Verdict]) -> list[tuple[str, ...]]:
        """Those of each object's latest alert, which the priority topic never carries."""
        curves = self._store.curves.load([verdict.object_id for verdict in verdicts])
        found = []
        for index, verdict in enumerate(verdicts):
            curve = curves.curve(index)
            latest = curve[(curve["kind"] == ALERT) & (curve["jd"] > verdict.jd + 1e-6)][-1:]
            found.append(veto_names(int(np.sum(latest["vetoes"]))))
        return found

    def event(self, clock: Clock, event_id: str) -> Page:
        event = self._event(event_id)
        summary = self._summary(event, state_at(event, clock.latest_alert_jd, self.settings.gw))
        has_map = event.state == "active"
        drawings = self._sky(event_id, event.revision).drawings if has_map else []
        return {"summary": summary, "drawings": drawings}

    def object(self, clock: Clock, object_id: str, last_days: float) -> Page:
        found = explain(object_id, self.settings, self._science, self._store)
        events = [self._event(each.event_id) for each in found.events if each.is_candidate]
        mergers = {event.event_id: event.merger_jd for event in events if event.merger_jd}
        return {
            "found": found,
            "charts": lay_out(found.points, found.verdicts, mergers, last_days),
            "mock_ids": {event.event_id for event in events if event.mock},
            "states": {
                event.event_id: state_at(event, clock.latest_alert_jd, self.settings.gw)
                for event in events
            },
        }


def _best_objects(rankings: Sequence[list[Candidate]]) -> list[Candidate]:
    """An object in several events stands once, with its highest priority."""
    best: dict[str, Candidate] = {}
    tops = (ranked[:TOP_CANDIDATES] for ranked in rankings)
    for candidate in heapq.merge(*tops, key=lambda each: -each.gw_priority):
        best.setdefault(candidate.object_id, candidate)
    return list(best.values())[:TOP_CANDIDATES]
