import random
from contextlib import closing

import pytest

from kilowatch.errors import KilowatchError
from kilowatch.notify.ledger import Ledger, Policy
from tests.made_records import candidate, retracted, verdict, withdrawn


@pytest.fixture
def open_ledger(tmp_path):
    def open_ledger(endpoints=("a",), min_gw_priority=0, admit_mock=False):
        policy = Policy(endpoints, 0.5, min_gw_priority, admit_mock)
        return closing(Ledger(tmp_path / "state/notify.sqlite3", policy))

    return open_ledger


def drain(ledger, endpoint="a"):
    titles = []
    while found := ledger.next_message(endpoint):
        ledger.delivered(found[0])
        titles.append(found[1].title)
    return titles


@pytest.fixture
def told(open_ledger):
    """What is sent for these records, with a restart before each."""

    def told(*records, **policy):
        for record in records:
            with open_ledger(**policy) as ledger:
                ledger.take_in([record], "topic", {})
        with open_ledger() as ledger:
            return ["withdrawn" if "withdrawn" in title else "news" for title in drain(ledger)]

    return told


def test_object_is_announced_once_when_it_crosses(told):
    assert told(verdict(night=1, kn_priority=0.49)) == []
    assert told(verdict(night=2, kn_priority=0.5)) == ["news"]
    assert told(verdict(night=2), verdict(night=3, kn_priority=0), verdict(night=4)) == []


def test_only_an_announced_candidate_is_withdrawn(told):
    assert told(candidate("quiet", kn_priority=0.1), withdrawn("quiet")) == []
    assert told(candidate(), candidate(step=2, kn_priority=0.1)) == ["news"]
    assert told(withdrawn(step=3, kn_priority=0), withdrawn(step=4)) == ["withdrawn"]
    assert told(candidate(step=1), candidate(step=2)) == []
    assert told(candidate(step=5), withdrawn(step=3)) == ["news"]


def test_retraction_is_final(told):
    assert told(candidate(step=5), retracted(step=2)) == ["news", "withdrawn"]
    assert told(candidate(step=9), candidate("another"), retracted(step=2)) == []


def test_gw_threshold_and_mock_events(told):
    assert told(candidate(gw_priority=0.2), min_gw_priority=0.3) == []
    assert told(candidate(event_id="MS1"), candidate(event_id="TS1")) == []
    assert told(candidate(event_id="MS2"), admit_mock=True) == ["news"]


@pytest.mark.parametrize("seed", range(5))
def test_messages_alternate_and_end_on_the_truth_in_any_order(told, seed):
    rng = random.Random(seed)
    made = [rng.choice([candidate, withdrawn])(step=step) for step in range(8)]
    messages = told(*rng.sample(made * 2, 16))
    assert messages == (["news", "withdrawn"] * 8)[: len(messages)]
    assert len(messages) % 2 == (made[-1].status == "active")


def test_endpoints_have_their_own_memory(open_ledger):
    with open_ledger(["a"]) as ledger:
        ledger.take_in([candidate("x"), candidate("y")], "topic", {0: 2})
    with open_ledger(["a", "b"]) as ledger:
        assert (ledger.positions("topic"), ledger.positions("other")) == ({0: 2}, None)
        ledger.take_in([withdrawn("x"), candidate("y", 2)], "topic", {0: 4})
        assert drain(ledger, "b") == ["y is a candidate of S261122a"]
        assert ledger.waiting() == {"a": 3}


def test_message_that_is_always_refused_holds_up_only_its_own_withdrawal(open_ledger):
    with open_ledger() as ledger:
        ledger.take_in([candidate("x"), withdrawn("x"), candidate("y")], "topic", {})
        for _ in range(5):
            ledger.failed(ledger.next_message("a")[0])
        assert [title[:6] for title in drain(ledger)] == ["y is a", "x is a", "x is w"]


def test_batch_that_breaks_off_leaves_no_trace(open_ledger):
    def records():
        yield verdict()
        raise InterruptedError

    with open_ledger() as ledger:
        with pytest.raises(InterruptedError):
            ledger.take_in(records(), "topic", {0: 1})
        assert (ledger.waiting(), ledger.positions("topic")) == ({}, None)


def test_second_notifier_is_refused(open_ledger, told):
    told(verdict())
    with open_ledger(), pytest.raises(KilowatchError, match="another `kilowatch notify`"):
        open_ledger()
