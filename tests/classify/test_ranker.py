from dataclasses import fields

import numpy as np
import pytest

from kilowatch.classify.context import Context
from kilowatch.classify.ranker import RECOMMENDED_THRESHOLD, Ranker, Ranking, Weights
from kilowatch.errors import BadInputError
from kilowatch.lab.observing import observe
from kilowatch.lab.sources import at_distance, gw170817_like, supernova
from kilowatch.lightcurves.points import (
    ALERT,
    FORCED,
    HISTORY,
    LIMIT,
    NEGATIVE,
    Curves,
    G,
    I,
    R,
    Veto,
    blank_points,
)

MERGER_JD = 2459000.2
RANKER = Ranker()


def detection(days, band, mag, error=0.08, vetoes=0):
    return (days, band, ALERT, mag, error, np.nan, vetoes)


def limit(days, band, mag=20.5):
    return (days, band, LIMIT, np.nan, np.nan, mag, 0)


def forced(days, band, snr, depth=20.5):
    mag = depth - 2.5 * np.log10(abs(snr) / 5)
    return (days, band, FORCED, mag, 1.086 / abs(snr), depth, NEGATIVE if snr < 0 else 0)


def curve(*rows):
    points = blank_points(len(rows))
    names = ("jd", "band", "kind", "mag", "mag_err", "limit_mag", "vetoes")
    for name, column in zip(names, zip(*sorted(rows), strict=True), strict=False):
        points[name] = column
    points["jd"] += MERGER_JD
    return points


def rank_spans(points, starts, stops, distance_mpc=None):
    """With a distance, which may be NaN, the curves lie inside a localization."""
    context = Context.unknown(len(stops))
    if distance_mpc is not None:
        context.merger_jd[:] = MERGER_JD
        context.distance_mpc[:] = distance_mpc
        context.distance_err_mpc[:] = distance_mpc / 4
    return RANKER.rank(Curves(points, np.asarray(starts), np.asarray(stops)), context)


def rank(points, distance_mpc=None):
    ranking = rank_spans(points, [0], [len(points)], distance_mpc)
    return Ranking(*(getattr(ranking, field.name)[0] for field in fields(Ranking)))


def priority(*rows, distance_mpc=None):
    return rank(curve(*rows), distance_mpc).kn_priority


def best_priority(points, distance_mpc=None):
    stops = np.flatnonzero(points["kind"] == ALERT) + 1
    return rank_spans(points, 0 * stops, stops, distance_mpc).kn_priority.max(initial=0)


def observed(source, nights, rng, bands=(G, R), depth=20.5):
    days = (np.array(nights)[:, None] + 0.05 * np.arange(len(bands))).ravel()
    bands = np.tile(bands, len(nights))
    seen = observe(source(days, bands), np.full(len(days), depth), rng)
    return curve(
        *(
            detection(day, band, mag, error) if detected else limit(day, band, depth)
            for day, band, detected, mag, error in zip(
                days, bands, seen.detected, seen.mag, seen.mag_err, strict=True
            )
        )
    )


def random_curve(rng, length):
    points = blank_points(length)
    points["jd"] = MERGER_JD - 5 + np.cumsum(rng.choice([0.001, 0.05, 1, 3], length))
    points["band"] = rng.integers(1, 4, length)
    points["kind"] = rng.integers(0, 6, length)
    points["mag"] = np.where(points["kind"] >= FORCED, rng.uniform(17, 22, length), np.nan)
    points["mag_err"] = np.where(points["kind"] >= FORCED, rng.uniform(0.02, 0.3, length), np.nan)
    points["limit_mag"] = rng.uniform(19, 22, length)
    points["vetoes"] = rng.choice([0, 0, 0, 0, 0, 0, NEGATIVE, Veto.BOGUS], length)
    return points


QUIET = [limit(days + 0.04 * band, band) for days in (-6.5, -3.5, -0.5) for band in (G, R)]
FADING = [
    detection(0.5, G, 18.6),
    detection(0.55, R, 18.5),
    detection(1.5, G, 19.7, 0.13),
    detection(1.55, R, 19.1, 0.1),
]


