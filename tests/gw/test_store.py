import random

import pytest

from kilowatch.gw.store import StaleRevisionError
from tests.scenes import notice

EVENT = "S230601a"


class Model:
    """What `register` promises, for one judgement at a time."""

    def __init__(self):
        self.orders, self.active, self.leaving = {}, {}, {}

    def register(self, name, order, record):
        if order < self.orders.get(name, ""):
            return 0
        self.orders[name] = order
        if record:
            self.active[name] = record
            self.leaving.pop(name, None)
            return 1
        if name in self.active:
            self.leaving[name] = self.active.pop(name)
        return self.leaving.get(name, 0)


def stored_records(shared_redis):
    client = shared_redis.client
    return sorted(record for key in client.keys("*:records:*") for record in client.hvals(key))


@pytest.mark.parametrize("seed", range(5))
def test_judgements_in_any_order_leave_one_record_for_each_candidate(scene, shared_redis, seed):
    rng, model, events = random.Random(seed), Model(), scene.send(notice()).store.events
    revision = events.event(EVENT).revision
    for step in range(60):
        judgements = []
        for _ in range(rng.randint(1, 12)):
            name, order = rng.choice(["a", "a b", "c/d", "é"]), f"{step // 4 + rng.randrange(4):03}"
            judgements.append((name, order, f"{name}@{order}".encode() * (rng.random() < 0.6)))
        if rng.random() < 0.2:
            with pytest.raises(StaleRevisionError):
                events.register([(EVENT, "older", judgements)])
        else:
            replies = events.register([(EVENT, revision, judgements)])
            assert replies == [model.register(*each) for each in judgements]
        assert stored_records(shared_redis) == sorted(model.active.values())
        assert events.announced(EVENT) == {name.encode() for name in model.active | model.leaving}


def test_an_event_takes_more_judgements_at_once_than_lua_takes_arguments(scene):
    events, names = scene.store.events, [f"ZTF{number}" for number in range(9000)]
    assert events.register([(EVENT, "", [(name, "1", b"{}") for name in names])]) == [1] * 9000
    assert events.count_candidates([EVENT]) == [9000]
    assert events.register([(EVENT, "", [(name, "2", b"") for name in names])]) == [b"{}"] * 9000
    assert events.count_candidates([EVENT]) == [0]
