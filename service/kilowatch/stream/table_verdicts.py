"""The verdicts that the stream would have given on a table's detections."""

from collections.abc import Iterator

import numpy as np

from kilowatch.arrays import Ints
from kilowatch.classify.classifier import Classifier
from kilowatch.classify.context import Context
from kilowatch.classify.cosmology import redshift_at
from kilowatch.classify.verdicts import Detections, build_verdicts, host_redshifts
from kilowatch.gw.hosts import HostCatalogue
from kilowatch.lightcurves.merge import MAX_LATEST_POINTS, MAX_POINTS, grow_curves
from kilowatch.lightcurves.points import BAND_NAMES, LIMIT, Curves
from kilowatch.lightcurves.tables import PhotometryTable
from kilowatch.records import Verdict
from kilowatch.settings import Settings

ORIGIN = "table"
BEFORE_MERGER = "before_merger"
_BATCH_VERDICTS = 2000
_BATCH_POINTS = 500_000


def detection_rows(table: PhotometryTable) -> Ints:
    return np.flatnonzero(table.curves.points["kind"] != LIMIT)


def table_verdicts(table: PhotometryTable, settings: Settings) -> Iterator[list[Verdict]]:
    """Batches of verdicts, one per detection, by object and then by time."""
    classifier = Classifier(settings.classifier)
    catalogue = HostCatalogue.load(settings.hosts)
    all_rows = detection_rows(table)
    histories = _histories(table, all_rows)
    for batch in _batches(histories):
        rows = all_rows[batch]
        owners, points = table.owners[rows], table.curves.points[rows]
        ra_deg, dec_deg = table.ra_deg[rows], table.dec_deg[rows]
        hosts = catalogue.match(ra_deg, dec_deg)
        redshift = table.redshift[owners]
        for otherwise in (host_redshifts(hosts), redshift_at(table.distance_mpc[owners])):
            redshift = np.where(np.isnan(redshift), otherwise, redshift)
        context = Context(
            redshift=redshift,
            merger_jd=table.merger_jd[owners],
            distance_mpc=table.distance_mpc[owners],
            distance_err_mpc=table.distance_err_mpc[owners],
        )
        object_ids = [table.object_ids[owner] for owner in owners.tolist()]
        exposures = zip(object_ids, points["jd"].tolist(), points["band"].tolist(), strict=True)
        detections = Detections(
            ids=[f"{name}:{jd:.7f}:{BAND_NAMES[band]}" for name, jd, band in exposures],
            object_ids=object_ids,
            candids=[None] * len(rows),
            origins=[ORIGIN] * len(rows),
            points=points,
            ra_deg=ra_deg,
            dec_deg=dec_deg,
            hosts=hosts,
        )
        curves = _capped(histories.take(batch))
        verdicts = build_verdicts(
            detections, classifier.classify(curves, context, points["vetoes"] != 0)
        )
        for place in np.flatnonzero(points["jd"] < context.merger_jd).tolist():
            verdicts[place].flags.insert(0, BEFORE_MERGER)
        yield verdicts


def _histories(table: PhotometryTable, rows: Ints) -> Curves:
    """For each row, its object's points that are no later than it."""
    jd, owners = table.curves.points["jd"], table.owners
    ends_of_instants = 1 + np.flatnonzero(
        (np.diff(jd, append=np.inf) != 0) | (np.diff(owners, append=-1) != 0)
    )
    stops = ends_of_instants[np.searchsorted(ends_of_instants, rows, side="right")]
    return Curves(table.curves.points, table.curves.starts[owners[rows]], stops)


def _batches(histories: Curves) -> Iterator[slice]:
    total_points = np.cumsum(np.minimum(histories.stops - histories.starts, MAX_POINTS))
    start = 0
    while start < len(histories):
        full = int(np.searchsorted(total_points, total_points[start] + _BATCH_POINTS))
        stop = min(full, start + _BATCH_VERDICTS)
        yield slice(start, stop)
        start = stop


def _capped(histories: Curves) -> Curves:
    """Long curves lose the points that the store would have dropped."""
    starts, stops = histories.starts, histories.stops
    if (stops - starts).max() <= MAX_LATEST_POINTS:
        return histories
    is_new_object = np.diff(starts, prepend=-1) != 0
    additions = Curves(histories.points, np.where(is_new_object, starts, np.roll(stops, 1)), stops)
    empty = Curves(histories.points, starts[is_new_object], starts[is_new_object])
    return grow_curves(empty, additions, np.cumsum(is_new_object) - 1)
