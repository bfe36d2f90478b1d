import itertools
from datetime import UTC, datetime

import msgspec
import numpy as np
import pytest

from kilowatch.gw.notices import retraction
from kilowatch.gw.priority import Factors, event_factor, priority_factors
from kilowatch.gw.skymap import DEG2_PER_SR, Location
from kilowatch.records import PriorityFactors

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
TYPICAL = {"density": 30, "mpc": 100, "days": 1, "mag": 19, "host": np.nan, "kn": 0.5}


def factors(**changes):
    given = TYPICAL | changes
    density, mpc, days, mag, host, kn = np.broadcast_arrays(
        *(np.atleast_1d(value).astype(float) for value in given.values())
    )
    return priority_factors(
        Location(np.zeros_like(mpc), density, mpc, mpc / 5),
        days_since_merger=days,
        mag=mag,
        host_distance_mpc=host,
        event=np.full(len(mpc), 0.01),
        kn_priority=kn,
    )


def test_the_factors_are_the_records():
    assert Factors._fields == PriorityFactors.__struct_fields__


def test_the_documented_formula_by_hand():
    found = factors(density=DEG2_PER_SR / 100, days=3, host=120.5, mag=35 - 17.824, kn=0.2)
    one_sigma = np.exp(-0.5)
    expected = [0.7074, 0.505, 0.1 + 0.9 * one_sigma, 0.02 + 0.98 * one_sigma, 0.01, 0.2008]
    np.testing.assert_allclose(np.ravel(found), expected, rtol=1e-3)
    assert found.gw_priority == pytest.approx([np.prod(expected)], rel=2e-3)


def test_no_factor_is_ever_zero_or_above_one():
    extremes = {
        "density": [0, 1e18],
        "mpc": [np.nan, 1e-3, 1e5],
        "days": [-1, 0, 1e6],
        "mag": [np.nan, 5, 30],
        "host": [np.nan, 1, 1e5],
        "kn": [0, 1],
    }
    columns = zip(*itertools.product(*extremes.values()), strict=True)
    found = np.array(factors(**dict(zip(extremes, columns, strict=True)))).round(6)
    assert ((found >= 0.001) & (found <= 1)).all()


@pytest.mark.parametrize(
    "worsening",
    [
        {"density": [1e4, 100, 1, 0.01]},
        {"days": [0, 1, 5, 14]},
        {"kn": [1, 0.1, 1e-4, 1e-5]},
        {"host": [100, np.nan, 150, 160]},
        {"mag": [19, 17.5, 17, 16]},
        {"mag": [22, 24, 25]},
        {"mpc": [100, np.nan, 500]},
        {"mpc": np.nan, "host": [100, np.nan, 500]},
    ],
)
def test_worse_evidence_lowers_the_priority(worsening):
    assert (np.diff(factors(**worsening).gw_priority) < 0).all()


@pytest.mark.parametrize(
    ("fields", "chance"),
    [
        ({"classification": {"Terrestrial": 0.2}, "properties": {"HasNS": 0.5}}, 0.4),
        ({"classification": {"BNS": 0.3, "NSBH": 0.4, "Terrestrial": 0.3}}, 0.7),
        ({"classification": {"BBH": 1.0}, "properties": {"HasNS": 0.0}}, 0),
        ({"significant": True}, 0.5),
        ({"significant": False}, 0.05),
        ({}, 0.5),
    ],
)
def test_the_events_factor(fields, chance):
    event = msgspec.structs.replace(retraction("S1", datetime.now(UTC)).event, **fields)
    assert event_factor(event) == pytest.approx(0.01 + 0.99 * chance)
