"""What the ranker must get right, and would seldom meet in a simulated search."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from kilowatch.arrays import Bools, Floats
from kilowatch.lab.families import Family, Sources
from kilowatch.lab.logs import Logs
from kilowatch.lab.ragged import detection_counts, first_detection_jd, keep_points, owners_of
from kilowatch.lab.simulate import Sample, inject
from kilowatch.lightcurves.points import ALERT

NEARBY_TWIN, PLATEAU = "nearby GW170817", "plateau"
NEARBY_DISTANCE_SCALE = 0.18  # so they fill the volume to 54 Mpc
SECOND_NIGHT_DAYS = (0.6, 1.4)


def _age_days(sample: Sample) -> Floats:
    """Of each point."""
    curves = sample.curves
    return np.asarray(curves.points["jd"] - first_detection_jd(curves)[owners_of(curves)])


def _seen_on_a_later_night(sample: Sample) -> Bools:
    later = (_age_days(sample) > SECOND_NIGHT_DAYS[0]) & (sample.curves.points["kind"] == ALERT)
    return np.bincount(owners_of(sample.curves), later, len(sample)) > 0


def nearby_twins(twin: Family, logs: Logs, rng: Generator) -> Sample:
    """Bright kilonovae like GW170817, which end on their second night and so must pass by then.

    Only those with three detections: fewer look as much like an afterglow or a dwarf nova.
    """

    def nearby(rng: Generator, depths: Floats, distances_mpc: Floats) -> Sources:
        return twin.draw(rng, depths, NEARBY_DISTANCE_SCALE * distances_mpc)

    family = replace(twin, name=NEARBY_TWIN, draw=nearby)
    sample, _ = inject(family, logs, rng, tries=1, in_volume=True)
    context = replace(
        sample.context,
        distance_mpc=NEARBY_DISTANCE_SCALE * sample.context.distance_mpc,
        distance_err_mpc=NEARBY_DISTANCE_SCALE * sample.context.distance_err_mpc,
    )
    kept = _age_days(sample) < SECOND_NIGHT_DAYS[1]
    curves = keep_points(sample.curves, kept)
    sample = replace(sample, curves=curves, true_mags=sample.true_mags[kept], context=context)
    return sample.take(_seen_on_a_later_night(sample) & (detection_counts(curves) >= 3))


def plateaus(slow: Family, logs: Logs, rng: Generator) -> Sample:
    """Sources that appear well above the limit and stay level. Only a later night can tell."""
    logs = replace(logs, depths=logs.depths - rng.uniform(0.5, 2.5, len(logs)))
    family = replace(slow, name=PLATEAU, lead_days=1)
    sample, _ = inject(family, logs, rng, tries=5, in_volume=True)
    return sample.take(_seen_on_a_later_night(sample))
