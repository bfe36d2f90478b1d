"""The lab's figures, as PNG files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from kilowatch.arrays import Floats, Ints
from kilowatch.classify.rule import CLASSES, OTHERS, SN
from kilowatch.lab.evaluation import Method
from kilowatch.lab.paper import BETAS, MAX_DETECTIONS, Reproduction, class_shares, wrong_share

CLASS_COLORS = ("#0072b2", "#e69f00", "#009e73", "#999999")
PARAMETER_BINS = 5


def _panels(count: int, ylabel: str) -> tuple[Figure, Any]:
    figure = Figure(figsize=(max(2.9 * count, 5), 3.4), dpi=90, layout="constrained")
    panels = figure.subplots(1, count, sharey=True, squeeze=False)[0]
    panels[0].set(ylabel=ylabel, ylim=(0, 100))
    return figure, panels


def _save(figure: Figure, path: Path, legend_title: str | None = None) -> None:
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(
        handles, labels, loc="outside lower center", ncols=4, frameon=False, title=legend_title
    )
    figure.savefig(path)


def _draw_classes(panel: Any, x: Floats | Ints, runs: Sequence[Sequence[Ints]]) -> None:
    """`runs` holds the objects' classes at each x, without and with a redshift."""
    for classes, style in zip(runs, ("-", "--"), strict=True):
        shares = 100 * np.array([class_shares(each) for each in classes])
        for index, name in enumerate(CLASSES):
            label = name if style == "-" else None
            panel.plot(x, shares[:, index], style, color=CLASS_COLORS[index], label=label)


def plot_paper(found: Reproduction, folder: Path) -> None:
    styles = "Solid: without a redshift. Dashed: with it."
    figure, panels = _panels(3, "Preferred class (%)")
    counts = np.arange(1, MAX_DETECTIONS + 1)
    real = {
        "Real supernovae": found.supernovae,
        "Real Others": found.others,
        "Single-band supernovae": found.single_band,
    }
    for panel, (title, experiment) in zip(panels, real.items(), strict=True):
        runs = [
            [run.after_detections(count) for count in counts.tolist()] for run in experiment.both()
        ]
        _draw_classes(panel, counts, runs)
        panel.set(title=title, xlabel="Detections")
    _save(figure, folder / "paper-real.png", styles)

    figure, panels = _panels(4, "Preferred class (%)")
    days = np.arange(0, 3.6, 0.5)
    injected = {
        "Well-sampled SNe Ia": found.sampled_supernovae,
        "Well-sampled kilonovae": found.sampled_kilonovae,
        "Kilonovae every third night": found.three_night_kilonovae,
        "Kilonovae at ZTF's depth": found.shallow_kilonovae,
    }
    for panel, (title, experiment) in zip(panels, injected.items(), strict=True):
        runs = [[run.after_days(day) for day in days] for run in experiment.both()]
        _draw_classes(panel, days, runs)
        panel.set(title=title, xlabel="Days since the first detection")
    _save(figure, folder / "paper-injections.png", styles)

    figure, panels = _panels(4, "Class after 3 days (%)")
    classes = [run.after_days(3) for run in found.sampled_kilonovae.both()]
    for panel, (name, values) in zip(panels, found.parameters.items(), strict=True):
        levels, bins = np.unique(values, return_inverse=True)
        if len(levels) > PARAMETER_BINS:
            bins = bins * PARAMETER_BINS // len(levels)
        groups = [bins == index for index in np.unique(bins)]
        centres = np.array([values[group].mean() for group in groups])
        _draw_classes(panel, centres, [[each[group] for group in groups] for each in classes])
        panel.set(xlabel=name, xscale="log" if levels[-1] > 100 * levels[0] else "linear")
    _save(figure, folder / "paper-ejecta.png", styles)

    figure, panels = _panels(2, "Right or wrong class (%)")
    for panel, title, right in zip(panels, real, (SN, OTHERS), strict=False):
        for count, color in zip((2, 6, 11, 21), CLASS_COLORS, strict=True):
            run = real[title].without_redshift
            swept = [run.with_beta(beta).after_detections(count) for beta in BETAS]
            successes = [100 * class_shares(each)[right] for each in swept]
            panel.plot(BETAS, successes, color=color, label=f"{count} det.")
            panel.plot(BETAS, [100 * wrong_share(each, right) for each in swept], "--", color=color)
        panel.set(title=title, xlabel="beta")
    _save(figure, folder / "paper-beta.png", "Solid: right. Dashed: wrong. No redshift.")


def plot_recall(methods: Sequence[Method], path: Path) -> None:
    figure, (panel,) = _panels(1, "Kilonovae found early (%)")
    for method, color in zip(methods, CLASS_COLORS, strict=False):
        false_alarms, recall = 100 * np.array(list(method.recall.items())).T
        panel.plot(false_alarms, recall, "o-", color=color, label=method.name)
    panel.set(xlabel="Supernovae that pass (%)", xscale="log")
    _save(figure, path)
