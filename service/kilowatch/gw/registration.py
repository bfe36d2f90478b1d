"""The transaction that notes judgements in Redis, whatever other workers note meanwhile."""

import time
from collections.abc import Callable, Sequence
from itertools import chain, compress

from kilowatch.lightcurves.database import Command, script

# An object's id, its order, and its Candidate as JSON, which is empty if it is not one.
Judgement = tuple[str, str, bytes]
# An event's id, the revision that was judged against or "" for any, and the judgements.
Group = tuple[str, str, Sequence[Judgement]]

_GROUP_SIZE = 1000  # a Lua call takes at most 8,000 arguments
_KEYS_OF_EVENT = ("event", "orders", "records", "leaving")

# Runs in one transaction with the writing of the new records, since Lua would copy each several
# times. A judgement's field is "object order+" if it has a record and "object order-" if not, so
# no record replaces another. `orders` holds each object's field in force, and this script deletes
# the others. `leaving` holds the last record of each candidate whose withdrawal has not been
# delivered yet, and `ever` when each object was last a candidate of any event.
# A group has four keys. Its arguments are its revision, a count, its objects and their fields.
_REGISTER = """
local ever, lifetime, now, n = KEYS[1], ARGV[1], ARGV[2], 4 + ARGV[3]
for at = 4, n - 1 do redis.call('ZADD', ever, now, ARGV[at]) end
redis.call('ZREMRANGEBYSCORE', ever, 0, now - lifetime)
local function write(command, key, entries)
  local words = {}
  for field, value in pairs(entries) do
    words[#words + 1] = field
    if command == 'HSET' then words[#words + 1] = value end
  end
  if #words > 0 then redis.call(command, key, unpack(words)) end
end
local replies, any_stale = {}, false
for key = 2, #KEYS, 4 do
  local event, orders, records, leaving = unpack(KEYS, key, key + 3)
  local stale = ARGV[n] ~= '' and redis.call('HGET', event, 'revision') ~= ARGV[n]
  local count = tonumber(ARGV[n + 1])
  local stored = redis.call('HMGET', orders, unpack(ARGV, n + 2, n + 1 + count))
  local latest, unwanted, staying = {}, {}, {}
  for i = 1, count do
    local object, field = ARGV[n + 1 + i], ARGV[n + 1 + count + i]
    local before, reply = latest[object] or stored[i], 0
    if stale or (before and field:sub(1, -2) < before:sub(1, -2)) then
      if field ~= before then unwanted[field] = true end
    else
      latest[object] = field
      if field:sub(-1) == '+' then
        if before then unwanted[before], staying[object] = true, true end
        unwanted[field], reply = nil, 1
      elseif before then
        local announced = not unwanted[before] and redis.call('HGET', records, before)
        if announced then
          redis.call('HSET', leaving, object, announced)
          redis.call('EXPIRE', leaving, lifetime)
        end
        unwanted[before], staying[object] = true, nil
        reply = announced or redis.call('HGET', leaving, object) or 0
      end
    end
    replies[#replies + 1] = reply
  end
  write('HSET', orders, latest)
  write('HDEL', records, unwanted)
  write('HDEL', leaving, staying)
  redis.call('EXPIRE', orders, lifetime)
  redis.call('EXPIRE', records, lifetime)
  n, any_stale = n + 2 + 2 * count, any_stale or stale
end
return not any_stale and replies
"""


def registration(
    judgements: Sequence[Group], key: Callable[..., str], lifetime_s: int
) -> list[Command]:
    """The last command gives a reply for each judgement, or nil if a revision is out of date."""
    writes: list[Command] = []
    keys, arguments, names = [key("ever")], list[object](), set[str]()
    for event_id, revision, whole in judgements:
        for start in range(0, len(whole), _GROUP_SIZE):
            group = whole[start : start + _GROUP_SIZE]
            objects, _, records = zip(*group, strict=True)
            fields = [f"{name} {order}{'+' if json else '-'}" for name, order, json in group]
            keys += [key(name, event_id) for name in _KEYS_OF_EVENT]
            arguments += [revision, len(group), *objects, *fields]
            names.update(compress(objects, records))
            if any(records):
                pairs = compress(zip(fields, records, strict=True), records)
                writes.append(("HSET", keys[-2], *chain.from_iterable(pairs)))
    head = [lifetime_s, int(time.time()), len(names), *names]
    return [*writes, script(_REGISTER, keys, head + arguments)]
