import numpy as np
import pytest
from scipy.special import logsumexp

from kilowatch.classify.features import FEATURE_COUNT, REBRIGHTENING
from kilowatch.classify.ranker import Weights
from kilowatch.lab import fitting
from kilowatch.lab.fitting import Batch, Learner, hard_cases, loss_gradient


def loss_of(scores, batch):
    total, softness = 0, fitting.BEST_SCORE_SOFTNESS
    objects = np.split(np.arange(len(scores)), batch.starts[1:])
    for rows, is_kilonova, weight in zip(objects, batch.is_kilonova, batch.weights, strict=True):
        sign, in_time = -1 if is_kilonova else 1, batch.in_time[rows]
        best = softness * logsumexp(scores[rows][in_time] / softness)
        each = np.logaddexp(0, sign * scores[rows])
        each *= np.where(in_time, 1, fitting.LATE_KILONOVA_WEIGHT)
        total += weight * (np.logaddexp(0, sign * best) + fitting.ALERT_LOSS_SHARE * each.mean())
    return total / len(objects)


def three_objects(rng):
    features = rng.uniform(-1, 1, (7, FEATURE_COUNT)).astype(np.float32)
    in_time, is_kilonova = np.array([1, 1, 0, 1, 1, 1, 1], bool), np.array([1, 1, 0], bool)
    return Batch(features, in_time, np.array([0, 3, 4]), is_kilonova, np.array([1, 2, 5]))


def test_the_gradient_is_that_of_the_loss():
    rng = np.random.default_rng(0)
    scores, batch = rng.normal(0, 2, 7), three_objects(rng)
    expected = [
        (loss_of(scores + step, batch) - loss_of(scores - step, batch)) / 2e-6
        for step in 1e-6 * np.eye(7)
    ]
    assert loss_gradient(scores, batch) == pytest.approx(expected, abs=1e-6)


def test_each_layers_gradient_is_that_of_the_network_that_the_service_runs():
    rng = np.random.default_rng(0)
    learner, batch = Learner(rng), three_objects(rng)
    for layer, gradient in zip(learner.layers, learner.gradients(batch), strict=True):
        length = np.linalg.norm(gradient)
        losses = []
        for step in (0.003, -0.006):
            layer += step * gradient / length
            losses.append(loss_of(learner.scores(batch.features), batch))
        layer += 0.003 * gradient / length
        assert (losses[0] - losses[1]) / 0.006 == pytest.approx(length, rel=0.005)


def test_hard_cases_are_all_kept_and_the_few_easy_ones_stand_for_the_rest():
    rng = np.random.default_rng(0)
    count = 40_000
    numbers = np.arange(count)
    is_kilonova, wrong = numbers % 2 == 0, numbers < 100
    scores = np.repeat(np.where(is_kilonova != wrong, 8.0, -8.0), 2)
    features, in_time = np.repeat(numbers, 2)[:, None], np.ones(2 * count, bool)
    batch = Batch(features, in_time, 2 * numbers, is_kilonova, np.full(count, 3.0))
    hard = hard_cases(batch, scores, rng)
    kept = hard.features[hard.starts, 0]
    np.testing.assert_array_equal(hard.features[hard.starts + 1, 0], kept)
    np.testing.assert_array_equal(hard.is_kilonova, is_kilonova[kept])
    assert hard.weights[wrong[kept]].tolist() == [3] * 100
    assert len(kept) < count / 10
    assert hard.weights.sum() == pytest.approx(3 * count, rel=0.08)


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
    weights = Weights(*(np.array([part]) for part in (first, middle, last)), None)
    unseen = batch(1000)
    scores = weights.scores(unseen.features, 0, np.arange(1000))
    assert ((scores > 0) == unseen.is_kilonova).mean() > 0.93
