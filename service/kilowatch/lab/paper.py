"""The experiments of Stachie et al. (2020), run through the service's classifier."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.random import Generator

from kilowatch.arrays import Bools, Floats, Ints
from kilowatch.classify.classifier import Classifier
from kilowatch.classify.context import Context
from kilowatch.classify.cosmology import distance_modulus, redshift_at
from kilowatch.classify.rule import (
    CLASSES,
    INDISTINGUISHABLE,
    KN,
    OTHERS,
    SN,
    class_probabilities,
    preferred_class,
)
from kilowatch.lab.evaluation import ALERTS_AT_ONCE, best_of_each
from kilowatch.lab.families import Sources, log_uniform
from kilowatch.lab.folder import OTHERS_LABELS, SUPERNOVA_LABELS, RealObjects, read_real_objects
from kilowatch.lab.logs import SIMULATED_MERGER_JD, Cadence
from kilowatch.lab.models import SALT2_RISE_DAYS, KasenGrid, salt2_templates
from kilowatch.lab.observing import ALERT_NOISE
from kilowatch.lab.ragged import detection_counts, keep_points, owners_of
from kilowatch.lab.simulate import MAP_DISTANCES_MPC, alerts_of, measure, take_context
from kilowatch.lightcurves.points import Curves, G, I, R, is_positive_detection
from kilowatch.settings import ClassifierSettings

MAX_DETECTIONS = 26
BETAS = (0.5, 1, 2, 3, 4, 6, 8, 12, 20)
# The paper gives no depth. This one gives about its mean of 8.1 days of visibility.
DEEP_MAG = 24.5
ZTF_DEPTH_MAG = 20.5
WELL_SAMPLED = Cadence("gr", DEEP_MAG, 0.5, 15, 0.02, 1, 0, triggered=False, history_days=0.5)
EXPOSURES_SPREAD_DAYS = 0.15  # a visit's exposures all count towards its nominal time


@dataclass(frozen=True)
class Streamed:
    """Objects classified at each detection. Arrays are by alert, and each object has some."""

    templates: Floats
    detections: Ints
    age_days: Floats
    owners: Ints
    settings: ClassifierSettings

    def preferred(self) -> Ints:
        probabilities = class_probabilities(self.templates, self.detections, self.settings.beta)
        return preferred_class(probabilities, self.settings.threshold)

    def _latest(self, reached: Bools) -> Ints:
        """As in the paper, a curve that has ended keeps its last class."""
        (rows,) = np.nonzero(reached)
        return np.asarray(self.preferred()[rows[np.diff(self.owners[rows], append=-1) != 0]])

    def after_detections(self, count: int) -> Ints:
        return self._latest(self.detections <= count)

    def after_days(self, days: float) -> Ints:
        return self._latest(self.age_days <= days + EXPOSURES_SPREAD_DAYS)

    def share_ever(self, wanted: int) -> float:
        hits = self.owners[self.preferred() == wanted]
        return len(np.unique(hits)) / (len(np.unique(self.owners)) or np.nan)

    def with_beta(self, beta: float) -> "Streamed":
        return replace(self, settings=self.settings.model_copy(update={"beta": beta}))


@dataclass(frozen=True)
class Experiment:
    """The second run is of those objects whose redshift is known."""

    without_redshift: Streamed
    with_redshift: Streamed

    def both(self) -> tuple[Streamed, Streamed]:
        return self.without_redshift, self.with_redshift


@dataclass(frozen=True)
class Reproduction:
    supernovae: Experiment
    others: Experiment
    single_band: Experiment
    sampled_supernovae: Experiment
    sampled_kilonovae: Experiment
    three_night_kilonovae: Experiment
    shallow_kilonovae: Experiment
    parameters: dict[str, Floats]  # of the detected well-sampled kilonovae


@dataclass(frozen=True)
class Result:
    quantity: str
    paper: str
    without_redshift: float
    with_redshift: float
    unit: str = "%"


def class_shares(classes: Ints) -> Floats:
    """NaN where there are no objects."""
    return np.bincount(classes, minlength=len(CLASSES)) / (len(classes) or np.nan)


def _stream(
    curves: Curves, redshifts: Floats, settings: ClassifierSettings, most: float
) -> Experiment:
    """Classify the first `most` detections of each curve."""
    classifier = Classifier(settings)
    curves = keep_points(
        curves, is_positive_detection(curves.points) & (curves.points["band"] != I)
    )
    alerts = alerts_of(curves, replace(Context.unknown(len(curves)), redshift=redshifts))
    detections = alerts.curves.stops - alerts.curves.starts

    def run(context: Context, chosen: Bools) -> Streamed:
        (rows,) = np.nonzero(chosen & (detections <= most))
        templates = [
            classifier.classify(alerts.curves.take(batch), take_context(context, batch)).templates
            for batch in np.array_split(rows, len(rows) // ALERTS_AT_ONCE + 1)
        ]
        return Streamed(
            np.concatenate(templates),
            detections[rows],
            alerts.age_days[rows],
            alerts.owners[rows],
            settings,
        )

    return Experiment(
        run(Context.unknown(len(detections)), detections > 0),
        run(alerts.context, ~np.isnan(alerts.context.redshift)),
    )


def _observed(sources: Sources, cadence: Cadence, count: int, rng: Generator) -> Curves:
    exposures = cadence.logs(count, rng).exposures
    exposures = keep_points(exposures, exposures.points["jd"] > SIMULATED_MERGER_JD)
    points = exposures.points
    days = points["jd"] - SIMULATED_MERGER_JD
    true_mags = sources(owners_of(exposures), days, points["band"].astype(np.int64))
    return measure(exposures, true_mags, rng, ALERT_NOISE)


def _has_one_band(real: RealObjects) -> Bools:
    points, owners = real.curves.points, owners_of(real.curves)
    detected = is_positive_detection(points)
    in_g, in_r = (
        np.bincount(owners, detected & (points["band"] == band), len(real.curves)) > 0
        for band in (G, R)
    )
    return np.asarray(in_g != in_r)


def reproduce(folder: Path, settings: ClassifierSettings, count: int, seed: int) -> Reproduction:
    """`count` is the size of each set of injections. They follow the paper's priors."""
    rng = np.random.default_rng(seed)
    real = read_real_objects(folder)
    supernovae = real.labelled(SUPERNOVA_LABELS)
    real_sets = (
        supernovae.take(~np.isnan(supernovae.redshifts)),
        real.labelled(OTHERS_LABELS),
        supernovae.take(_has_one_band(supernovae)),
    )

    distances_mpc = rng.uniform(*MAP_DISTANCES_MPC, count)
    redshifts, moduli = redshift_at(distances_mpc), distance_modulus(distances_mpc)
    x1, color = rng.uniform(-0.5, 0.5, count), rng.uniform(-0.05, 0.05, count)
    type_ia = salt2_templates(folder, redshifts, x1, color).sources(np.arange(count))
    first_days = SALT2_RISE_DAYS * (1 + redshifts) + rng.uniform(-7, 30, count)
    sampled_supernovae = _observed(
        lambda which, days, bands: type_ia(which, days + first_days[which], bands),
        replace(WELL_SAMPLED, span_days=4),
        count,
        rng,
    )

    grid = KasenGrid(folder)
    models = grid.nearest(
        log_uniform(rng, 0.01, 0.1, count),
        rng.uniform(0.01, 0.3, count),
        log_uniform(rng, 1e-5, 0.1, count),
    )
    absolute = grid.absolute(models, distances_mpc)

    def kilonovae(which: Ints, days: Floats, bands: Ints) -> Floats:
        return np.asarray(absolute(which, days / (1 + redshifts[which]), bands) + moduli[which])

    kilonova_sets = [
        _observed(kilonovae, replace(WELL_SAMPLED, every_days=every, depth_mag=depth), count, rng)
        for every, depth in ((0.5, DEEP_MAG), (3, DEEP_MAG), (0.5, ZTF_DEPTH_MAG))
    ]
    seen = detection_counts(kilonova_sets[0]) > 0
    sn, others, single = (
        _stream(each.curves, each.redshifts, settings, MAX_DETECTIONS) for each in real_sets
    )
    sampled_sn, deep, sparse, shallow = (
        _stream(curves, redshifts, settings, np.inf)
        for curves in (sampled_supernovae, *kilonova_sets)
    )
    parameters = {
        "lanthanide fraction": grid.lanthanides[models[seen]],
        "ejecta mass (solar)": grid.mass[models[seen]],
        "ejecta speed (c)": grid.speed[models[seen]],
        "distance (Mpc)": distances_mpc[seen],
    }
    return Reproduction(sn, others, single, sampled_sn, deep, sparse, shallow, parameters)


