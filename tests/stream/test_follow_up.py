import itertools
import time

import pytest

from kilowatch.errors import BadInputError
from kilowatch.lightcurves.tables import read_table
from kilowatch.stream.explain import explain
from kilowatch.stream.follow_up import change_follow_up
from tests.scenes import MERGER_JD, alert, notice, standing


@pytest.fixture
def change(scene, monkeypatch):
    scene.send(notice(), alert())
    clock = itertools.count(int(time.time()))
    monkeypatch.setattr("kilowatch.stream.follow_up.unix_time", lambda: next(clock))

    def apply(days, mag, *, remove=False, **columns):
        row = {"jd": MERGER_JD + days, "filter": "r", "mag": str(mag), "magerr": 0.05} | columns
        table = read_table({name: [value] for name, value in row.items()})
        return change_follow_up(scene.pipeline, table, "LT", "ZTF23a", remove=remove)

    return apply


def candidate(scene):
    return standing(scene["gw"]).get(("S230601a", "ZTF23a"))


def test_the_latest_correction_wins_whichever_way_it_goes(scene, change):
    for mag in (21.9, 20.9, 21.9):
        assert change(2, mag).changed_points == 1
        assert candidate(scene)["magpsf"] == scene["priority"][-1]["magpsf"] == mag
    assert not change(2, 21.9).verdicts
    assert len({each["id"] for each in scene["priority"]}) == 4


@pytest.mark.parametrize("wrong_days", [-8, 3])
def test_a_point_with_a_wrong_date_can_be_taken_back(scene, change, wrong_days):
    def science(record):
        return record and {key: record[key] for key in record.keys() - {"id", "order"}}

    before = science(candidate(scene))
    (published,) = change(wrong_days, 20.5).candidates
    assert published.status == ("withdrawn" if wrong_days < 0 else "active")
    assert science(candidate(scene)) != before

    assert change(wrong_days, 20.5, remove=True).changed_points == 1
    assert science(candidate(scene)) == before
    assert len(explain("ZTF23a", scene.settings, scene.pipeline.science, scene.store).points) == 1
    assert not change(wrong_days, 20.5, remove=True).verdicts


def test_ztfs_own_points_cannot_be_replaced_or_removed(scene, change):
    for remove in (False, True):
        assert change(1, 15, remove=remove).changed_points == 0
    assert scene.curve()["mag"].tolist() == [19]


def test_a_deep_limit_flags_the_candidate(scene, change):
    assert change(1.5, ">18").later_limits == 1
    assert "later_limit" not in candidate(scene)["flags"]
    change(2, ">23")
    assert "later_limit" in candidate(scene)["flags"]


@pytest.mark.parametrize(
    ("days", "columns", "cause"),
    [(10_000, {}, "in the future"), (2, {"ra": 150.01, "dec": 20}, "34 arcsec")],
)
def test_an_implausible_table_adds_nothing(scene, change, days, columns, cause):
    with pytest.raises(BadInputError, match=cause):
        change(days, 20, **columns)
    assert len(scene.curve()) == 1
