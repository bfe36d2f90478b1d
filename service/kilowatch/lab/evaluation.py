"""Recall against false alarms, for the ranker and for two simpler ways to choose."""

import numpy as np

from kilowatch.arrays import Floats, Ints

# A kilonova counts if it passes this soon after its first detection. By BLIND and LOCALIZED.
EARLY_DAYS = (3.0, 2.0)


def best_of_each(scores: Floats, owners: Ints, count: int) -> Floats:
    """Each object's highest score; minus infinity if it has none."""
    best = np.full(count, -np.inf)
    np.fmax.at(best, owners, scores)
    return best
