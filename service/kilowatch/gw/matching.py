"""Whether a light curve is a candidate of an event. The answer depends on nothing but the two."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from kilowatch.arrays import Floats, Ints, Records, kernel
from kilowatch.gw.regions import Regions, holds
from kilowatch.gw.skymap import pixels_at
from kilowatch.lightcurves import points as pt
from kilowatch.lightcurves.points import PASSED, Curves, Flag, Veto
from kilowatch.settings import GwSettings

NONE = -1
_NOT_SECURE = int(Veto.NEGATIVE | Veto.BOGUS | Veto.ASTEROID)
_OLD, _WEAK = int(Flag.OLD_DETECTION), int(Flag.WEAK_DETECTION_BEFORE_MERGER)
_LATER_VETO, _LATER_LIMIT = int(Flag.LATER_VETO), int(Flag.LATER_LIMIT)
_ORDER = "%s/%014d.%05d.%013d.%013d"

# What a curve says about one event. `basis`, `secure` and `stop` are places in Curves.points.
EVIDENCE = np.dtype(
    [
        ("basis", "i8"),  # the latest detection without a veto while the event is followed
        ("secure", "i8"),  # the latest secure detection in the quiet time, or NONE
        ("stop", "i8"),  # the end of the points that count
        ("flags", "i8"),
        # Whatever is merged into a curve, these can only grow, compared in this order.
        ("last_jd", "f8"),
        ("weight", "i8"),
        ("candids_high", "i8"),
        ("candids_low", "i8"),
    ]
)


@dataclass(frozen=True)
class Pairs:
    """Curves with an alert that admits them to an event, sorted by event and then by curve."""

    events: Ints
    curves: Ints
    pixels: Ints  # where the latest such alert lies


def admitting_alerts(points: Records, earliest_jd: float, latest_jd: float) -> Ints:
    """The places of the alerts without a veto in a window."""
    (places,) = np.nonzero(points["flags"] >= PASSED)
    jd = points["jd"][places]
    admitting: Ints = places[
        (points["kind"][places] == pt.ALERT) & (jd > earliest_jd) & (jd <= latest_jd)
    ]
    return admitting


@kernel
def _pair(
    regions: Regions, windows_jd: Floats, jd: Floats, pixels: Ints, owners: Ints, pairs: Ints
) -> int:
    """Fill rows of (region, its curve's latest alert inside), and return how many."""
    count = 0
    for region in range(len(windows_jd)):
        owner = NONE
        for alert in range(len(jd)):
            in_window = windows_jd[region, 0] < jd[alert] <= windows_jd[region, 1]
            if in_window and holds(regions, region, pixels[alert]):
                count += owners[alert] != owner
                owner = owners[alert]
                pairs[count - 1, 0], pairs[count - 1, 1] = region, alert
    return count


def find_pairs(
    curves: Curves,
    merger_jd: Floats,
    regions_of: Callable[[list[int]], Regions],
    settings: GwSettings,
) -> Pairs:
    """The curves must lie end to end. A region is asked for only if an alert is in its window."""
    windows_jd = np.column_stack([merger_jd, merger_jd + settings.admit_days])
    places = admitting_alerts(curves.points, windows_jd.min(), windows_jd.max())
    alerts = curves.points.take(places)
    jd = alerts["jd"].copy()
    firsts, lasts = np.sort(jd).searchsorted(windows_jd.T, side="right")
    (events,) = np.nonzero(lasts > firsts)
    if not len(events):
        return Pairs(events, events, events)
    pixels = pixels_at(*pt.positions_deg(alerts))
    owners = curves.stops.searchsorted(places, side="right")
    pairs = np.empty((len(events) * min(len(places), len(curves)), 2), np.int64)
    count = _pair(regions_of(events.tolist()), windows_jd[events], jd, pixels, owners, pairs)
    regions, latest = pairs[:count].T
    return Pairs(events[regions], owners[latest], pixels[latest])


@kernel
def _weigh(
    points: Records,
    starts: Ints,
    stops: Ints,
    merger_jd: Floats,
    limits: tuple[float, float, float],
    evidence: Records,
) -> None:
    quiet_days, follow_days, secure_mag_err = limits
    for pair in range(len(starts)):
        found = evidence[pair]
        found.secure = found.basis = NONE
        for place in range(starts[pair], stops[pair]):
            point = points[place]
            days = point.jd - merger_jd[pair]
            if days > follow_days:
                break
            detected = point.kind >= pt.FOLLOW_UP and not np.isnan(point.mag)
            if days < -quiet_days:
                found.flags |= _OLD * detected
            elif days <= 0:
                clean = point.kind >= pt.FORCED and point.vetoes & _NOT_SECURE == 0
                if clean and point.mag_err <= secure_mag_err:
                    found.secure = place
                else:
                    found.flags |= _WEAK * detected
            elif point.flags & PASSED:
                found.basis = place
                found.flags &= ~(_LATER_VETO | _LATER_LIMIT)
            elif point.kind == pt.ALERT:
                found.flags |= _LATER_VETO
            elif point.kind < pt.FORCED and found.basis != NONE:
                basis = points[found.basis]
                if point.band == basis.band and point.limit_mag > basis.mag:
                    found.flags |= _LATER_LIMIT
            found.stop, found.last_jd = place + 1, point.jd
            found.weight += 2 * (point.kind + 1) + (
                point.kind == pt.ALERT and point.flags >= PASSED
            )
            found.candids_high += point.candid >> 32
            found.candids_low += point.candid & 0xFFFFFFFF


def weigh(curves: Curves, merger_jd: Floats, settings: GwSettings) -> Records:
    """EVIDENCE for each curve and merger time. With no secure detection, a pair is a candidate."""
    evidence = np.zeros(len(curves), EVIDENCE)
    secure_mag_err = pt.MAG_ERR_TIMES_SNR / settings.secure_snr
    limits = float(settings.quiet_days), float(settings.follow_days), float(secure_mag_err)
    _weigh(curves.points, curves.starts, curves.stops, merger_jd, limits, evidence)
    return evidence


def orders(revisions: list[str], evidence: Records) -> list[str]:
    """Text that sorts by revision, then by how much is known of the curve."""
    columns = (evidence[name].tolist() for name in ("weight", "candids_high", "candids_low"))
    last_ticks = (evidence["last_jd"] * 1e7).round().astype(np.int64).tolist()
    return list(map(_ORDER.__mod__, zip(revisions, last_ticks, *columns, strict=True)))
