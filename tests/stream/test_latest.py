import random

import pytest

from kilowatch.stream.latest import NewsFilter
from tests.made_records import candidate, event, retracted, verdict, withdrawn


def news(records, **options):
    """The places of the records that pass."""
    passes = NewsFilter(**options).is_news
    return [place for place, record in enumerate(records) if passes(record)]


def test_duplicates_are_dropped():
    assert news([verdict(), verdict("other"), verdict(), verdict(id="twin")]) == [0, 1, 3]


def test_late_verdict_is_superseded_by_one_that_knew_more():
    assert news([verdict(night=3), verdict(night=2)]) == [0]
    assert news([verdict(night=3), verdict(night=2)], late_verdicts=True) == [0, 1]


def test_late_verdict_stands_against_a_veto_or_a_verdict_that_missed_its_point():
    assert news([verdict(night=3, vetoes=["bogus"]), verdict(night=2)]) == [0, 1]
    assert news([verdict(night=3, n_detections=2), verdict(night=2)]) == [0, 1]


def test_withdrawal_is_not_undone_by_an_older_record_but_by_a_newer():
    records = [candidate(step=1), withdrawn(step=3), candidate(step=2), candidate(step=4)]
    assert news(records) == [0, 1, 3]


def test_retraction_is_final_for_the_whole_event():
    records = [candidate(step=5), retracted(step=2), retracted(step=2), candidate(step=9)]
    others = [candidate("b"), retracted("b"), candidate("b", event_id="S2")]
    assert news(records + others) == [0, 1, 5, 6]
    assert news([event("2"), event("1"), event("0", "retracted"), event("3")]) == [0, 2]


@pytest.mark.parametrize("seed", range(10))
def test_any_order_ends_on_the_last_record_of_each_key(seed):
    rng = random.Random(seed)
    made = [rng.choice([candidate, withdrawn])(name, step) for name in "abc" for step in range(6)]
    records = rng.sample(made * 3, len(made) * 3)
    passed = [records[place] for place in news(records)]
    assert {each.object_id: each for each in passed} == {each.object_id: each for each in made}
    assert len({each.id for each in passed}) == len(passed)


def test_memory_is_bounded():
    records = [verdict(str(number)) for number in range(25)]
    assert news([*records, records[-10], records[0]], remembered=10) == [*range(25), 26]
