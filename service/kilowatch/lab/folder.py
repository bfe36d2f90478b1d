"""The folder of model files and real light curves that the user names."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kilowatch.arrays import Bools, Floats, Ints
from kilowatch.errors import KilowatchError
from kilowatch.lab.ragged import detection_counts, from_owners, packed
from kilowatch.lightcurves.points import ALERT, LIMIT, NEGATIVE, Curves, blank_points

KASEN_GRID = "kilonova/kasen2017_sed.npz"
SNCOSMO = "sncosmo"
OBJECTS = "lightcurves/objects.csv"
PHOTOMETRY = "lightcurves/photometry.parquet"

SUPERNOVA_LABELS = ("SNIa", "SNII", "SNIbc", "SLSN", "SN")
OTHERS_LABELS = ("TDE", "AGN", "ILOT", "CART")
VARIABLE_LABELS = ("CV", "Varstar", "Nova", "YSO")

Split = Literal["fit", "validation", "test"]


def required(folder: Path, name: str) -> Path:
    if not (folder / name).exists():
        raise KilowatchError(f"{folder / name} is missing: docs/lab.md says where to get it")
    return folder / name


def split_of(object_id: str) -> Split:
    """By the name's hash: two fifths are never trained on, and a quarter of the rest validate."""
    rest, fifth = divmod(int(hashlib.sha256(object_id.encode()).hexdigest(), 16), 5)
    return "test" if fifth < 2 else "validation" if rest % 4 == 0 else "fit"


@dataclass(frozen=True)
class RealObjects:
    """Labelled ZTF objects, each with a positive detection. The curves are packed."""

    curves: Curves
    labels: NDArray[np.str_]
    redshifts: Floats
    splits: NDArray[np.str_]

    def take(self, chosen: Ints | Bools) -> "RealObjects":
        curves = packed(self.curves.take(chosen))
        return RealObjects(curves, self.labels[chosen], self.redshifts[chosen], self.splits[chosen])

    def labelled(self, labels: tuple[str, ...]) -> "RealObjects":
        return self.take(np.isin(self.labels, labels))

    def in_split(self, split: Split) -> "RealObjects":
        return self.take(self.splits == split)


def read_real_objects(folder: Path) -> RealObjects:
    objects = pd.read_csv(required(folder, OBJECTS))
    rows = pd.read_parquet(required(folder, PHOTOMETRY))
    rows["owner"] = pd.Index(objects["object_id"]).get_indexer(rows["object_id"])
    rows = rows[rows["owner"] >= 0].sort_values(["owner", "jd", "fid"])
    points = blank_points(len(rows))
    points["jd"], points["band"] = rows["jd"], rows["fid"]
    points["mag"], points["mag_err"] = rows["magpsf"], rows["sigmapsf"]
    points["limit_mag"] = rows["diffmaglim"]
    points["kind"] = np.where(rows["magpsf"].isna(), LIMIT, ALERT)
    points["vetoes"] = np.where(rows["isdiffpos"].isin(["f", "0"]), NEGATIVE, 0)
    curves = from_owners(points, rows["owner"].to_numpy(), len(objects))
    real = RealObjects(
        curves,
        objects["label"].to_numpy(str),
        objects["redshift"].to_numpy(float),
        np.array([split_of(name) for name in objects["object_id"]]),
    )
    return real.take(detection_counts(curves) > 0)