@pytest.mark.parametrize("distance_mpc", [None, 40, np.nan])
@pytest.mark.parametrize("last_limit_days", [-0.5, -2.5])
def test_a_bright_kilonova_like_gw170817_passes_by_its_second_night(distance_mpc, last_limit_days):
    rng = np.random.default_rng(1)
    source = at_distance(gw170817_like, 40)
    curves = [observed(source, [-5.5, last_limit_days, 0.5, 1.5], rng) for _ in range(100)]
    passed = np.array(
        [best_priority(each, distance_mpc) > RECOMMENDED_THRESHOLD for each in curves]
    )
    # The noise model loses one exposure in twenty, however bright the source.
    complete = np.array([(each["kind"] == ALERT).sum() == 4 for each in curves])
    assert complete.sum() > 70
    assert passed[complete].mean() >= 0.98
    assert passed.mean() >= 0.95


@pytest.mark.parametrize("distance_mpc", [None, 40])
@pytest.mark.parametrize("first_days", [0.1, 0.25, 0.5, 0.75, 1])
@pytest.mark.parametrize("bands", [(G, R), (R, G), (G, R, I)])
def test_it_passes_whenever_the_first_night_falls(distance_mpc, first_days, bands):
    days = first_days + (np.array([[0], [1]]) + 0.04 * np.arange(len(bands))).ravel()
    bands = np.tile(bands, 2)
    mags = at_distance(gw170817_like, 40)(days, bands)
    rows = [detection(*point, 0.05) for point in zip(days, bands, mags, strict=True)]
    for history in ([], QUIET):
        assert best_priority(curve(*history, *rows), distance_mpc) > RECOMMENDED_THRESHOLD


@pytest.mark.parametrize("band", [G, R, I])
@pytest.mark.parametrize("history", [[], QUIET])
def test_two_points_in_one_band_are_enough(band, history):
    first = detection(0.5, band, 19.0)
    assert priority(*history, first, detection(1.5, band, 19.8, 0.12)) > RECOMMENDED_THRESHOLD
    assert priority(*history, first, detection(1.5, band, 18.9)) < RECOMMENDED_THRESHOLD


@pytest.mark.parametrize("depth", [20.5, 21.5])
@pytest.mark.parametrize("rise_per_day", [0, 0.05, 0.1])
@pytest.mark.parametrize("bands", [(G, R), (R,), (G,)])
def test_a_flat_or_slowly_rising_source_at_the_limit_does_not_pass(depth, rise_per_day, bands):
    rng = np.random.default_rng(2)

    def source(days, _):
        return depth - 0.1 - rise_per_day * days

    nights = np.arange(0.5, 6)
    earlier = curve(*(limit(days, band, depth - 0.3) for days in (-4.5, -1.5) for band in bands))
    curves = [np.append(earlier, observed(source, nights, rng, bands, depth)) for _ in range(100)]
    # Noise at the limit now and then mimics a fade; without it, nothing passes.
    assert np.mean([best_priority(points) > RECOMMENDED_THRESHOLD for points in curves]) <= 0.05
    exact = [detection(n + 0.04 * b, b, source(n, b), 0.2) for n in nights for b in bands]
    assert best_priority(np.append(earlier, curve(*exact))) < 0.7 * RECOMMENDED_THRESHOLD


@pytest.mark.parametrize("distance_mpc", [None, 200])
def test_faintness_alone_is_no_evidence(distance_mpc):
    for mag in np.arange(19.5, 22.6, 0.5):
        rows = [limit(-1.5, band, mag - 0.2) for band in (G, R)]
        rows += [detection(0.5 + n + 0.04 * b, b, mag, 0.2) for n in range(4) for b in (G, R)]
        assert priority(*rows, distance_mpc=distance_mpc) < RECOMMENDED_THRESHOLD / 2
        assert best_priority(curve(*rows)) < RECOMMENDED_THRESHOLD


@pytest.mark.parametrize("distance_mpc", [None, 80])
@pytest.mark.parametrize("band, mag, rate", [(G, 19.7, 0.9), (R, 19.1, 0.6)])
def test_rebrightening_lowers_the_priority(distance_mpc, band, mag, rate):
    def then(change):
        last = detection(2.5, band, mag + change, 0.1)
        return priority(*QUIET, *FADING, last, distance_mpc=distance_mpc)

    before = priority(*QUIET, *FADING, distance_mpc=distance_mpc)
    assert then(-0.3) < min(before, then(rate))
    assert then(-0.8) < min(then(-0.3), RECOMMENDED_THRESHOLD)
    assert then(rate) > RECOMMENDED_THRESHOLD


def test_a_young_supernova_seldom_passes():
    rng = np.random.default_rng(3)
    curves = [
        observed(at_distance(supernova, distance_mpc), np.arange(-9.5, 60, 3), rng)
        for distance_mpc in rng.uniform(100, 800, 200)
    ]
    assert np.mean([best_priority(points) > RECOMMENDED_THRESHOLD for points in curves]) <= 0.04


