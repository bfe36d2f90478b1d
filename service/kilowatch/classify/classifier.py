"""Curves in; astrorapid's probabilities, the paper's class and the kilonova priority out."""

from dataclasses import dataclass

import numpy as np

from kilowatch.arrays import Bools, Floats, Ints, Records, compiled
from kilowatch.classify.context import Context
from kilowatch.classify.grid import LATEST_DAYS, MAX_ROWS, Fluxes, make_grids
from kilowatch.classify.network import TEMPLATES, Network
from kilowatch.classify.ranker import Ranker, Ranking
from kilowatch.classify.rule import class_probabilities, preferred_class
from kilowatch.lightcurves.points import FOLLOW_UP, NEGATIVE, Curves, Flag, G, R
from kilowatch.records import Models
from kilowatch.settings import ClassifierSettings

ZERO_POINT_MAG = 26.2  # as in astrorapid's own ZTF adapters; it reproduces the paper
CONFIRMING_GAP_DAYS = 0.01
RELEASE = "astrorapid-0.1.30"
NETWORKS = ("paper_noz", "paper_z")  # indexed by whether the redshift is known


@dataclass(frozen=True)
class Classification:
    """One entry per curve. Probabilities are NaN where astrorapid has no answer."""

    templates: Floats  # (curves, 14), as in records.Templates
    probabilities: Floats  # (curves, 3): KN, SN, Others
    preferred: Ints  # index into rule.CLASSES
    n_detections: Ints  # positive, in any band
    detections_used: Ints  # those in g and r
    redshift: Floats
    flags: Ints
    ranking: Ranking
    models: tuple[Models, ...]  # indexed by whether the redshift is known


@compiled
def _gather(
    points: Records, starts: Ints, stops: Ints, redshift: Floats, merger_jd: Floats, fluxes: Fluxes
) -> tuple[Ints, Ints, Floats]:
    """Fill `fluxes` with the positive g and r detections, of which the first is the trigger."""
    n_detections = np.zeros(len(starts), np.int64)
    used = np.zeros(len(starts), np.int64)
    span_days = np.zeros(len(starts))
    for curve in range(len(starts)):
        stretch = 1.0 if np.isnan(redshift[curve]) else 1 + redshift[curve]
        first_jd = trigger_jd = last_jd = 0.0
        for index in range(starts[curve], stops[curve]):
            point = points[index]
            if point.kind < FOLLOW_UP or point.vetoes & NEGATIVE or point.jd < merger_jd[curve]:
                continue
            if n_detections[curve] == 0:
                first_jd = point.jd
            n_detections[curve] += 1
            span_days[curve] = point.jd - first_jd
            if point.band > R:
                continue
            if used[curve] == 0:
                trigger_jd = point.jd
            used[curve] += 1
            last_jd = point.jd
            band = point.band - G
            row = fluxes.counts[curve, band]
            if row < MAX_ROWS:
                fluxes.days[curve, band, row] = (point.jd - trigger_jd) / stretch
                fluxes.flux[curve, band, row] = 10 ** (-0.4 * (point.mag - ZERO_POINT_MAG))
                fluxes.counts[curve, band] += 1
        fluxes.readout_days[curve] = (last_jd - trigger_jd) / stretch
    return n_detections, used, span_days


class Classifier:
    def __init__(self, settings: ClassifierSettings) -> None:
        self._settings = settings
        self._networks = [Network(name) for name in NETWORKS]
        self._ranker = Ranker()
        self.model_names = RELEASE, self._ranker.name
        self._models = tuple(Models(f"{RELEASE}/{name}", self._ranker.name) for name in NETWORKS)

    def classify(
        self, curves: Curves, context: Context, vetoed: Bools | None = None
    ) -> Classification:
        """Judge each curve as it stands at its last point."""
        fluxes = Fluxes.empty(len(curves))
        n_detections, used, span_days = _gather(
            curves.points, curves.starts, curves.stops, context.redshift, context.merger_jd, fluxes
        )
        templates = self.predict(fluxes, context.redshift)
        probabilities = class_probabilities(templates, used, self._settings.beta)
        bands = fluxes.counts > 0
        flags = (
            (span_days <= CONFIRMING_GAP_DAYS) * Flag.UNCONFIRMED.value
            + ~bands[:, 1] * Flag.NO_R_BAND.value
            + (bands[:, 0] != bands[:, 1]) * Flag.SINGLE_BAND.value
            + (fluxes.readout_days >= LATEST_DAYS) * Flag.BEYOND_MODEL_SPAN.value
            + np.isnan(templates[:, 0]) * Flag.NO_PROBABILITIES.value
        )
        return Classification(
            templates=templates,
            probabilities=probabilities,
            preferred=preferred_class(probabilities, self._settings.threshold),
            n_detections=n_detections,
            detections_used=used,
            redshift=context.redshift,
            flags=flags,
            ranking=self._ranker.rank(curves, context, vetoed),
            models=self._models,
        )

    def predict(self, fluxes: Fluxes, redshift: Floats) -> Floats:
        """astrorapid's 14 probabilities, from its redshift network where a redshift is known."""
        grids = make_grids(fluxes, redshift)
        templates = np.full((len(redshift), TEMPLATES), np.nan)
        for knows_redshift, network in enumerate(self._networks):
            (chosen,) = np.nonzero((grids.last_row >= 0) & (np.isnan(redshift) != knows_redshift))
            if len(chosen):
                templates[chosen] = network.predict(grids, chosen)
        return templates
