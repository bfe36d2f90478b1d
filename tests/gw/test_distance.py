import numpy as np
import pytest

from kilowatch.gw.distance import log_volume_density, sightlines


@pytest.mark.parametrize("z", [-1000, -30, -5, -1, 0, 1, 3, 10, 1000])
def test_moments_and_normalisation_match_a_fine_grid(z):
    lines = sightlines(np.array([20.0 * z]), np.array([20.0]))
    mean, std = float(lines["mean_mpc"][0]), float(lines["std_mpc"][0])
    r, step = np.linspace(max(mean - 20 * std, 0), mean + 20 * std, 200_001, retstep=True)
    exponent = -((r / 20 - z) ** 2) / 2
    weights = r**2 * np.exp(exponent - exponent.max())
    assert mean == pytest.approx(np.average(r, weights=weights), rel=1e-4)
    assert std == pytest.approx(np.average((r - mean) ** 2, weights=weights) ** 0.5, rel=1e-4)
    density = np.exp(log_volume_density(lines, np.ones(1), r))
    assert density @ r**2 * step == pytest.approx(1, rel=1e-4)
