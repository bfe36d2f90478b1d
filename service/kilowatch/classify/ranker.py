"""kn_priority, and the measurements that let a person check it."""

from dataclasses import dataclass

import numpy as np

from kilowatch.arrays import Floats, Ints, Records, compiled
from kilowatch.classify.context import Context
from kilowatch.lightcurves.points import FOLLOW_UP, NEGATIVE, Curves

RECOMMENDED_THRESHOLD = 0.5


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


@compiled
def _measure(points: Records, starts: Ints, stops: Ints, out: Floats) -> None:
    for n in range(len(starts)):
        last = points[stops[n] - 1]
        for index in range(starts[n], stops[n]):
            point = points[index]
            if point["kind"] >= FOLLOW_UP and not point["vetoes"] & NEGATIVE:
                days = last["jd"] - point["jd"]
                out[3, n] = days
                if days > 0.1 and point["band"] == last["band"]:
                    out[0, n] = (last["mag"] - point["mag"]) / days
                    out[1, n] = np.hypot(last["mag_err"], point["mag_err"]) / days
                break


class Ranker:
    name = "fade-rate"

    def rank(self, curves: Curves, context: Context) -> Ranking:
        out = np.full((6, len(curves)), np.nan)
        _measure(curves.points, curves.starts, curves.stops, out)
        return Ranking(0.5 + np.arctan(5 * (np.nan_to_num(out[0]) - 0.3)) / np.pi, *out)