def test_a_recent_deep_limit_raises_the_priority():
    found = [detection(0.5, G, 19.4), detection(0.55, R, 19.0)]
    assert priority(*QUIET, *found) > priority(*found) + 0.1


def test_a_red_source_without_an_earlier_image_may_be_a_star():
    found = [
        (detection(0.5, G, mag + color), detection(0.55, R, mag))
        for mag in (16, 17, 18)
        for color in (0.8, 1.2, 2)
    ]
    assert max(priority(*rows) for rows in found) < RECOMMENDED_THRESHOLD
    assert np.mean([priority(*QUIET, *rows) for rows in found]) > RECOMMENDED_THRESHOLD


def test_forced_photometry_serves_as_a_limit_and_reveals_an_earlier_rise():
    found = [detection(0.5, G, 20.1, 0.17), detection(0.55, R, 19.7, 0.13)]
    dark = [forced(days, band, -0.4) for days in (-4.5, -2.5, -0.5) for band in (G, R)]
    lit = [forced(days, band, 4) for days in (-4.5, -2.5, -0.5) for band in (G, R)]
    assert priority(*dark, *found) > priority(*found) > priority(*lit, *found)


def test_a_chance_forced_flux_or_a_bogus_detection_does_not_make_a_kilonova_old():
    clean = priority(*QUIET, *FADING)
    assert priority(forced(-20, R, 3.5), *QUIET, *FADING) == clean
    assert priority(detection(-20, R, 20, vetoes=Veto.BOGUS), *QUIET, *FADING) == clean


def test_the_maps_distance_and_the_time_since_the_merger_count():
    def after(days, distance_mpc):
        rows = [detection(days, G, 19.3), detection(days + 0.05, R, 19.1)]
        return priority(limit(-2, G), limit(-1.95, R), *rows, distance_mpc=distance_mpc)

    # At 600 Mpc the source is as luminous as a supernova.
    assert after(0.6, 80) > RECOMMENDED_THRESHOLD > after(0.6, 600)
    assert after(0.6, 80) > after(4.6, 80) + 0.1


def test_one_old_detection_does_not_sink_a_kilonova_in_a_localization():
    rows = (detection(-100, R, 20.2), *QUIET, *FADING)
    assert priority(*rows, distance_mpc=80) > RECOMMENDED_THRESHOLD


def test_the_priority_does_not_lean_on_the_format():
    points = curve(*QUIET, *FADING)
    points["jd"] += 0.00037 * np.arange(len(points)) % 0.001
    expected = rank(points).kn_priority
    detected = points["kind"] == ALERT

    other = points.copy()
    other["limit_mag"][detected] = 20.7
    other["kind"][detected] = HISTORY
    other["candid"] = 7
    assert rank(other).kn_priority == expected

    context = Context.unknown(1)
    context.redshift[:] = 0.03
    whole = Curves(points, np.array([0]), np.array([len(points)]))
    assert RANKER.rank(whole, context).kn_priority[0] == expected

    other["jd"] = other["jd"].round(3)
    assert rank(other).kn_priority == pytest.approx(expected, abs=0.002)


def test_limits_too_shallow_to_matter_change_nothing():
    shallow = [limit(days, band, 16) for days in (-9, -3, -1, 1) for band in (G, R, I)]
    assert priority(*shallow, *FADING) == priority(*FADING)


def test_a_limit_at_the_instant_of_the_detection_counts():
    found = detection(0.5, R, 19)
    assert priority(*QUIET, found, limit(0.5, I)) != priority(*QUIET, found)


@pytest.mark.parametrize("distance_mpc", [None, 100])
def test_a_result_depends_on_neither_the_batch_nor_later_points(distance_mpc):
    points = random_curve(np.random.default_rng(4), 400)
    stops = np.arange(1, len(points) + 1)
    together = rank_spans(points, 0 * stops, stops, distance_mpc)
    alone = [rank(points[:stop].copy(), distance_mpc) for stop in stops]
    for field in fields(Ranking):
        expected = [getattr(ranking, field.name) for ranking in alone]
        np.testing.assert_array_equal(getattr(together, field.name), expected)


