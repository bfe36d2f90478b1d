"""The active events and their maps, as one thread last read them from the store."""

from collections.abc import Sequence
from functools import lru_cache

from kilowatch.arrays import Ints
from kilowatch.gw.regions import Regions
from kilowatch.gw.skymap import SkyMap
from kilowatch.gw.store import EventStore, State
from kilowatch.records import Event

MAPS_IN_MEMORY = 64


class ActiveEvents:
    """A map is read when it is first needed, which raises StaleRevisionError if it has changed."""

    def __init__(self, store: EventStore, credible_level: float) -> None:
        self._store, self._credible_level = store, credible_level
        self._state: State | None = None
        self._events: dict[str, Event] = {}  # by the id of the revision, as are the others
        self._regions: dict[str, Ints] = {}
        self._skymap = lru_cache(MAPS_IN_MEMORY)(lambda id: store.skymap(self._events[id]))
        self._index = lru_cache(2)(
            lambda ids: Regions.of([self.region(self._events[id]) for id in ids])
        )

    def as_of(self, state: State) -> list[Event]:
        if state != self._state:
            self._events = {
                each.id: each for each in self._store.events() if each.state == "active"
            }
            self._regions = {id: self._regions[id] for id in self._regions.keys() & self._events}
            self._state = state
        return list(self._events.values())

    def doubt(self) -> None:
        """Read the events again next time, whatever the state."""
        self._state = None

    def only(self, event: Event) -> None:
        """For a thread that works through one revision, and needs no earlier map again."""
        self._state, self._events, self._regions = None, {event.id: event}, {}
        self._skymap.cache_clear()

    def skymap(self, event: Event) -> SkyMap:
        return self._skymap(event.id)

    def region(self, event: Event) -> Ints:
        if event.id not in self._regions:
            self._regions[event.id] = self.skymap(event).region(self._credible_level)
        return self._regions[event.id]

    def regions(self, events: Sequence[Event]) -> Regions:
        return self._index(tuple([event.id for event in events]))
