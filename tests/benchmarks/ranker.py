"""The ranker's CPU time for each curve: python -m tests.benchmarks.ranker"""

import time
import timeit

import numpy as np

from kilowatch.classify.classifier import Classifier
from kilowatch.classify.context import Context
from kilowatch.classify.ranker import Ranker
from kilowatch.lightcurves.points import ALERT, FORCED, LIMIT, Curves, blank_points
from kilowatch.settings import ClassifierSettings

SHAPES = [(1, 40), (500, 10), (500, 40), (500, 200), (500, 2150)]  # curves, points of each


def random_curves(count, length, rng):
    """A third each of detections, limits and forced fluxes, at most 25 days from end to end."""
    points = blank_points(count * length)
    points["jd"] = 2461000 + np.sort(rng.uniform(0, 25, (count, length))).ravel()
    points["band"] = rng.integers(1, 4, len(points))
    points["kind"] = rng.choice([ALERT, LIMIT, FORCED], len(points))
    points["kind"][length - 1 :: length] = ALERT
    points["mag"], points["mag_err"] = rng.normal(20, 0.7, len(points)), 0.1
    points["limit_mag"] = rng.normal(20.5, 0.3, len(points))
    starts = length * np.arange(count)
    return Curves(points, starts, starts + length)


def microseconds_each(judge, curves):
    context = Context.unknown(len(curves))
    runs = timeit.repeat(lambda: judge(curves, context), timer=time.process_time, number=5)
    return 1e6 * min(runs) / 5 / len(curves)


def main():
    rng = np.random.default_rng(0)
    ranker, classifier = Ranker(), Classifier(ClassifierSettings())
    for count, length in SHAPES:
        curves = random_curves(count, length, rng)
        alone = microseconds_each(ranker.rank, curves)
        share = alone / microseconds_each(classifier.classify, curves)
        print(f"{count:4} curves of {length:4} points: {alone:5.1f} us, {share:.0%} of classifying")


if __name__ == "__main__":
    main()