def wrong_share(classes: Ints, right: int) -> float:
    """The paper's failure probability: a class was chosen, and not the right one."""
    return float(np.delete(class_shares(classes), [right, INDISTINGUISHABLE]).sum())


def results(found: Reproduction) -> list[Result]:
    """Each figure that the paper states in its text, beside ours."""
    rows = []

    def add(quantity: str, paper: str, values: list[float]) -> None:
        rows.append(Result(quantity, paper, 100 * float(values[0]), 100 * float(values[1])))

    for name, experiment, right, count, paper in (
        ("Real supernovae", found.supernovae, SN, 11, "over 40"),
        ("Real supernovae", found.supernovae, SN, 26, "about 60"),
        ("Real Others", found.others, OTHERS, 16, "over 40"),
        ("Single-band supernovae", found.single_band, SN, 26, "about 10"),
    ):
        shares = [class_shares(run.after_detections(count))[right] for run in experiment.both()]
        add(f"{name}: {CLASSES[right]} after {count} detections", paper, shares)
    for name, experiment in (("supernovae", found.supernovae), ("Others", found.others)):
        shares = [run.share_ever(KN) for run in experiment.both()]
        add(f"Real {name}: ever KN in {MAX_DETECTIONS} detections", "almost never", shares)
    for name, experiment, right, days, paper in (
        ("Well-sampled SNe Ia", found.sampled_supernovae, SN, 1.5, "most"),
        ("Well-sampled kilonovae", found.sampled_kilonovae, KN, 2, "10 more with z"),
        ("Well-sampled kilonovae", found.sampled_kilonovae, KN, 3, "over 60"),
        ("Well-sampled kilonovae", found.sampled_kilonovae, KN, np.inf, "76"),
        ("Kilonovae every third night", found.three_night_kilonovae, KN, 3, "far fewer"),
        (f"Kilonovae at {ZTF_DEPTH_MAG} mag", found.shallow_kilonovae, KN, 3, "not tried"),
    ):
        when = f"after {days} days" if np.isfinite(days) else "in the end"
        shares = [class_shares(run.after_days(days))[right] for run in experiment.both()]
        add(f"{name}: {CLASSES[right]} {when}", paper, shares)

    run = found.sampled_kilonovae.without_redshift
    spans = best_of_each(run.age_days, run.owners, run.owners.max() + 1)
    visible_days = float(spans[np.isfinite(spans)].mean())
    rows.append(
        Result("Well-sampled kilonovae: days visible", "8.1", visible_days, visible_days, "d")
    )
    for beta in BETAS[1::3]:
        for name, experiment, right in (
            ("supernovae", found.supernovae, SN),
            ("Others", found.others, OTHERS),
        ):
            classes = [run.with_beta(beta).after_detections(6) for run in experiment.both()]
            quantity = f"Real {name}: wrong after 6 detections, beta = {beta}"
            add(
                quantity,
                "chosen" if beta == 4 else "",
                [wrong_share(each, right) for each in classes],
            )
    return rows
