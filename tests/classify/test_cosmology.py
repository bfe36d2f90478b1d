import numpy as np
import pytest
from astropy.cosmology import Planck18

from kilowatch.classify.cosmology import distance_at, distance_modulus, redshift_at

REDSHIFTS = np.geomspace(1e-5, 20, 300)


def test_distances_are_astropys():
    expected = Planck18.luminosity_distance(REDSHIFTS).value
    np.testing.assert_allclose(distance_at(REDSHIFTS), expected, rtol=5e-5)
    np.testing.assert_allclose(redshift_at(expected[:-1]), REDSHIFTS[:-1], rtol=5e-5)


def test_distance_modulus_is_astropys():
    found = distance_modulus(distance_at(REDSHIFTS))
    np.testing.assert_allclose(found, Planck18.distmod(REDSHIFTS).value, atol=2e-4)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("function", [distance_at, redshift_at, distance_modulus])
def test_unknown_and_impossible_values_give_nan(function):
    assert np.isnan(function(np.array([np.nan, -1.0]))).all()


def test_zero_distance_is_zero_redshift():
    assert distance_at(0.0) == redshift_at(0.0) == 0
