"""The folder of model files and real light curves that the user names."""

import csv
import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kilowatch.arrays import Bools, Floats, Ints
from kilowatch.errors import BadInputError, KilowatchError
from kilowatch.lab.ragged import detection_counts, packed
from kilowatch.lightcurves.points import Curves
from kilowatch.lightcurves.tables import read_table

KASEN_GRID = "kilonova/kasen2017_sed.npz"
SNCOSMO = "sncosmo"
OBJECTS = "lightcurves/objects.csv"
PHOTOMETRY = "lightcurves/photometry.parquet"

SUPERNOVA_LABELS = ("SNIa", "SNII", "SNIbc", "SLSN", "SN")
OTHERS_LABELS = ("TDE", "AGN", "ILOT", "CART")
VARIABLE_LABELS = ("CV", "Varstar", "Nova", "YSO")
MIN_SUPERNOVAE = 200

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


def _read_labels(path: Path) -> pd.DataFrame:
    try:
        objects = pd.read_csv(
            path, sep=None, engine="python", dtype=str, encoding="utf-8-sig", skipinitialspace=True
        )
        objects = objects.rename(columns=lambda name: name.strip().lower().replace(" ", "_"))
        objects = objects[["object_id", "label", "redshift"]].astype({"redshift": float})
    except (ValueError, KeyError, csv.Error) as error:
        raise BadInputError(
            f"{path}: need the columns object_id, label and redshift, named in row 1: {error}"
        ) from None
    objects = objects.dropna(subset=["object_id", "label"])
    objects["object_id"] = objects["object_id"].str.strip()
    objects["label"] = objects["label"].str.replace(" ", "")
    objects = objects.drop_duplicates()
    if len(twice := objects["object_id"][objects["object_id"].duplicated()]):
        raise BadInputError(f"{path}: {twice.iloc[0]!r} is listed twice, with different values")
    return objects


def read_real_objects(folder: Path) -> RealObjects:
    objects = _read_labels(required(folder, OBJECTS))
    table = read_table(required(folder, PHOTOMETRY))
    places = pd.Index(table.object_ids).get_indexer(objects["object_id"])
    objects, places = objects[places >= 0], places[places >= 0]
    real = RealObjects(
        packed(table.curves.take(places)),
        objects["label"].to_numpy(str),
        objects["redshift"].where(objects["redshift"] > 0).to_numpy(float),
        np.array([split_of(name) for name in objects["object_id"]], str),
    )
    real = real.take(detection_counts(real.curves) > 0)
    if (count := np.isin(real.labels, SUPERNOVA_LABELS).sum()) < MIN_SUPERNOVAE:
        raise BadInputError(
            f"{folder / OBJECTS} labels {count} objects with photometry as one of "
            f"{', '.join(SUPERNOVA_LABELS)}; at least {MIN_SUPERNOVAE} are needed"
        )
    return real
