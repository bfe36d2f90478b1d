"""SOAP: Adam, along the principal axes of a layer's gradients.

The features are strongly correlated, so it learns more from each batch than Adam alone does.
"""

import numpy as np

from kilowatch.arrays import Floats32

# How much of each running mean a step replaces.
MEAN_SHARE, SQUARE_SHARE, COVARIANCE_SHARE = 0.05, 0.01, 0.02
STEPS_PER_ROTATION = 40
EARLY_ROTATIONS = (5, 11, 21)


class Soap:
    """The state of one layer."""

    def __init__(self, layer: Floats32) -> None:
        self._mean, self._square = np.zeros_like(layer), np.zeros_like(layer)
        self._covariances = [np.zeros((size, size), np.float32) for size in layer.shape]
        self._axes: list[Floats32] = []
        self._steps = 0

    def direction(self, gradient: Floats32) -> Floats32:
        """Uphill, with components of about 1."""
        self._steps += 1
        if self._steps % 2:
            for covariance, side in zip(self._covariances, (gradient, gradient.T), strict=True):
                # The floors here keep an idle weight's state out of the slow subnormal numbers.
                covariance += COVARIANCE_SHARE * (side @ side.T + 1e-24 - covariance)
        if self._steps % STEPS_PER_ROTATION == 1 or self._steps in EARLY_ROTATIONS:
            self._axes = [np.linalg.eigh(covariance)[1] for covariance in self._covariances]
        left, right = self._axes
        self._mean += MEAN_SHARE * (gradient - self._mean)
        self._mean[np.abs(self._mean) < 1e-20] = 0
        self._square += SQUARE_SHARE * ((left.T @ gradient @ right) ** 2 + 1e-16 - self._square)
        spread = np.sqrt(self._square / (1 - (1 - SQUARE_SHARE) ** self._steps))
        return np.asarray(left @ (left.T @ self._mean @ right / spread) @ right.T)
