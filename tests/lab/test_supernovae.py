import numpy as np
import pytest

from kilowatch.lab.folder import RealObjects
from kilowatch.lab.logs import SIMULATED_MERGER_JD, Cadence
from kilowatch.lab.ragged import owners_of
from kilowatch.lab.simulate import inject
from kilowatch.lab.sources import at_distance, supernova
from kilowatch.lab.supernovae import moved_families, salt2_families
from kilowatch.lightcurves.points import ALERT, Curves, G, R, blank_points


def moved(rng):
    """From one type Ia, seen every second night from its fifth day."""
    days, bands = np.repeat(np.arange(5.0, 80, 2), 2), np.tile([G, R], 38)
    points = blank_points(len(days))
    points["jd"], points["band"], points["kind"] = 2459000 + days, bands, ALERT
    points["mag"] = at_distance(supernova, 200)(days, bands)
    curves = Curves.of_lengths(points, [len(points)])
    return moved_families(
        RealObjects(curves, np.array(["SNIa"]), np.ones(1), np.array(["fit"])), rng
    )


def rising_share(family, rng):
    logs = Cadence("r", clear_share=1).logs(1000, rng)
    sample, _ = inject(family, logs, rng, tries=100, in_volume=False)
    after = sample.curves.points["jd"] > SIMULATED_MERGER_JD
    assert (np.bincount(owners_of(sample.curves), after) == 5).all()
    mags = sample.true_mags[after].reshape(-1, 5)
    return (mags[:, -1] < mags[:, 0]).mean()


def test_a_moved_supernova_keeps_the_colour_and_decline_of_the_real_one():
    rng = np.random.default_rng(0)
    count = 500
    sources = moved(rng)[0].draw(rng, np.full(count, 21.5), np.zeros(count))

    def decline(source, days, band):
        """From r near the peak."""
        then = source(np.full(count, days), np.full(count, band))
        return np.median(then - source(np.full(count, 20.0), np.full(count, R)))

    def copy(days, bands):
        return sources(np.arange(count), days, bands)

    for days, band in ((40.0, R), (20.0, G), (40.0, G)):
        expected = decline(supernova, days, band)
        assert decline(copy, days, band) == pytest.approx(expected, abs=0.25)


@pytest.mark.parametrize("kind", ["SALT2", "moved"])
def test_young_supernovae_are_found_rising_and_the_others_at_any_age(kind, test_data):
    rng = np.random.default_rng(0)
    any_age, young = moved(rng) if kind == "moved" else salt2_families(test_data / "data", rng)
    assert 0.2 < rising_share(any_age, rng) < 0.7
    assert rising_share(young, rng) > 0.9
