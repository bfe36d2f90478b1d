"""Putting simulated sources into observing logs."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from kilowatch.arrays import Bools, Floats, Ints
from kilowatch.classify.context import Context
from kilowatch.lab.families import Family, Label
from kilowatch.lab.logs import Logs
from kilowatch.lab.observing import ALERT_NOISE, Noise, observe
from kilowatch.lab.ragged import detection_counts, first_detection_jd, joined, owners_of, packed
from kilowatch.lightcurves.points import ALERT, Curves, is_positive_detection

MAP_DISTANCES_MPC = (40, 300)
MAP_RELATIVE_ERRORS = (0.15, 0.35)
VOLUME_MPC = (20, 300)
HOPELESS_PAST_DEPTH_MAG = 1.0
TRIES_AT_ONCE = 60_000


@dataclass(frozen=True)
class Sample:
    """Whole objects, as packed curves.

    `true_mags` has an entry for each point, NaN for a real object. The other arrays have one for
    each object. The context holds a merger for all, which `blind` forgets.
    """

    curves: Curves
    true_mags: Floats
    context: Context
    families: NDArray[np.str_]
    labels: NDArray[np.str_]

    def __len__(self) -> int:
        return len(self.curves)

    def take(self, chosen: Ints | Bools) -> "Sample":
        curves = self.curves.take(chosen)
        true_mags = packed(replace(curves, points=self.true_mags)).points
        context = take_context(self.context, chosen)
        return Sample(
            packed(curves), true_mags, context, self.families[chosen], self.labels[chosen]
        )

    def blind(self) -> "Sample":
        return replace(self, context=Context.unknown(len(self)))


@dataclass(frozen=True)
class Alerts:
    """A curve for each positive detection, ending there, as the stream would see it."""

    curves: Curves
    context: Context
    owners: Ints
    age_days: Floats


def take_context(context: Context, chosen: Ints | Bools) -> Context:
    return Context(*(getattr(context, field.name)[chosen] for field in fields(Context)))


def sample_of(curves: Curves, context: Context, family: str, label: Label) -> Sample:
    """Of curves whose true magnitudes are not known."""
    unknown = np.full(len(curves.points), np.nan)
    return Sample(
        curves, unknown, context, np.full(len(curves), family), np.full(len(curves), label)
    )


def joined_samples(samples: Sequence[Sample]) -> Sample:
    columns = (
        np.concatenate([getattr(sample.context, field.name) for sample in samples])
        for field in fields(Context)
    )
    return Sample(
        joined([sample.curves for sample in samples]),
        np.concatenate([sample.true_mags for sample in samples]),
        Context(*columns),
        np.concatenate([sample.families for sample in samples]),
        np.concatenate([sample.labels for sample in samples]),
    )


def alerts_of(curves: Curves, context: Context) -> Alerts:
    (detections,) = np.nonzero(is_positive_detection(curves.points))
    owners = owners_of(curves)[detections]
    return Alerts(
        Curves(curves.points, curves.starts[owners], detections + 1),
        take_context(context, owners),
        owners,
        curves.points["jd"][detections] - first_detection_jd(curves)[owners],
    )


def measure(exposures: Curves, true_mags: Floats, rng: Generator, noise: Noise) -> Curves:
    """Turn the upper limits of `exposures`, in place, into detections where the source is seen."""
    points = exposures.points
    (near,) = np.nonzero(true_mags < points["limit_mag"] + HOPELESS_PAST_DEPTH_MAG)
    seen = observe(true_mags[near], points["limit_mag"][near].astype(np.float64), rng, noise)
    points["mag"][near], points["mag_err"][near] = seen.mag, seen.mag_err
    points["kind"][near[seen.detected]] = ALERT
    return exposures


def _distances(rng: Generator, count: int, in_volume: bool) -> tuple[Floats, Floats, Floats]:
    """A kilonova's distance, and the mean and deviation of the map that it agrees with."""
    relative_error = rng.uniform(*MAP_RELATIVE_ERRORS, count)
    ratio = np.maximum(1 + relative_error * rng.normal(size=count), 0.3)
    if in_volume:
        mapped = np.cbrt(rng.uniform(VOLUME_MPC[0] ** 3, VOLUME_MPC[1] ** 3, count)) / ratio
    else:
        mapped = rng.uniform(*MAP_DISTANCES_MPC, count)
    return mapped * ratio, mapped, mapped * relative_error


