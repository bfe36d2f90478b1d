"""The published records of candidates, and of their withdrawal."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import repeat
from typing import Literal

import msgspec
import numpy as np
from isal.isal_zlib import crc32

from kilowatch.arrays import Floats, Ints, Records, or_none
from kilowatch.classify.classifier import Classifier
from kilowatch.classify.context import Context
from kilowatch.classify.cosmology import distance_modulus, redshift_at
from kilowatch.classify.verdicts import host_redshifts, stored_detections, verdict_columns
from kilowatch.gw.hosts import HostCatalogue
from kilowatch.gw.priority import event_factor, priority_factors
from kilowatch.gw.skymap import Location, SkyMap, pixels_at
from kilowatch.lightcurves.merge import until
from kilowatch.lightcurves.points import Curves, positions_deg
from kilowatch.records import Candidate, Event, PriorityFactors

Reason = Literal["retracted", "event_skipped", "outside_localization", "detected_before_merger"]


@dataclass(frozen=True)
class Matches:
    """Objects that are candidates, one entry for each, with those of one event side by side."""

    object_ids: Sequence[str]
    events: Sequence[Event]  # each once
    counts: Ints  # of each event's entries
    curves: Curves
    pixels: Ints
    evidence: Records  # matching.EVIDENCE
    orders: Sequence[str]
    origins: Sequence[str]


def _record_ids(
    event_ids: Iterable[str],
    object_ids: Iterable[str],
    orders: Iterable[str],
    contents: Iterable[bytes | memoryview],
) -> list[str]:
    """`contents` is a candidate's points, or the status of a withdrawal."""
    checksums = map(crc32, map(str.encode, orders)), map(crc32, contents)
    return list(map("%s/%s/%08x%08x".__mod__, zip(event_ids, object_ids, *checksums, strict=False)))


def _locate(
    matches: Matches, host_distance_mpc: Floats, skymap_of: Callable[[Event], SkyMap]
) -> tuple[Location, Floats]:
    """Each candidate's place in its map, and its credible level in volume."""
    table = np.empty((len(matches.pixels), len(Location._fields)))
    credible_level_3d = np.full(len(table), np.nan)
    has_host = np.isfinite(host_distance_mpc).tolist()
    start = 0
    for event, count in zip(matches.events, matches.counts.tolist(), strict=True):
        part = slice(start, start := start + count)
        skymap, pixels = skymap_of(event), matches.pixels[part]
        skymap.locate_into(pixels, table[part])
        if any(has_host[part]):
            credible_level_3d[part] = skymap.credible_level_3d(pixels, host_distance_mpc[part])
    return Location(*table.T), credible_level_3d


def _significant(values: Floats, digits: int) -> Floats:
    scale = 10.0 ** (digits - 1 - np.floor(np.log10(values)))
    rounded: Floats = np.rint(values * scale) / scale
    return rounded


def build_candidates(
    matches: Matches,
    skymap_of: Callable[[Event], SkyMap],
    classifier: Classifier,
    catalogue: HostCatalogue,
) -> Iterator[Candidate]:
    curves, evidence = matches.curves, matches.evidence
    events = np.array(
        [
            (each.event_id, each.revision, each.merger_jd, event_factor(each))
            for each in matches.events
        ],
        [("id", object), ("revision", object), ("merger_jd", float), ("factor", float)],
    ).repeat(matches.counts)
    basis = curves.points.take(evidence["basis"])
    basis["vetoes"] = 0  # they can only be those of a twin, from the same exposure
    hosts = catalogue.match(*positions_deg(basis))
    host_distance_mpc = np.array([host.distance_mpc if host else np.nan for host in hosts])
    location, credible_level_3d = _locate(matches, host_distance_mpc, skymap_of)

    redshift = host_redshifts(hosts)
    redshift = np.where(np.isnan(redshift), redshift_at(location.distance_mpc), redshift)
    merger_jd = events["merger_jd"].copy()
    context = Context(redshift, merger_jd, location.distance_mpc, location.distance_err_mpc)
    classified = classifier.classify(until(curves, basis["jd"]), context)
    classified = replace(classified, flags=classified.flags | evidence["flags"])

    days_since_merger = basis["jd"] - merger_jd
    mag = basis["mag"].astype(np.float64)
    factors = priority_factors(
        location,
        days_since_merger=days_since_merger,
        mag=mag,
        host_distance_mpc=host_distance_mpc,
        event=events["factor"],
        kn_priority=classified.ranking.kn_priority,
    )
    event_ids = events["id"].tolist()
    counted = Curves(curves.points, curves.starts, evidence["stop"]).views()
    ids = _record_ids(event_ids, matches.object_ids, matches.orders, counted)
    detections = stored_detections(matches.object_ids, basis, matches.origins, hosts, ids)
    return map(
        Candidate,
        *verdict_columns(detections, classified),
        event_ids,
        events["revision"].tolist(),
        matches.orders,
        repeat("active"),
        repeat(None),
        or_none(location.credible_level, 6),
        or_none(credible_level_3d, 6),
        or_none(location.distance_mpc, 3),
        or_none(location.distance_err_mpc, 3),
        or_none(days_since_merger, 5),
        or_none(mag - distance_modulus(location.distance_mpc), 3),
        _significant(factors.gw_priority, 6).tolist(),
        map(PriorityFactors, *np.round(factors, 6).tolist()),
    )


def withdraw(
    announced: Sequence[Candidate],
    event: Event,
    skymap: SkyMap | None,
    orders: Sequence[str],
    reasons: Sequence[Reason],
) -> list[Candidate]:
    """Each candidate's last record again, as withdrawn, with its level in the map now in force."""
    levels = [each.credible_level for each in announced]
    if skymap:
        pixels = pixels_at(*np.array([(each.ra, each.dec) for each in announced]).T)
        levels = or_none(skymap.locate(pixels).credible_level, 6)
    names = [each.object_id for each in announced]
    ids = _record_ids(repeat(event.event_id), names, orders, repeat(b"withdrawn"))
    return [
        msgspec.structs.replace(
            candidate,
            id=id,
            revision=event.revision,
            order=order,
            status="withdrawn",
            reason=reason,
            credible_level=level,
        )
        for candidate, id, order, reason, level in zip(
            announced, ids, orders, reasons, levels, strict=True
        )
    ]
