"""All the families, in the shares in which they are drawn."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator

from kilowatch.lab.families import BUILT_IN, LIKE_GW170817, SLOW_SOURCE, Family
from kilowatch.lab.folder import RealObjects
from kilowatch.lab.logs import Logs
from kilowatch.lab.models import KasenGrid
from kilowatch.lab.observing import ALERT_NOISE, Noise
from kilowatch.lab.simulate import Sample, inject, joined_samples, with_contaminants
from kilowatch.lab.supernovae import (
    MOVED,
    SALT2,
    YOUNG_MOVED,
    YOUNG_SALT2,
    moved_families,
    salt2_families,
)

# Objects of each family for each kilonova.
SHARES = {
    "Kasen": 0.52,
    "Kasen, two components": 0.18,
    LIKE_GW170817: 0.06,
    "cooling ejecta": 0.12,
    "fast and reddening": 0.12,
    SALT2: 0.5,
    YOUNG_SALT2: 0.25,
    MOVED: 0.65,
    YOUNG_MOVED: 0.3,
    SLOW_SOURCE: 0.15,
    "dwarf nova": 0.2,
    "M-dwarf flare": 0.12,
    "afterglow": 0.2,
    "shock-cooling IIb": 0.2,
}
REAL_SUPERNOVA = "real supernova"


@dataclass(frozen=True)
class Population:
    families: Sequence[Family]

    @classmethod
    def load(cls, folder: Path, supernovae: RealObjects | None, rng: Generator) -> "Population":
        families = [*KasenGrid(folder).families(), *BUILT_IN, *salt2_families(folder, rng)]
        return cls([*families, *moved_families(supernovae, rng)] if supernovae else families)

    def search(
        self,
        logs: Logs,
        rng: Generator,
        *,
        in_volume: bool,
        tries: int,
        noise: Noise = ALERT_NOISE,
    ) -> Sample:
        """A kilonova for each log, if `tries` draws find one, and the rest in their shares."""
        kilonova_families = [family for family in self.families if family.label == "KN"]
        shares = [SHARES[family.name] for family in kilonova_families]
        choice = rng.choice(len(shares), len(logs), p=shares)
        samples, used = [], []
        for index, family in enumerate(kilonova_families):
            rows = np.flatnonzero(choice == index)
            sample, filled = inject(
                family, logs.take(rows), rng, tries=tries, in_volume=in_volume, noise=noise
            )
            samples.append(sample)
            used.append(rows[filled])
        kilonovae = joined_samples(samples)
        counts = {
            family: round(SHARES[family.name] * len(kilonovae))
            for family in self.families
            if family.label != "KN"
        }
        return with_contaminants(kilonovae, logs.take(np.concatenate(used)), counts, rng, noise)
