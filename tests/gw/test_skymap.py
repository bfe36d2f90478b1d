import math
import subprocess
import sys

import numpy as np
import pytest
from astropy import units
from astropy_healpix import HEALPix

from kilowatch.errors import BadInputError
from kilowatch.gw.fits import read_skymap
from kilowatch.gw.skymap import NO_PIXEL, SkyMap, pixels_at
from kilowatch.gw.tiles import SKY_PIXELS
from kilowatch.lab.notices import Blob, skymap_fits

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture(scope="module")
def skymap():
    """A round Gaussian of 2 degrees astride right ascension 0, at 1000 +- 10 Mpc."""
    return read_skymap(skymap_fits(Blob(0, 0, distance_mpc=1000, distance_err_mpc=10))).skymap


def test_pixels_nest_in_those_of_lower_orders():
    rng = np.random.default_rng(0)
    ra = np.append(rng.uniform(-360, 720, 1000), [0, 360, 12, 12])
    dec = np.append(rng.uniform(-90, 90, 1000), [10, 10, 90, -90])
    coarse = HEALPix(64, order="nested").lonlat_to_healpix(ra % 360 * units.deg, dec * units.deg)
    np.testing.assert_array_equal(pixels_at(ra, dec) >> 46, coarse)


def test_what_is_no_position_is_nowhere(skymap):
    pixels = pixels_at([np.nan, np.inf, 0, 0], [0, 0, 91, np.nan])
    assert (pixels == NO_PIXEL).all()
    assert np.isnan(skymap.locate(pixels)).all()
    assert np.isnan(skymap.credible_level_3d(pixels, np.full(4, 1000.0))).all()


def test_an_empty_batch_is_fine(skymap):
    pixels = pixels_at([], [])
    assert len(skymap.locate(pixels).credible_level) == 0
    assert len(skymap.credible_level_3d(pixels, np.empty(0))) == 0


def test_a_gaussian_has_its_closed_form_levels_and_areas(skymap):
    sigmas = np.array([0.3, 1, 2, 3])
    found = skymap.locate(pixels_at(-2 * sigmas, np.zeros(4)))
    np.testing.assert_allclose(found.credible_level, 1 - np.exp(-(sigmas**2) / 2), atol=0.02)
    np.testing.assert_allclose(found[2:], [[1000] * 4, [10] * 4], rtol=1e-3)
    assert skymap.area_deg2(0.9) == pytest.approx(8 * np.pi * np.log(10), rel=0.005)
    assert (skymap.distance_mpc, skymap.distance_err_mpc) == pytest.approx((1000, 10), rel=1e-3)


def test_levels_in_volume_follow_the_chi_distribution(skymap):
    on_grid = skymap.volume_step_mpc * np.arange(162, 172)
    found = skymap.credible_level_3d(pixels_at(np.full(10, 0.01), np.full(10, 0.01)), on_grid + 1)
    x = np.abs(on_grid - skymap.sightlines["mu_mpc"][0]) / 10
    expected = [math.erf(at / 2**0.5) - (2 / np.pi) ** 0.5 * at * np.exp(-(at**2) / 2) for at in x]
    np.testing.assert_allclose(found, expected, atol=0.005)


def test_levels_in_volume_at_the_extremes(skymap):
    pixels = pixels_at([0, 0, 0, 180], [0, 0, 0, 0])
    found = skymap.credible_level_3d(pixels, np.array([np.nan, 0, 1e6, 1000]))
    np.testing.assert_array_equal(found, [np.nan, 1, 1, 1])


def test_a_map_without_distances_gives_nan():
    burst = read_skymap(skymap_fits(Blob(10, 10, distance_mpc=None))).skymap
    pixels = pixels_at([10], [10])
    found = burst.locate(pixels)
    assert found.credible_level[0] < 0.01
    assert np.isnan([*found[2:], burst.credible_level_3d(pixels, np.array([100.0]))]).all()
    assert np.isnan([burst.distance_mpc, burst.distance_err_mpc]).all()


def test_a_region_is_exactly_the_pixels_within_its_level(skymap):
    edges = skymap.sky_tiling.edges()
    pixels = np.append(edges[:-1], edges[1:] - 1)
    levels = skymap.locate(pixels).credible_level
    for level in (0, 0.5, 0.95, np.median(levels[levels < 0.9]), levels.min(), 1):
        region = skymap.region(level)
        assert (np.diff(region) > 0).all()
        inside = region.searchsorted(pixels, side="right") % 2 == 1
        np.testing.assert_array_equal(inside, levels <= level)
    assert skymap.region(1).tolist() == [0, SKY_PIXELS]


def test_samples_are_spread_as_the_probability_is(skymap):
    levels = np.sort(skymap.locate(pixels_at(*skymap.sample_positions(2000))).credible_level)
    np.testing.assert_allclose(levels, np.linspace(0, 1, 2000), atol=0.03)
    np.testing.assert_array_equal(skymap.sample_positions(5), skymap.sample_positions(5))


def test_the_stored_form_loses_nothing(skymap):
    loaded = SkyMap.from_bytes(skymap.to_bytes())
    pixels, distances = skymap.sample_pixels(500), np.linspace(950, 1050, 500)
    np.testing.assert_array_equal(loaded.locate(pixels), skymap.locate(pixels))
    np.testing.assert_array_equal(
        loaded.credible_level_3d(pixels, distances), skymap.credible_level_3d(pixels, distances)
    )
    assert loaded.to_bytes() == skymap.to_bytes()


def test_the_stored_form_loads_without_astropy(skymap):
    script = (
        "import sys; from kilowatch.gw.notices import SkyMap;"
        "SkyMap.from_bytes(sys.stdin.buffer.read()).region(0.9);"
        "sys.exit('astropy' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], input=skymap.to_bytes(), check=True)


def test_a_damaged_or_newer_stored_form_is_refused(skymap):
    stored = skymap.to_bytes()
    cases = {"not a stored": b"", "checksum": stored[:-1], "format 2": b"KWSM\x02" + stored[5:]}
    for cause, data in cases.items():
        with pytest.raises(BadInputError, match=cause):
            SkyMap.from_bytes(data)
