import numpy as np
import pytest
from astropy.coordinates import SkyCoord

from kilowatch.board.charts import lay_out
from kilowatch.board.formats import broker_links, percent, sexagesimal, utc
from kilowatch.stream.explain import Point
from tests.made_records import verdict


def test_sexagesimal_reads_back_in_astropy():
    rng = np.random.default_rng(0)
    ra, dec = rng.uniform(0, 360, 200), rng.uniform(-90, 90, 200)
    read = SkyCoord(list(map(sexagesimal, ra, dec)), unit=("hourangle", "deg"))
    assert read.separation(SkyCoord(ra, dec, unit="deg")).arcsec.max() < 0.1


def test_sexagesimal_carries_and_keeps_the_sign_of_a_small_declination():
    assert sexagesimal(359.9999999, -0.5) == "00:00:00.00 -00:30:00.0"
    assert sexagesimal(14.9999999, 29.9999999) == "01:00:00.00 +30:00:00.0"


def test_rounding_hides_nothing():
    assert list(map(percent, (0, 0.001, 0.5, 0.999, 1))) == ["0%", "<1%", "50%", ">99%", "100%"]
    assert utc(2451545 + 1 / 1440) == "2000-01-01 12:01"


def test_only_ztf_names_link_to_brokers():
    assert broker_links("ZTF19aarykkb")["ALeRCE"] == "https://alerce.online/object/ZTF19aarykkb"
    assert not broker_links("SIM240001")
    assert not broker_links("ZTF19aarykkb/../x")


def point(jd, kind="alert", mag=19.0, mag_err=0.1, limit_mag=20.5):
    return Point(jd, "r", kind, "ZTF", mag, mag_err, limit_mag, ())


def test_bright_is_up_and_weak_fluxes_are_limits():
    points = [
        point(2461000, "limit", None, None),
        point(2461001, "forced", 23, 1.5),
        point(2461002, "forced", 20, 0.1),
        point(2461003, mag=18),
    ]
    charts = lay_out(points, [verdict(jd=2461003, kn_priority=1)], {"S1": 2461001}, np.inf)
    limit, weak, forced, bright = charts.dots
    assert [dot.shape for dot in charts.dots] == ["limit", "limit", "r", "r"]
    assert 0 < bright.down < forced.down < weak.down == limit.down < 1
    assert charts.mergers[0].share == weak.across
    assert charts.scores["priority"] == [(bright.across, charts.score_ticks[-1].share)]
    assert lay_out(points, [], {}, 1.5).earlier_points == 2


@pytest.mark.parametrize("span_days", [0, 0.3, 2, 30, 400, 700, 3000])
def test_any_span_has_a_readable_time_axis(span_days):
    charts = lay_out([point(2459000.7), point(2459000.7 + span_days)], [], {}, np.inf)
    assert 2 <= len({tick.text for tick in charts.time_ticks}) <= 6
    assert all(0 <= tick.share <= 1 for tick in charts.time_ticks)
