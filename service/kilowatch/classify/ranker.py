"""kn_priority, and the measurements that let a person check it. See docs/ranker.md."""

import hashlib
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from kilowatch.arrays import Bools, Floats, Floats32, Ints
from kilowatch.classify.context import Context
from kilowatch.classify.evidence import EVIDENCE_FIELDS
from kilowatch.classify.features import (
    FEATURE_COUNT,
    HAS_DETECTION,
    REBRIGHTENING,
    describe,
    may_be_old,
)
from kilowatch.classify.perceptron import Perceptron
from kilowatch.errors import BadInputError
from kilowatch.lightcurves.points import Curves

SHIPPED_WEIGHTS = Path(__file__).with_name("ranker.npz")
# A share of 10 ** (-DECADES * p) of supernovae ever reach priority p.
DECADES = 4
RECOMMENDED_THRESHOLD = 0.5
CALIBRATED_SHARES = np.array([0.5, 0.3, 0.1, 0.03, 0.01, 0.003])
BLIND, LOCALIZED = 0, 1
# Few simulated sources fade and then brighten, so the networks would take that for noise.
REBRIGHTENING_PENALTY = 14
# They also know too few sources that were there all along, as variable stars are.
MAYBE_OLD_PENALTY = 3


@dataclass(frozen=True)
class Ranking:
    """One entry per curve, as in a verdict. NaN means unknown; kn_priority is never NaN."""

    kn_priority: Floats
    fade_rate_mag_per_day: Floats
    fade_rate_err_mag_per_day: Floats
    color_g_r_mag: Floats
    age_days: Floats
    last_limit_mag: Floats
    last_limit_jd: Floats


@dataclass(frozen=True)
class Weights:
    """A network for each kind of search, with hidden layers of one width.

    A layer is [BLIND or LOCALIZED, input, output], and its last input is the bias;
    `middle` has a further axis, of its layers, before the inputs.
    `knots` is [BLIND or LOCALIZED, share]: the score that each of CALIBRATED_SHARES reaches.
    """

    first: Floats32
    middle: Floats32
    last: Floats32
    knots: Floats32

    @classmethod
    def load(cls, path: Path = SHIPPED_WEIGHTS) -> "Weights":
        try:
            with np.load(path) as stored:
                weights = cls(*(stored[field.name].astype(np.float32) for field in fields(cls)))
        except (OSError, ValueError, KeyError, EOFError, TypeError, BadZipFile):
            raise BadInputError(
                f"{path} does not hold weights from `kilowatch lab train`"
            ) from None
        if weights.first.shape[:-1] != (2, FEATURE_COUNT + 1):
            raise BadInputError(f"{path} was trained on another version's features: train again")
        return weights

    def save(self, path: Path) -> None:
        with path.open("wb") as file:
            np.savez_compressed(
                file,
                first=self.first.astype(np.float16),
                middle=self.middle.astype(np.float16),
                last=self.last.astype(np.float16),
                knots=self.knots,
            )

    @cached_property
    def _perceptrons(self) -> list[Perceptron]:
        modes = zip(self.first, self.middle, self.last, strict=True)
        return [Perceptron.of_layers(*layers) for layers in modes]

    def scores(self, features: Floats32, mode: int, rows: Ints) -> Floats:
        """Of the chosen rows of `features`. Uncalibrated, like log odds."""
        scores = self._perceptrons[mode].scores(features, rows)
        if mode == BLIND:
            scores -= MAYBE_OLD_PENALTY * may_be_old(features, rows)
        squashed = features[rows, REBRIGHTENING]
        return np.asarray(scores - REBRIGHTENING_PENALTY * squashed / (1 - squashed))


def _calibrated(scores: Floats, knots: Floats32) -> Floats:
    """Linear between the knots. Beyond them it nears 0 and 1 slowly, so that the order is kept."""
    levels = -np.log10(CALIBRATED_SHARES) / DECADES
    slope = (levels[-1] - levels[0]) / float(knots[-1] - knots[0])
    below = slope * np.maximum(knots[0] - scores, 0)
    above = slope * np.maximum(scores - knots[-1], 0)
    low, high = levels[0], 1 - levels[-1]
    beyond = high * above / (high + above) - low * below / (low + below)
    return np.asarray(beyond + np.interp(scores, knots, levels))


class Ranker:
    def __init__(self, weights: Weights | None = None) -> None:
        self._weights = weights or Weights.load()
        digest = hashlib.sha256(self._weights.first.tobytes() + self._weights.knots.tobytes())
        self.name = f"kilowatch-ranker/{digest.hexdigest()[:8]}"

    def rank(self, curves: Curves, context: Context, vetoed: Bools | None = None) -> Ranking:
        """Judge each curve as it stands at its latest detection. A vetoed one's priority is 0."""
        description = describe(curves, context, vetoed)
        localized = np.isfinite(context.merger_jd)
        scored = description.features[:, HAS_DETECTION] > 0
        priority = np.zeros(len(curves))
        for mode in (BLIND, LOCALIZED):
            (rows,) = np.nonzero(scored & (localized == mode))
            if len(rows):
                scores = self._weights.scores(description.features, mode, rows)
                priority[rows] = _calibrated(scores, self._weights.knots[mode])
        return Ranking(priority, **{name: description.evidence[name] for name in EVIDENCE_FIELDS})
