import numpy as np
import pytest

from kilowatch.lab.families import BUILT_IN
from kilowatch.lab.logs import SIMULATED_MERGER_JD, Cadence, around_discovery, real_logs
from kilowatch.lab.observing import Noise, depth_from_error, observe
from kilowatch.lab.population import Population
from kilowatch.lab.ragged import detection_counts, first_detection_jd, owners_of
from kilowatch.lab.rare_cases import nearby_twins, plateaus
from kilowatch.lab.simulate import alerts_of, inject, with_contaminants
from kilowatch.lab.sources import at_distance, gw170817_like, supernova
from kilowatch.lab.training_set import in_any_format
from kilowatch.lab.variations import jittered
from kilowatch.lightcurves.points import ALERT, FORCED, LIMIT, G, I, R

FAMILIES = {family.name: family for family in BUILT_IN}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_noise_and_efficiency_follow_the_depth(rng):
    depths = np.full(20_000, 20.5)
    bright, edge, faint = (observe(depths + past, depths, rng) for past in (-3, 0.15, np.inf))
    assert bright.detected.mean() == pytest.approx(0.95, abs=0.01)
    assert edge.detected.mean() == pytest.approx(0.475, abs=0.015)
    assert np.isnan(faint.mag).all()
    assert np.nanmedian(edge.mag_err) == pytest.approx(0.245, abs=0.005)
    # Half of a Student t with 8 degrees of freedom.
    assert np.nanstd((edge.mag - 20.65) / edge.mag_err) == pytest.approx(0.577, abs=0.02)
    assert np.nanmedian(depth_from_error(edge.mag, edge.mag_err)) == pytest.approx(20.5, abs=0.03)


@pytest.mark.parametrize("from_measured", [False, True])
def test_the_error_and_the_detection_follow_the_true_or_the_measured_magnitude(from_measured, rng):
    depths = np.full(20_000, 20.5)
    seen = observe(depths + 0.1, depths, rng, Noise(from_measured=from_measured))
    mags, errors = seen.mag[seen.detected], seen.mag_err[seen.detected]
    assert (np.corrcoef(mags, errors)[0, 1] > 0.2) == from_measured
    assert (mags.mean() < 20.57) == from_measured


def test_the_built_in_kilonova_fades_and_reddens_while_the_supernova_rises():
    days, g, r = np.array([-1, 0.5, 2.5]), np.full(3, G), np.full(3, R)
    kilonova = at_distance(gw170817_like, 40)
    assert kilonova(days, r).tolist() == pytest.approx([np.inf, 17.1, 18.7], abs=0.05)
    assert np.diff(kilonova(days[1:], g[1:]) - kilonova(days[1:], r[1:])) > 0.8
    assert np.inf == supernova(days, r)[0] > supernova(days, r)[1] > supernova(days, r)[2]


def test_a_cadence_gives_its_filters_nights_and_depth(rng):
    logs = Cadence("gri", 22, every_days=2, span_days=6, clear_share=1).logs(200, rng)
    for index in range(len(logs)):
        points = logs.exposures.curve(index)
        assert (np.diff(points["jd"]) > 0).all()
        after = points[points["jd"] > SIMULATED_MERGER_JD]
        assert after["band"].tolist() == [G, R, I] * 3
        assert np.diff(after["jd"][::3]) == pytest.approx([2, 2], abs=0.08)
    points = logs.exposures.points
    after = points["jd"] > SIMULATED_MERGER_JD
    assert points["limit_mag"][after].mean() == pytest.approx(22, abs=0.05)
    assert points["limit_mag"][~after].mean() == pytest.approx(20.3, abs=0.05)


@pytest.mark.parametrize("name", FAMILIES)
def test_a_source_is_detected_twice_and_only_after_the_merger(name, rng):
    logs = Cadence("grg").logs(300, rng)
    sample, filled = inject(FAMILIES[name], logs, rng, tries=100, in_volume=False)
    assert len(sample) == len(set(filled)) > 200
    assert (detection_counts(sample.curves) >= 2).all()
    assert (first_detection_jd(sample.curves) > SIMULATED_MERGER_JD).all()
    points = sample.curves.points
    np.testing.assert_array_equal(points["jd"], logs.take(filled).exposures.points["jd"])
    pulls = ((points["mag"] - sample.true_mags) / points["mag_err"])[points["kind"] == ALERT]
    assert pulls.std() == pytest.approx(0.577, abs=0.06)
    assert (logs.exposures.points["kind"] == LIMIT).all()


