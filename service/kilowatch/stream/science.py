"""The models and the catalogue that turn stored detections into verdicts."""

from collections.abc import Sequence
from dataclasses import dataclass

from kilowatch.arrays import Records
from kilowatch.classify.classifier import Classifier
from kilowatch.classify.context import Context
from kilowatch.classify.verdicts import build_verdicts, host_redshifts, stored_detections
from kilowatch.gw.hosts import HostCatalogue
from kilowatch.lightcurves.merge import until
from kilowatch.lightcurves.points import Curves, positions_deg
from kilowatch.records import Verdict
from kilowatch.settings import Settings


@dataclass(frozen=True)
class Science:
    """Loaded once, and shared between threads."""

    classifier: Classifier
    hosts: HostCatalogue

    @classmethod
    def load(cls, settings: Settings) -> "Science":
        return cls(Classifier(settings.classifier), HostCatalogue.load(settings.hosts))

    def verdicts(
        self, object_ids: Sequence[str], points: Records, curves: Curves, origins: Sequence[str]
    ) -> list[Verdict]:
        """A verdict on each detection, from the part of its curve that is no later than it."""
        hosts = self.hosts.match(*positions_deg(points))
        context = Context.unknown(len(points))
        context.redshift[:] = host_redshifts(hosts)
        vetoed = points["vetoes"] != 0
        classification = self.classifier.classify(until(curves, points["jd"]), context, vetoed)
        return build_verdicts(stored_detections(object_ids, points, origins, hosts), classification)
