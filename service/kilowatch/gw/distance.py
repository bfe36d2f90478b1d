"""Distance along a line of sight: p(r) is proportional to r^2 Normal(r; mu, sigma) for r > 0.

This is the ansatz of Singer et al. (2016), ApJL 829, L15. `mu` is not the mean, and may be
negative.
"""

import numpy as np

from kilowatch.arrays import Floats, Records

SIGHTLINE = np.dtype(
    [
        ("mean_mpc", "<f4"),
        ("std_mpc", "<f4"),
        ("mu_mpc", "<f4"),
        ("sigma_mpc", "<f4"),
        ("log_density_at_mean", "<f4"),  # of p(r) / r^2, per Mpc^3
    ]
)
VOLUME_LEVELS = np.linspace(1, 0, 1025)

_NODES = 32
_GOLDEN_RATIO = (1 + 5**0.5) / 2
_HISTOGRAM_BINS = 1 << 14


def _support(mu: Floats, sigma: Floats) -> tuple[Floats, Floats, Floats]:
    """Where p(r) peaks, and the start and the length of a range that holds all but 1e-6 of it."""
    z = mu / sigma
    root = np.hypot(z, 8**0.5) + np.abs(z)
    peak = np.where(z > 0, root / 2, 4 / root)  # two forms of one root, to avoid cancellation
    width = peak / np.hypot(peak, 2**0.5)
    start = np.maximum(peak - 6 * width, 0)
    stop = peak + np.minimum(16 * width, 6)
    return peak * sigma, start * sigma, (stop - start) * sigma


def _log_normal_ratio(r: Floats, reference: Floats, mu: Floats, sigma: Floats) -> Floats:
    """log(Normal(r) / Normal(reference)), which stays finite where both underflow."""
    return (reference - r) * (r + reference - 2 * mu) / (2 * sigma**2)


def sightlines(mu_mpc: Floats, sigma_mpc: Floats) -> Records:
    """A SIGHTLINE for each pair; all NaN where sigma is not positive."""
    known = sigma_mpc > 0
    mu, sigma = mu_mpc[known], sigma_mpc[known]
    peak, start, length = _support(mu, sigma)
    # Gauss-Legendre quadrature of the moments about the peak.
    total, first, second = np.zeros((3, len(mu)))
    for node, weight in zip(*np.polynomial.legendre.leggauss(_NODES), strict=True):
        r = start + length * (node + 1) / 2
        mass = weight / 2 * length * r**2 * np.exp(_log_normal_ratio(r, peak, mu, sigma))
        total += mass
        first += mass * (r - peak)
        second += mass * (r - peak) ** 2
    mean = peak + first / total
    std = np.sqrt(second / total - (first / total) ** 2)
    log_density = _log_normal_ratio(mean, peak, mu, sigma) - np.log(total)
    fields = [mean, std, mu, sigma, log_density]
    lines = np.full((len(known), len(fields)), np.nan, np.float32)
    lines[known] = np.column_stack(fields)
    return lines.view(SIGHTLINE).ravel()


def log_volume_density(lines: Records, density_per_sr: Floats, distance_mpc: Floats) -> Floats:
    """Log of the probability per Mpc^3 at these distances."""
    mean, mu, sigma = (
        lines[name].astype(np.float64) for name in ("mean_mpc", "mu_mpc", "sigma_mpc")
    )
    with np.errstate(divide="ignore"):
        at_mean: Floats = np.log(density_per_sr) + lines["log_density_at_mean"]
    return at_mean + _log_normal_ratio(distance_mpc, mean, mu, sigma)


def volume_thresholds(lines: Records, density_per_sr: Floats, share: float) -> Floats:
    """The log volume density that bounds each of VOLUME_LEVELS.

    The lines are equally probable, and stand for the `share` of the map that has distances.
    """
    _, start, length = _support(
        *(lines[name].astype(np.float64) for name in ("mu_mpc", "sigma_mpc"))
    )
    # Each line's grid is offset by another fraction of a step, so that the grids' errors cancel.
    offsets = (np.arange(1, len(lines) + 1) * _GOLDEN_RATIO) % 1
    r = start + length * (np.arange(_NODES)[:, None] + offsets) / _NODES
    log_density = log_volume_density(lines, density_per_sr, r)
    mass = np.exp(log_density) / density_per_sr * r**2 * length
    counts, edges = np.histogram(log_density, _HISTOGRAM_BINS, weights=mass)
    below = np.append(0, np.cumsum(counts))
    thresholds: Floats = np.interp(1 - VOLUME_LEVELS / share, below / below[-1], edges)
    return thresholds