def _start_jd(family: Family, logs: Logs, rows: Ints, rng: Generator) -> Floats:
    """When each source starts: a kilonova at the merger, any other ahead of some exposure."""
    found_jd = logs.begin_jd[rows]
    if not logs.anchored:
        if family.label == "KN":
            return found_jd
        exposures = logs.exposures
        before = exposures.points["jd"] < logs.begin_jd[owners_of(exposures)]
        firsts = exposures.starts + np.bincount(owners_of(exposures), before, len(logs))
        # Mostly an early one: a search's first deep images find all that was already there.
        place = firsts[rows] + (exposures.stops - firsts)[rows] * rng.random(len(rows)) ** 2
        found_jd = exposures.points["jd"].take(place.astype(np.int64), mode="clip")
    return found_jd - rng.uniform(0, family.lead_days, len(rows))


def _try(
    family: Family, logs: Logs, rows: Ints, rng: Generator, in_volume: bool, noise: Noise
) -> tuple[Sample, Ints]:
    """One source for each of `rows`, a log's number. Returns the first found in each log."""
    distance, mapped, mapped_error = _distances(rng, len(rows), in_volume)
    sources = family.draw(rng, logs.depths[rows], distance)
    start_jd = _start_jd(family, logs, rows, rng)
    hopeful = np.arange(len(rows))
    if logs.anchored:
        points = logs.exposures.points
        owners = owners_of(logs.exposures)
        anchors = np.searchsorted(
            2 * owners + (points["jd"] >= logs.begin_jd[owners]), 2 * rows + 1
        )
        days = np.maximum(logs.begin_jd[rows] - start_jd, 1e-6)
        at_anchor = sources(hopeful, days, points["band"][anchors].astype(np.int64))
        hopeful = hopeful[at_anchor < logs.depths[rows] + HOPELESS_PAST_DEPTH_MAG / 2]
    exposures = packed(logs.exposures.take(rows[hopeful]))
    which = hopeful[owners_of(exposures)]
    days = exposures.points["jd"] - start_jd[which]
    lit = days > 0
    true_mags = np.full(len(days), np.inf)
    true_mags[lit] = sources(which[lit], days[lit], exposures.points["band"][lit].astype(np.int64))
    curves = measure(exposures, true_mags, rng, noise)

    delay_days = first_detection_jd(curves) - logs.begin_jd[rows[hopeful]]
    in_time = delay_days == 0 if logs.anchored else delay_days > 0
    (found,) = np.nonzero(in_time & (detection_counts(curves) >= 2))
    filled, firsts = np.unique(rows[hopeful[found]], return_index=True)
    merger_jd = start_jd if logs.anchored else logs.begin_jd[rows]
    context = Context(np.full(len(rows), np.nan), merger_jd, mapped, mapped_error)
    sample = sample_of(curves, take_context(context, hopeful), family.name, family.label)
    return replace(sample, true_mags=true_mags).take(found[firsts]), filled


def inject(
    family: Family,
    logs: Logs,
    rng: Generator,
    *,
    tries: int,
    in_volume: bool,
    noise: Noise = ALERT_NOISE,
) -> tuple[Sample, Ints]:
    """Draw for each log until a source is detected twice. Returns them, and the logs they fill.

    Kilonovae are spread evenly `in_volume`, as in a blind search, or else their maps are spread
    evenly in distance.
    """
    pending = np.arange(len(logs))
    samples: list[Sample] = []
    filled = []
    tried = 0
    while not samples or (tried < tries and len(pending)):
        repeats = max(min(tried, tries - tried, TRIES_AT_ONCE // max(len(pending), 1)), 1)
        rows = np.repeat(np.arange(len(pending)), repeats)
        sample, found = _try(family, logs.take(pending), rows, rng, in_volume, noise)
        samples.append(sample)
        filled.append(pending[found])
        pending = np.delete(pending, found)
        tried += repeats
    return joined_samples(samples), np.concatenate(filled)


def with_contaminants(
    kilonovae: Sample,
    logs: Logs,
    counts: dict[Family, int],
    rng: Generator,
    noise: Noise = ALERT_NOISE,
) -> Sample:
    """Add other sources on the kilonovae's own logs, mergers and maps, which so give no hint."""
    samples = [kilonovae]
    for family, count in counts.items():
        if not count:
            continue
        chosen = rng.integers(len(logs), size=count)
        sample, filled = inject(
            family, logs.take(chosen), rng, tries=100, in_volume=False, noise=noise
        )
        samples.append(replace(sample, context=take_context(kilonovae.context, chosen[filled])))
    return joined_samples(samples)
