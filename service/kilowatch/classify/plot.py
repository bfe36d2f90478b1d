"""An object's light curve over its class probabilities, as a PNG file."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby
from pathlib import Path
from typing import Any

import numpy as np

from kilowatch.arrays import Records
from kilowatch.classify.ranker import RECOMMENDED_THRESHOLD
from kilowatch.errors import KilowatchError
from kilowatch.lightcurves.points import BAND_NAMES, LIMIT, G, I, R, is_positive_detection
from kilowatch.lightcurves.tables import PhotometryTable
from kilowatch.records import Verdict
from kilowatch.text import printable

try:
    from matplotlib.figure import Figure
except ImportError:
    raise KilowatchError('plots need matplotlib: in a checkout, pip install ".[plot]"') from None

_BAND_STYLES = {G: ("#009e73", "o"), R: ("#d55e00", "s"), I: ("#7b3294", "D")}
_CLASS_COLORS = {"KN": "#0072b2", "SN": "#e69f00", "Others": "#999999"}
_MIN_MARGIN_DAYS = 5
_JD_ROUNDING = 1e-6
_LAST_LIMIT_DAYS = 30  # how far back the plot reaches for the last limit
_LEGEND: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}


def file_name(object_id: str) -> str:
    """Any id gives a name inside the folder, and no two ids the same name."""
    stem = re.sub(r"[^A-Za-z0-9+_-]", "_", object_id)[:80].lstrip("-")
    if stem != object_id:
        stem += "." + hashlib.sha256(object_id.encode()).hexdigest()[:10]
    return f"{stem.removeprefix('.')}.png"


def plot_as_they_pass(
    batches: Iterable[list[Verdict]], table: PhotometryTable, folder: Path, threshold: float
) -> Iterator[list[Verdict]]:
    """Hands the verdicts on object by object, each once its plot is written."""
    places = {object_id: place for place, object_id in enumerate(table.object_ids)}
    for object_id, group in groupby(chain.from_iterable(batches), lambda each: each.object_id):
        verdicts, place = list(group), places[object_id]
        figure = draw(table.curves.curve(place), verdicts, table.merger_jd[place], threshold)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            figure.savefig(folder / file_name(object_id), pil_kwargs={"compress_level": 1})
        except OSError as error:
            raise KilowatchError(f"cannot write a plot in {folder}: {error.strerror}") from None
        yield verdicts


def draw(
    points: Records, verdicts: Sequence[Verdict], merger_jd: float, threshold: float
) -> Figure:
    first, last = verdicts[0], verdicts[-1]
    figure = Figure(figsize=(8, 6), dpi=120)
    figure.subplots_adjust(left=0.11, right=0.77, top=0.93, bottom=0.09, hspace=0.06)
    curve, classes = figure.subplots(2, sharex=True, height_ratios=(3, 2))
    # Years of limits would squeeze the detections into a line.
    margin_days = max(_MIN_MARGIN_DAYS, (last.jd - first.jd) / 3)
    last_limit_jd = max(first.last_limit_jd or first.jd, first.jd - _LAST_LIMIT_DAYS)
    start_jd = min(first.jd - margin_days, last_limit_jd - _JD_ROUNDING)
    near = (points["jd"] >= start_jd) & (points["jd"] <= last.jd + margin_days)
    _draw_curve(curve, points[near], first.jd)
    _draw_classes(classes, verdicts, threshold)
    if not np.isnan(merger_jd):
        curve.axvline(merger_jd - first.jd, color="black", ls="-.", lw=0.8, label="merger")
        classes.axvline(merger_jd - first.jd, color="black", ls="-.", lw=0.8)
    curve.set_title(
        f"{printable(last.object_id, 40)}: {last.preferred_class}, priority {last.kn_priority:.2f}",
        parse_math=False,
    )
    curve.legend(**_LEGEND)
    classes.legend(**_LEGEND)
    classes.set_xlabel(f"Days since JD {first.jd:.3f}")
    return figure


def _draw_curve(axes: Any, points: Records, zero_jd: float) -> None:
    days, is_limit = points["jd"] - zero_jd, points["kind"] == LIMIT
    positive = is_positive_detection(points)
    for band, (color, marker) in _BAND_STYLES.items():
        name, in_band = BAND_NAMES[band], points["band"] == band
        for rows, label, fill in (
            (in_band & positive, name, color),
            (in_band & ~positive & ~is_limit, f"{name}, negative", "none"),
        ):
            if rows.any():
                mag, error = points["mag"][rows], points["mag_err"][rows]
                axes.errorbar(
                    days[rows], mag, error, fmt=marker, ms=4, color=color, mfc=fill, label=label
                )
        if (rows := in_band & is_limit).any():
            limits = points["limit_mag"][rows]
            axes.plot(days[rows], limits, "v", color=color, alpha=0.35, label=f"{name} limit")
    axes.invert_yaxis()
    axes.set_ylabel("AB magnitude")


def _draw_classes(axes: Any, verdicts: Sequence[Verdict], threshold: float) -> None:
    days = [verdict.jd - verdicts[0].jd for verdict in verdicts]
    steps = {"marker": ".", "drawstyle": "steps-post"}
    for name, color in _CLASS_COLORS.items():
        shares = [getattr(verdict.probabilities, name, np.nan) for verdict in verdicts]
        axes.plot(days, shares, color=color, label=f"P({name})", **steps)
    priorities = [verdict.kn_priority for verdict in verdicts]
    axes.plot(days, priorities, color="black", ls="--", lw=1, label="kn_priority", **steps)
    axes.axhline(threshold, color="gray", ls=":", lw=0.8, label="class threshold")
    axes.axhline(RECOMMENDED_THRESHOLD, color="black", lw=0.6, label="priority threshold")
    axes.set(ylim=(-0.03, 1.03), ylabel="Class probability,\nor priority score")