@pytest.mark.parametrize("distance_mpc", [None, 100, np.nan, np.inf, 0, -5, 1e-30])
def test_the_priority_is_a_share_whatever_the_points_hold(distance_mpc):
    rng = np.random.default_rng(5)
    points = random_curve(rng, 3000)
    for name in ("mag", "mag_err", "limit_mag"):
        odd = rng.random(len(points)) < 0.1
        points[name][odd] = rng.choice([np.nan, np.inf, -np.inf, 0, -999, 3e38, 1e-30], odd.sum())
    stops = np.arange(len(points) + 1)
    starts = np.maximum(stops - rng.choice([0, 1, 3, 10, 3000], len(stops)), 0)
    priorities = rank_spans(points, starts, stops, distance_mpc).kn_priority
    assert ((priorities >= 0) & (priorities <= 1)).all()


def test_a_curve_without_a_positive_detection_has_no_priority():
    ranking = rank(curve(*QUIET, detection(1, R, 19, vetoes=NEGATIVE)))
    assert ranking.kn_priority == 0
    assert np.isnan([ranking.age_days, ranking.fade_rate_mag_per_day, ranking.last_limit_jd]).all()


def test_the_evidence_of_a_straight_fade():
    days = np.array([0.5, 1.5, 2.5])
    rows = [detection(day, G, 19 + 0.6 * day, 0.1) for day in days]
    rows += [detection(day + 0.1, R, 18.5 + 0.6 * (day + 0.1), 0.1) for day in days]
    ranking = rank(curve(limit(-3, R, 21), limit(-1, G, 20.25), limit(2, I), *rows))
    assert ranking.fade_rate_mag_per_day == pytest.approx(0.6, abs=1e-5)
    assert ranking.fade_rate_err_mag_per_day == pytest.approx(0.1 / np.sqrt(4))
    assert ranking.color_g_r_mag == pytest.approx(0.44, abs=1e-5)
    assert ranking.age_days == pytest.approx(2.1)
    assert (ranking.last_limit_mag, ranking.last_limit_jd) == (20.25, MERGER_JD - 1)


def test_the_fade_rate_is_the_current_one_and_reaches_across_a_gap():
    rising = [detection(day, R, 20 - 0.2 * day) for day in range(10)]
    assert rank(curve(*rising)).fade_rate_mag_per_day == pytest.approx(-0.2, abs=1e-5)
    later = rank(curve(*rising, detection(19, R, 18.7)))
    assert later.fade_rate_mag_per_day == pytest.approx(0.05, abs=1e-5)


@pytest.mark.parametrize("bands", [(R,), (G, R)])
@pytest.mark.parametrize(
    "mags, expected",
    [
        ([20, 19], -1),
        ([21, 19, 20], 1),
        ([21, 20, 19, 19.5, 20], 0.5),
        ([18.5, 19.5, 20.5, 19.4, 18.3], -1.1),
    ],
)
def test_the_fade_rate_is_measured_from_the_last_turn(bands, mags, expected):
    rows = [detection(n + 0.04 * b, b, mag) for n, mag in enumerate(mags) for b in bands]
    assert rank(curve(*rows)).fade_rate_mag_per_day == pytest.approx(expected, abs=1e-5)


def test_a_band_seen_only_on_the_rise_does_not_dilute_the_fade_rate():
    rows = [detection(0, I, 21), detection(1, I, 19)]
    rows += [detection(night + 0.1, R, mag, 0.1) for night, mag in enumerate([21, 19, 20])]
    ranking = rank(curve(*rows))
    assert ranking.fade_rate_mag_per_day == pytest.approx(1, abs=1e-5)
    assert ranking.fade_rate_err_mag_per_day == pytest.approx(0.1 * np.sqrt(2))


def test_what_cannot_be_measured_is_unknown():
    ranking = rank(curve(detection(0, G, 19), detection(2, R, 19.5)))
    unknown = [ranking.fade_rate_mag_per_day, ranking.color_g_r_mag, ranking.last_limit_mag]
    assert np.isnan(unknown).all()


def test_weights_survive_a_file_and_another_file_is_refused(tmp_path):
    Weights.load().save(path := tmp_path / "weights")
    assert Ranker(Weights.load(path)).name == RANKER.name
    path.write_bytes(path.read_bytes()[:1000])
    with pytest.raises(BadInputError, match="lab train"):
        Weights.load(path)


def test_a_veto_takes_the_priority_and_leaves_the_evidence():
    points = random_curve(np.random.default_rng(6), 200)
    stops = np.arange(1, len(points) + 1)
    curves, context = Curves(points, 0 * stops, stops), Context.unknown(len(stops))
    vetoed = stops % 3 > 0
    clean, mixed = vars(RANKER.rank(curves, context)), vars(RANKER.rank(curves, context, vetoed))
    np.testing.assert_equal(mixed, clean | {"kn_priority": clean["kn_priority"] * ~vetoed})
