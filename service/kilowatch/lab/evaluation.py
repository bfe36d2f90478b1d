"""Recall against false alarms, for the ranker and for two simpler ways to choose."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from kilowatch.arrays import Bools, Floats, Ints
from kilowatch.classify.classifier import Classifier
from kilowatch.classify.context import Context
from kilowatch.classify.cosmology import redshift_at
from kilowatch.classify.ranker import RECOMMENDED_THRESHOLD, Ranker
from kilowatch.classify.rule import KN
from kilowatch.errors import KilowatchError
from kilowatch.lab.folder import OBJECTS, SUPERNOVA_LABELS, read_real_objects
from kilowatch.lab.logs import Cadence, around_discovery, real_logs
from kilowatch.lab.population import REAL_SUPERNOVA, Population
from kilowatch.lab.simulate import (
    Alerts,
    Sample,
    alerts_of,
    joined_samples,
    sample_of,
    take_context,
)
from kilowatch.settings import ClassifierSettings

# A kilonova counts if it passes this soon after its first detection. By BLIND and LOCALIZED.
EARLY_DAYS = (3.0, 2.0)
FADE_CUT_MAG_PER_DAY = 0.3
FADE_CUT_SIGMAS = 2
FALSE_ALARM_SHARES = (0.001, 0.003, 0.01, 0.03, 0.1)
MIN_KILONOVAE = 20
REAL_LOG_DAYS = 30
ALERTS_AT_ONCE = 5000


@dataclass(frozen=True)
class Search:
    """`detected_share` is of all the kilonovae drawn; None where each log was given one."""

    sample: Sample
    localized: bool
    detected_share: float | None


@dataclass(frozen=True)
class Method:
    """Shares of the objects that were detected twice.

    `recall` and `impostors` are by the share of supernovae allowed to pass. `passing` is by label
    and by family, at the method's own setting, which `rule` states.
    """

    name: str
    recall: dict[float, float]
    impostors: dict[float, float]
    rule: str
    passing: dict[str, float]


def best_of_each(scores: Floats, owners: Ints, count: int) -> Floats:
    """Each object's highest score; minus infinity if it has none."""
    best = np.full(count, -np.inf)
    np.fmax.at(best, owners, scores)
    return best


def simulate_search(folder: Path, cadence: Cadence | None, count: int, seed: int) -> Search:
    """On a cadence, or else blind on real logs. Only real objects of the test split are used."""
    rng = np.random.default_rng(seed)
    supernovae = None
    if cadence is None or (folder / OBJECTS).exists():
        supernovae = read_real_objects(folder).in_split("test").labelled(SUPERNOVA_LABELS)
    population = Population.load(folder, supernovae, rng)
    if cadence is not None:
        logs = cadence.logs(count, rng)
        sample = population.search(logs, rng, in_volume=not cadence.triggered, tries=1)
        found = int((sample.labels == "KN").sum())
        if found < MIN_KILONOVAE:
            raise KilowatchError(
                f"only {found} of {count} kilonovae were detected twice: "
                "give a greater --depth, more visits or a larger --count"
            )
        return Search(
            sample if cadence.triggered else sample.blind(), cadence.triggered, found / count
        )
    assert supernovae is not None
    curves = around_discovery(supernovae.curves, REAL_LOG_DAYS)
    logs = real_logs(curves).take(rng.integers(len(curves), size=count))
    sample = population.search(logs, rng, in_volume=True, tries=1000)
    real = sample_of(curves, Context.unknown(len(curves)), REAL_SUPERNOVA, "SN")
    return Search(joined_samples([sample.take(sample.labels != "SN"), real]).blind(), False, None)


def _papers_rule(alerts: Alerts, settings: ClassifierSettings) -> tuple[Floats, Bools]:
    """P(KN), and whether KN is the preferred class. The map's distance gives the redshift."""
    classifier = Classifier(settings)
    context = replace(alerts.context, redshift=redshift_at(alerts.context.distance_mpc))
    scores, chosen = [], []
    for start in range(0, len(alerts.owners), ALERTS_AT_ONCE):
        batch = np.arange(start, min(start + ALERTS_AT_ONCE, len(alerts.owners)))
        result = classifier.classify(alerts.curves.take(batch), take_context(context, batch))
        scores.append(result.probabilities[:, KN])
        chosen.append(result.preferred == KN)
    return np.concatenate(scores), np.concatenate(chosen)


def evaluate(search: Search, ranker: Ranker, settings: ClassifierSettings) -> list[Method]:
    sample = search.sample
    alerts = alerts_of(sample.curves, sample.context)
    ranking = ranker.rank(alerts.curves, alerts.context)
    early = alerts.age_days <= EARLY_DAYS[search.localized]
    counted = early | (sample.labels[alerts.owners] != "KN")

    def method(name: str, scores: Floats, rule: str, passes: Bools) -> Method:
        best = best_of_each(scores[counted], alerts.owners[counted], len(sample))
        passed = np.bincount(alerts.owners, passes & counted, len(sample)) > 0
        supernovae = np.sort(best[sample.labels == "SN"])[::-1]
        above = {
            share: best > supernovae[int(share * len(supernovae))] for share in FALSE_ALARM_SHARES
        }
        recall, impostors = (
            {share: float(chosen[sample.labels == label].mean()) for share, chosen in above.items()}
            for label in ("KN", "impostor")
        )
        passing = {
            group: float(passed[groups == group].mean())
            for groups in (sample.labels, sample.families)
            for group in dict.fromkeys(groups.tolist())
        }
        return Method(name, recall, impostors, rule, passing)

    # The two simple methods are told to ignore older objects, which can only help them.
    p_kn, preferred = _papers_rule(alerts, settings)
    fade_rate = np.where(early, ranking.fade_rate_mag_per_day, np.nan)
    fade_sigmas = fade_rate / ranking.fade_rate_err_mag_per_day
    return [
        method(
            "ranker",
            ranking.kn_priority,
            f"kn_priority > {RECOMMENDED_THRESHOLD}",
            ranking.kn_priority > RECOMMENDED_THRESHOLD,
        ),
        method("paper", np.where(early, p_kn, np.nan), "class KN", preferred & early),
        method(
            "fade cut",
            fade_sigmas,
            f"> {FADE_CUT_MAG_PER_DAY} mag/day, {FADE_CUT_SIGMAS} sigma",
            (fade_rate > FADE_CUT_MAG_PER_DAY) & (fade_sigmas > FADE_CUT_SIGMAS),
        ),
    ]
