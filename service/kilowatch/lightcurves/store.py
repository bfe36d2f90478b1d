"""Light curves in Redis.

An object is one string: a checksum, the vetting values of its latest alert, and its points. A
worker merges in memory, and the server takes the result only if the checksum is still the one
that was read. So the merge is atomic, and is written once.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np
from isal.isal_zlib import crc32

from kilowatch.alerts.vetting import VETTING_VALUES
from kilowatch.arrays import Records
from kilowatch.lightcurves.database import Database, script, seconds
from kilowatch.lightcurves.merge import grow_curves
from kilowatch.lightcurves.points import PASSED, Curves, is_follow_up
from kilowatch.settings import StoreSettings

# Keys share this many hash tags, so that a batch needs few commands, on a cluster too.
SHARDS = 16
ORIGIN_NUMBERS = 2**30
CHECKSUM_BYTES = 4
POINTS_OFFSET = CHECKSUM_BYTES + VETTING_VALUES.itemsize
NO_VETTING = bytes(VETTING_VALUES.itemsize)
# For each shard in use, its objects' places in a list of names, and their keys.
_Shards = list[tuple[list[int], list[str]]]

# Three arguments a key: the checksum that was read, the new value, its lifetime.
_SWAP = """
local changed = {}
for n, key in ipairs(KEYS) do
  if redis.call('GETRANGE', key, '0', '3') == ARGV[3 * n - 2] then
    redis.call('SET', key, ARGV[3 * n - 1], 'EX', ARGV[3 * n])
  else
    changed[#changed + 1] = n
  end
end
return changed
"""


def _curves(values: Sequence[bytes]) -> Curves:
    return Curves.unpacked([value[POINTS_OFFSET:] for value in values])


def _origin_number(origin: str) -> int:
    return int(crc32(origin.encode())) % ORIGIN_NUMBERS


def stamp(origin: str, unix_seconds: int) -> int:
    """What a follow-up point holds in place of a candid. A correction is later, and so wins."""
    return unix_seconds * ORIGIN_NUMBERS + _origin_number(origin)


class CurveStore:
    def __init__(self, database: Database, settings: StoreSettings) -> None:
        self._database = database
        self._key_starts = [f"{database.prefix}:{{{shard}}}:" for shard in range(SHARDS)]
        self._origins_key = f"{database.prefix}:origins"
        self._receipts_key = f"{database.prefix}:receipt:"
        self._lifetimes = [
            b"%d" % seconds(days) for days in (settings.keep_vetoed_days, settings.keep_passed_days)
        ]

    def load(self, object_ids: Sequence[str]) -> Curves:
        """An unknown object has an empty curve."""
        return _curves(self._read(self._shards(object_ids)))

    def latest_vetting(self, object_id: str) -> Records | None:
        values = self._read(self._shards([object_id]))[0][CHECKSUM_BYTES:POINTS_OFFSET]
        return None if values in (b"", NO_VETTING) else np.frombuffer(values, VETTING_VALUES)[0]

    def merge(
        self, object_ids: Sequence[str], additions: Curves, vetting: Records | None = None
    ) -> Curves:
        """Add each group of points to its object. Returns the curve just after each addition."""
        owner_of: dict[str, int] = {}
        owners = [owner_of.setdefault(name, len(owner_of)) for name in object_ids]
        names = list(owner_of)
        last_steps = np.array(list({owner: n for n, owner in enumerate(owners)}.values()), np.int64)
        new_vetting = [NO_VETTING] * len(names)
        if vetting is not None:
            for owner, values in zip(
                owners, vetting.view(f"V{vetting.itemsize}").tolist(), strict=True
            ):
                new_vetting[owner] = max(new_vetting[owner], values)

        unwritten, shards = list(range(len(names))), self._shards(names)
        stored = self._read(shards)
        while True:
            grown = grow_curves(_curves(stored), additions, np.array(owners, np.int64))
            final = grown.take(last_steps[unwritten])
            swaps = self._swaps(
                final, [stored[n] for n in unwritten], [new_vetting[n] for n in unwritten]
            )
            unwritten = [unwritten[n] for n in self._write(shards, list(swaps))]
            if not unwritten:
                return grown
            shards = self._shards([names[n] for n in unwritten])
            for owner, value in zip(unwritten, self._read(shards), strict=True):
                stored[owner] = value

    def add_origins(self, origins: set[str]) -> None:
        self._database.run([("HSET", self._origins_key, _origin_number(o), o) for o in origins])

    def origins(self, points: Records) -> list[str]:
        """Who measured each point."""
        origins = ["ZTF"] * len(points)
        if len(places := np.flatnonzero(is_follow_up(points))):
            names = self._database.call("HGETALL", self._origins_key)
            for place in places:
                number = b"%d" % (points["candid"][place] % ORIGIN_NUMBERS)
                origins[place] = names.get(number, b"follow-up").decode()
        return origins

    def add_receipt(self, receipt: str) -> None:
        """Note that a follow-up table has been published."""
        self._database.call("SET", self._receipts_key + receipt, "", "EX", self._lifetimes[True])

    def has_receipt(self, receipt: str) -> bool:
        return bool(self._database.call("EXISTS", self._receipts_key + receipt))

    def _swaps(
        self, curves: Curves, stored: list[bytes], vetting: list[bytes]
    ) -> Iterator[tuple[bytes, bytes, bytes]]:
        passed_before = np.append(0, np.cumsum(curves.points["flags"] >= PASSED))
        ever_passed = passed_before[curves.stops] > passed_before[curves.starts]
        for old, values, points, passed in zip(
            stored, vetting, curves.views(), ever_passed.tolist(), strict=True
        ):
            latest = max(old[CHECKSUM_BYTES:POINTS_OFFSET], values)
            checksum = crc32(points, crc32(latest)).to_bytes(CHECKSUM_BYTES)
            yield old[:CHECKSUM_BYTES], checksum + latest + points, self._lifetimes[passed]

    def _shards(self, object_ids: Sequence[str]) -> _Shards:
        places = defaultdict(list)
        for place, name in enumerate(object_ids):
            places[crc32(name.encode()) % SHARDS].append(place)
        return [
            (members, [self._key_starts[shard] + object_ids[place] for place in members])
            for shard, members in places.items()
        ]

    def _read(self, shards: _Shards) -> list[bytes]:
        replies = self._database.run([("MGET", *keys) for _, keys in shards])
        values = [b""] * sum(map(len, replies))
        for (places, _), reply in zip(shards, replies, strict=True):
            for place, value in zip(places, reply, strict=True):
                values[place] = value or b""
        return values

    def _write(self, shards: _Shards, swaps: list[tuple[bytes, bytes, bytes]]) -> list[int]:
        """Returns the places of the objects that another worker changed in the meantime."""
        replies = self._database.run(
            [
                script(_SWAP, keys, list(chain.from_iterable(map(swaps.__getitem__, places))))
                for places, keys in shards
            ]
        )
        return [
            places[number - 1]
            for (places, _), reply in zip(shards, replies, strict=True)
            for number in reply
        ]
