"""Times stock astrorapid 0.1.30, in its own Python 3.7, on the JSON curves of standard input."""

import contextlib
import io
import json
import sys
import time
import warnings

import numpy as np


def as_input(number, curve):
    jd, mag, mag_err, band = (np.array(column) for column in curve)
    flux = 10 ** (-0.4 * (mag - 26.2))
    flags = np.array([6144] + [4096] * (len(jd) - 1))
    return jd - 2400000.5, flux, flux * mag_err / 1.0857, band, flags, 0.0, 0.0, str(number), 0, 0.0


def cpu_seconds(classifier, curves, batch_size):
    start = time.process_time()
    for first in range(0, len(curves), batch_size):
        classifier.get_predictions(
            curves[first : first + batch_size], return_predictions_at_obstime=True
        )
    return time.process_time() - start


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with contextlib.redirect_stdout(io.StringIO()):
        from astrorapid.classify import Classify

        stock = Classify(known_redshift=False)
        inputs = [as_input(number, curve) for number, curve in enumerate(json.load(sys.stdin))]
        cpu_seconds(stock, inputs[:8], 8)
        best = min(cpu_seconds(stock, inputs, size) for size in (32, 256, 1024))
    print(best)
