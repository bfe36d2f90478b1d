"""What is known of each curve besides its points."""

from dataclasses import dataclass

import numpy as np

from kilowatch.arrays import Floats


@dataclass(frozen=True)
class Context:
    """One entry per curve; NaN means unknown.

    With a merger time, astrorapid sees only the detections after it. The distance is the sky
    map's luminosity distance along the line of sight, with its standard deviation.
    """

    redshift: Floats
    merger_jd: Floats
    distance_mpc: Floats
    distance_err_mpc: Floats

    @classmethod
    def unknown(cls, count: int) -> "Context":
        return cls(*np.full((4, count), np.nan))
