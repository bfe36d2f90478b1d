"""Events and their candidates in Redis. All keys share one slot, so a script may use any.

Workers race each other, so each write is conditional. An event keeps its greatest revision.
An object keeps its greatest order, and takes none that was judged against an old revision.
"""

import uuid
from collections.abc import Collection, Sequence
from itertools import compress
from typing import NamedTuple

import msgspec

from kilowatch.gw.registration import Group, registration
from kilowatch.gw.skymap import SkyMap
from kilowatch.lightcurves.database import Database, script, seconds
from kilowatch.records import Candidate, Event
from kilowatch.settings import GwSettings

KEEP_AFTER_FOLLOW_DAYS = 30  # updates of a map can come weeks late

_PUT_EVENT = """
local event, ids, state = unpack(KEYS)
local id, revision, record, skymap, lifetime, version = unpack(ARGV)
if revision < (redis.call('HGET', event, 'revision') or '') then return 0 end
redis.call('HSET', event, 'revision', revision, 'record', record, 'skymap', skymap)
if lifetime == '0' then redis.call('PERSIST', event) else redis.call('EXPIRE', event, lifetime) end
redis.call('SADD', ids, id)
redis.call('HSET', state, 'version', version)
return 1
"""

_RECORDS_OF = """
local found = {}
for n, object in ipairs(ARGV) do
  found[n] = redis.call('HGET', KEYS[2], redis.call('HGET', KEYS[1], object) or '')
end
return found
"""

_SETTLE = """
if redis.call('HGET', KEYS[1], ARGV[1]) == ARGV[2] then redis.call('HDEL', KEYS[1], ARGV[1]) end
"""

_FORGET_IF_DELETED = """
if redis.call('EXISTS', KEYS[1]) == 0 then redis.call('SREM', KEYS[2], ARGV[1]) end
"""

_FINISH_RESTORE = """
if redis.call('HGET', KEYS[1], 'restoring') ~= ARGV[1] then return 0 end
redis.call('HSET', KEYS[1], 'epoch', ARGV[1])
return 1
"""

decode_candidate = msgspec.json.Decoder(Candidate).decode


class State(NamedTuple):
    epoch: bytes | None  # changes when the store is lost; None until it has been restored
    version: bytes | None  # changes with every event


class StaleRevisionError(Exception):
    """The event changed after it was read: read it again, and judge again."""


