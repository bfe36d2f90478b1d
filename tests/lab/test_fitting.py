import numpy as np
import pytest
from scipy.special import logsumexp

from kilowatch.classify.features import FEATURE_COUNT, REBRIGHTENING
from kilowatch.classify.ranker import Weights
from kilowatch.lab import fitting
from kilowatch.lab.fitting import Batch, Learner, loss_gradient


def test_the_gradient_is_that_of_the_loss():
    scores = np.random.default_rng(0).normal(0, 2, 7)
    in_time = np.array([1, 1, 0, 1, 1, 1, 1], bool)
    batch = Batch(
        None, in_time, np.array([0, 3, 4]), np.array([1, 1, 0], bool), np.array([1, 2, 5])
    )

    def loss(scores):
        total = 0
        for rows, sign, weight in ((slice(0, 3), -1, 1), (slice(3, 4), -1, 2), (slice(4, 7), 1, 5)):
            softness = fitting.BEST_SCORE_SOFTNESS
            best = softness * logsumexp(scores[rows][in_time[rows]] / softness)
            each = np.logaddexp(0, sign * scores[rows])
            each *= np.where(in_time[rows], 1, fitting.LATE_KILONOVA_WEIGHT)
            total += weight * (
                np.logaddexp(0, sign * best) + fitting.ALERT_LOSS_SHARE * each.mean()
            )
        return total / 3

    expected = [(loss(scores + step) - loss(scores - step)) / 2e-6 for step in 1e-6 * np.eye(7)]
    assert loss_gradient(scores, batch) == pytest.approx(expected, abs=1e-6)


def test_the_service_runs_what_the_learner_has_learnt():
    rng = np.random.default_rng(0)

    def batch(count=256):
        features = np.zeros((count, FEATURE_COUNT), np.float32)
        features[:, :REBRIGHTENING] = rng.uniform(-1, 1, (count, REBRIGHTENING))
        same_sign = features[:, 0] * features[:, 1] > 0
        return Batch(features, np.ones(count, bool), np.arange(count), same_sign, np.ones(count))

    learner = Learner(rng)
    for step in range(500):
        learner.step(batch(), step / 500)
    first, *middle, last = learner.layers
    weights = Weights(*(np.array([[part]]) for part in (first, middle, last)), None)
    unseen = batch(1000)
    scores = weights.scores(unseen.features, 0, np.arange(1000))
    assert ((scores > 0) == unseen.is_kilonova).mean() > 0.93
