"""gw_priority: the order in which to observe an event's candidates. See docs/skymaps.md."""

from typing import NamedTuple

import numpy as np

from kilowatch.arrays import Floats
from kilowatch.classify.cosmology import distance_modulus
from kilowatch.gw.skymap import DEG2_PER_SR, Location
from kilowatch.records import Event

# A factor for what is not known: below good evidence, above evidence to the contrary.
UNKNOWN = 0.5
SKY_SCALE_DEG2 = 100
TIME_SCALE_DAYS = 3
PECULIAR_VELOCITY_MPC = 4.5  # 300 km/s, in a host's distance
KILONOVA_ABSOLUTE_MAG = -17.0, -12.0
LUMINOSITY_SCATTER_MAG = 0.7


class Factors(NamedTuple):
    """The columns of records.PriorityFactors, in its order. Each is 0.001 to 1."""

    sky: Floats
    time: Floats
    distance: Floats
    luminosity: Floats
    event: Floats
    kilonova: Floats

    @property
    def gw_priority(self) -> Floats:
        """Their product. It can be as small as 1e-13, so round it by significant digits."""
        return self.sky * self.time * self.distance * self.luminosity * self.event * self.kilonova


def _floored(share: Floats, floor: float) -> Floats:
    """Map 0..1 onto floor..1. Unlike clipping, this keeps the order of the smallest shares."""
    return floor + (1 - floor) * np.where(np.isnan(share), UNKNOWN, share)


def event_factor(event: Event) -> float:
    """The chance that the event is real, times the chance that it then had a neutron star."""
    classes = event.classification
    if not classes:
        real = 0.1 if event.significant is False else 1.0
        chance = real * event.properties.get("HasNS", UNKNOWN)
    else:
        real = 1 - classes.get("Terrestrial", 0.0)
        with_star = min(classes.get("BNS", 0.0) + classes.get("NSBH", 0.0), 1.0)
        chance = real * event.properties["HasNS"] if "HasNS" in event.properties else with_star
    return 0.01 + 0.99 * chance


def priority_factors(
    location: Location,
    *,
    days_since_merger: Floats,
    mag: Floats,
    host_distance_mpc: Floats,
    event: Floats,
    kn_priority: Floats,
) -> Factors:
    """One entry per candidate, NaN where unknown. `event` holds each one's `event_factor`."""
    within_scale = location.density_per_sr / DEG2_PER_SR * SKY_SCALE_DEG2
    tension = (host_distance_mpc - location.distance_mpc) / np.hypot(
        location.distance_err_mpc, PECULIAR_VELOCITY_MPC
    )
    # If the object is the counterpart, it is at the map's distance, whatever lies beside it.
    mapped = np.isfinite(location.distance_mpc)
    absolute_mag = mag - distance_modulus(
        np.where(mapped, location.distance_mpc, host_distance_mpc)
    )
    relative_err = np.where(mapped, location.distance_err_mpc / location.distance_mpc, 0)
    excess_mag = absolute_mag - np.clip(absolute_mag, *KILONOVA_ABSOLUTE_MAG)
    spread_mag = np.hypot(LUMINOSITY_SCATTER_MAG, 5 / np.log(10) * relative_err)
    return Factors(
        sky=_floored(np.sqrt(within_scale / (1 + within_scale)), 0.001),
        time=_floored(1 / (1 + (np.maximum(days_since_merger, 0) / TIME_SCALE_DAYS) ** 2), 0.01),
        # A chance neighbour can be taken for the host, so disagreement costs only so much.
        distance=_floored(np.exp(-(tension**2) / 2), 0.1),
        luminosity=_floored(np.exp(-((excess_mag / spread_mag) ** 2) / 2), 0.02),
        event=event,
        kilonova=_floored(kn_priority, 0.001),
    )
