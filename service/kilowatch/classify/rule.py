"""The rule of Stachie et al. (2020): three classes, a penalty on supernovae, and a threshold."""

import numpy as np

from kilowatch.arrays import Floats, Ints

CLASSES = ("KN", "SN", "Others", "Indistinguishable")
KN, SN, OTHERS, INDISTINGUISHABLE = range(4)
# Columns of records.Templates. Pre-explosion belongs to no class.
TEMPLATES_OF_CLASS = ((7,), (1, 2, 3, 4, 5, 6, 8, 9), (10, 11, 12, 13))


def class_probabilities(templates: Floats, detections_used: Ints, beta: float) -> Floats:
    """P(KN), P(SN) and P(Others) per row, not renormalised. The penalty's k counts from 0."""
    probabilities = np.zeros((len(templates), 3))
    for index, columns in enumerate(TEMPLATES_OF_CLASS):
        for column in columns:
            probabilities[:, index] += templates[:, column]
    probabilities[:, SN] *= 1 - np.exp(-np.maximum(detections_used - 1, 0) / beta)
    return probabilities


def preferred_class(probabilities: Floats, threshold: float) -> Ints:
    """Index into CLASSES: the largest class if it is strictly over the threshold."""
    decided = probabilities.max(axis=1) > threshold
    return np.where(decided, probabilities.argmax(axis=1), INDISTINGUISHABLE)
