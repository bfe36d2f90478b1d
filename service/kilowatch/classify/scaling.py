"""The form that the networks' inputs take: named, in single precision, and near 0.

A feature that cannot be measured is 0, and so is one from a limit too shallow to matter.
"""

from typing import Any

import numpy as np

from kilowatch.arrays import kernel

# One record of a type made by `feature_type`.
Features = Any


def feature_type(*names: str) -> np.dtype[Any]:
    """The order of the names is that of the trained weights."""
    return np.dtype((np.record, [(name, "f4") for name in names]))


@kernel
def squash(value: float, scale: float) -> float:
    """Into (-1, 1), so that no input, however odd, is far from those seen in training."""
    return value / (scale + abs(value))