class EventStore:
    def __init__(self, database: Database, settings: GwSettings) -> None:
        self._database = database
        self._lifetime_s = seconds(settings.follow_days + KEEP_AFTER_FOLLOW_DAYS)

    def _key(self, *parts: str) -> str:
        return ":".join((self._database.prefix, "{gw}", *parts))

    def state(self) -> State:
        return State(*self._database.call("HMGET", self._key("state"), "epoch", "version"))

    def begin_restore(self) -> bytes:
        key = self._key("state")
        mark = [("HSETNX", key, "restoring", uuid.uuid4().hex), ("HGET", key, "restoring")]
        return self._database.run(mark)[1] or b""

    def finish_restore(self, mark: bytes) -> None:
        """Has no effect if the store was lost again since `begin_restore`."""
        self._database.call(*script(_FINISH_RESTORE, [self._key("state")], [mark]))

    def last_watch(self) -> tuple[str, int]:
        """As given to `note_watch`; at first "" and 0."""
        servers, unix_s = self._database.call("HMGET", self._key("state"), "servers", "watched")
        return (servers or b"").decode(), int(unix_s or 0)

    def note_watch(self, servers: str, unix_s: int) -> None:
        self._database.call("HSET", self._key("state"), "servers", servers, "watched", unix_s)

    def require_writable(self) -> None:
        """This writes nothing, but a store that is full or read-only refuses it."""
        self._database.call("SET", self._key("never"), "", "XX")

    def put(self, event: Event, skymap: SkyMap | None) -> bool:
        """False if a later revision is in force. A retraction is kept for ever."""
        keys = [self._key("event", event.event_id), self._key("ids"), self._key("state")]
        arguments = (
            event.event_id,
            event.revision,
            msgspec.json.encode(event),
            skymap.to_bytes() if skymap else b"",
            0 if event.state == "retracted" else self._lifetime_s,
            uuid.uuid4().hex,
        )
        return bool(self._database.call(*script(_PUT_EVENT, keys, arguments)))

    def events(self) -> list[Event]:
        """The revisions in force, by id."""
        ids = sorted(name.decode() for name in self._database.call("SMEMBERS", self._key("ids")))
        records = self._database.run([("HGET", self._key("event", name), "record") for name in ids])
        self._database.run(
            [
                script(_FORGET_IF_DELETED, [self._key("event", name), self._key("ids")], [name])
                for name, record in zip(ids, records, strict=True)
                if not record
            ]
        )
        return [msgspec.json.decode(record, type=Event) for record in records if record]

    def event(self, event_id: str) -> Event | None:
        record = self._database.call("HGET", self._key("event", event_id), "record")
        return msgspec.json.decode(record, type=Event) if record else None

    def skymap(self, event: Event) -> SkyMap:
        key = self._key("event", event.event_id)
        revision, skymap = self._database.call("HMGET", key, "revision", "skymap")
        if revision != event.revision.encode():
            raise StaleRevisionError
        return SkyMap.from_bytes(skymap)

    def candidates(self, event_id: str) -> list[Candidate]:
        """The active ones, in the order in which to observe."""
        records = self._database.call("HVALS", self._key("records", event_id))
        found = [decode_candidate(record) for record in records]
        return sorted(found, key=lambda each: (-each.gw_priority, each.object_id))

    def candidate(self, event_id: str, object_id: str) -> Candidate | None:
        return self.candidates_among(event_id, [object_id])[0]

    def candidates_among(self, event_id: str, object_ids: Sequence[str]) -> list[Candidate | None]:
        keys = [self._key(name, event_id) for name in ("orders", "records")]
        records = self._database.call(*script(_RECORDS_OF, keys, object_ids)) if object_ids else []
        return [decode_candidate(each) if each else None for each in records]

    def count_candidates(self, event_ids: Sequence[str]) -> list[int]:
        return self._database.run([("HLEN", self._key("records", name)) for name in event_ids])

    def announced(self, event_id: str) -> set[bytes]:
        """The objects that a reader may take for candidates."""
        # In this order, an object that is being withdrawn meanwhile is seen at least once.
        keys = [self._key(name, event_id) for name in ("records", "leaving")]
        fields, leaving = self._database.run([("HKEYS", key) for key in keys])
        return {*(field.rpartition(b" ")[0] for field in fields), *leaving}

    def ever_candidates(self, object_ids: Collection[str]) -> set[str]:
        """Those of the objects that have been a candidate of any event that is still stored."""
        if not object_ids:
            return set()
        times = self._database.call("ZMSCORE", self._key("ever"), *object_ids)
        return set(compress(object_ids, times))

    def register(self, judgements: Sequence[Group]) -> list[int | bytes]:
        """Note judgements before publishing them.

        The reply to each is 1 to publish its record, an earlier record to withdraw, or 0.
        """
        if not judgements:
            return []
        commands = registration(judgements, self._key, self._lifetime_s)
        replies: list[int | bytes] | None = self._database.run(commands, atomic=True)[-1]
        if replies is None:
            raise StaleRevisionError
        return replies

    def settle(self, withdrawn: Sequence[tuple[str, str, bytes]]) -> None:
        """The withdrawal of each (event id, object id, earlier record) has been delivered."""
        self._database.run(
            [
                script(_SETTLE, [self._key("leaving", event_id)], [object_id, record])
                for event_id, object_id, record in withdrawn
            ]
        )
