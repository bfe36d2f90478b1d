"""A simulated search as files that `kilowatch classify` reads."""

from pathlib import Path

import numpy as np
import pandas as pd

from kilowatch.lab.ragged import owners_of
from kilowatch.lab.simulate import Sample


def write_sample(sample: Sample, folder: Path) -> None:
    """Write photometry.parquet, and truth.csv with each object's label and family."""
    names = np.char.mod("sim%07d", np.arange(len(sample)))
    points, owners = sample.curves.points, owners_of(sample.curves)
    columns = {
        "object_id": names[owners],
        "jd": points["jd"],
        "fid": points["band"],
        "magpsf": points["mag"],
        "sigmapsf": points["mag_err"],
        "diffmaglim": points["limit_mag"],
        "isdiffpos": np.where(points["vetoes"], "f", "t"),
    }
    for name in ("merger_jd", "distance_mpc", "distance_err_mpc"):
        if not np.isnan(values := getattr(sample.context, name)).all():
            columns[name] = values[owners]
    pd.DataFrame(columns).to_parquet(folder / "photometry.parquet")
    truth = {"object_id": names, "label": sample.labels, "family": sample.families}
    pd.DataFrame(truth).to_csv(folder / "truth.csv", index=False)