def test_on_a_real_log_a_source_is_first_detected_where_the_supernova_was(rng):
    survey = Cadence(depth_mag=20.5, every_days=2, span_days=20, triggered=False).logs(200, rng)
    found, _ = inject(FAMILIES["shock-cooling IIb"], survey, rng, tries=50, in_volume=True)
    logs = real_logs(around_discovery(found.curves, 10))
    sample, filled = inject(FAMILIES["like GW170817"], logs, rng, tries=500, in_volume=True)
    assert len(sample) > 100
    first_jd = first_detection_jd(sample.curves)
    np.testing.assert_array_equal(first_jd, first_detection_jd(found.curves)[filled])
    assert (sample.context.merger_jd < first_jd).all()


def test_contaminants_get_the_maps_of_detected_kilonovae(rng):
    logs = Cadence(depth_mag=20).logs(500, rng)
    kilonovae, filled = inject(FAMILIES["like GW170817"], logs, rng, tries=1, in_volume=False)
    sample = with_contaminants(kilonovae, logs.take(filled), {FAMILIES["afterglow"]: 300}, rng)
    distances = sample.context.distance_mpc[sample.labels == "impostor"]
    assert len(distances) > 200
    assert set(distances) <= set(kilonovae.context.distance_mpc)


def test_an_alert_ends_at_its_detection(rng):
    logs = Cadence().logs(50, rng)
    sample, _ = inject(FAMILIES["dwarf nova"], logs, rng, tries=20, in_volume=False)
    alerts = alerts_of(sample.curves, sample.context)
    assert (alerts.curves.points["kind"][alerts.curves.stops - 1] == ALERT).all()
    np.testing.assert_array_equal(np.bincount(alerts.owners), detection_counts(sample.curves))


def test_in_training_the_format_says_nothing_of_the_class(rng):
    logs = Cadence().logs(4000, rng)
    kilonovae, filled = inject(FAMILIES["like GW170817"], logs, rng, tries=20, in_volume=False)
    sample = with_contaminants(kilonovae, logs.take(filled), {FAMILIES["slow source"]: 4000}, rng)
    sample = in_any_format(sample, rng)
    kinds, owners = sample.curves.points["kind"], owners_of(sample.curves)
    for trait in (
        np.bincount(owners, kinds != ALERT) == 0,
        np.bincount(owners, kinds == FORCED) > 0,
        np.isnan(sample.context.distance_mpc),
    ):
        shares = [trait[sample.labels == label].mean() for label in ("KN", "SN")]
        assert shares[0] > 0.04
        assert shares[0] == pytest.approx(shares[1], abs=0.025)


def test_a_nearby_twin_ends_on_its_second_night(rng):
    twins = nearby_twins(FAMILIES["like GW170817"], Cadence(triggered=False).logs(300, rng), rng)
    alerts = alerts_of(twins.curves, twins.context)
    last_ages = alerts.age_days[np.cumsum(detection_counts(twins.curves)) - 1]
    assert len(twins) > 150
    assert ((last_ages > 0.6) & (last_ages < 1.4)).all()
    assert detection_counts(twins.curves).min() == 3
    assert len(twins.true_mags) == len(twins.curves.points)


def test_a_plateau_is_bright_level_and_seen_on_two_nights(rng):
    sample = plateaus(FAMILIES["slow source"], Cadence("r").logs(300, rng), rng)
    assert len(sample) > 100
    spans, fades, mags = [], [], []
    for index in range(len(sample)):
        points = sample.curves.curve(index)
        first, last = points[points["kind"] == ALERT][[0, -1]]
        spans.append(last["jd"] - first["jd"])
        fades.append(last["mag"] - first["mag"])
        mags.append(first["mag"])
    assert min(spans) > 0.6
    assert np.median(np.abs(fades)) < 0.15
    assert np.median(mags) < 20.6


def test_a_jittered_curve_keeps_its_times_and_each_nights_filters(rng):
    logs = Cadence(clear_share=1).logs(500, rng)
    sample, _ = inject(FAMILIES["slow source"], logs, rng, tries=50, in_volume=False)
    curves = sample.take(detection_counts(sample.curves) >= 10).curves
    curves.points["mag_err"] /= 4  # far from the limit, so that no curve is lost
    before = curves.points.copy()
    after = jittered(curves, rng).points
    np.testing.assert_array_equal(after["jd"], before["jd"])
    nights = after["band"].reshape(-1, 2)
    assert (nights[:, 0] != nights[:, 1]).all()
    assert (nights[:, 0] == G).mean() == pytest.approx(0.5, abs=0.06)
    np.testing.assert_array_equal(np.isnan(after["mag"]), after["kind"] == LIMIT)


def test_a_search_draws_every_family(test_data, rng):
    population = Population.load(test_data / "data", None, rng)
    sample = population.search(Cadence().logs(500, rng), rng, in_volume=False, tries=10)
    assert set(sample.families) == {family.name for family in population.families}
