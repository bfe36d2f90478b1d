"""A notice: one revision of an event, with its sky map."""

import hashlib
import math
import re
import struct
import zlib
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

import msgspec

from kilowatch.errors import BadInputError
from kilowatch.gw.fits import read_skymap
from kilowatch.gw.notice_formats import Alert, decode_alert, is_notice
from kilowatch.gw.skymap import SkyMap
from kilowatch.records import SCHEMA_VERSION, Event
from kilowatch.times import assume_utc, jd_from_time, utc_minute

__all__ = [
    "Notice",
    "as_update_of",
    "is_notice",
    "notice_from_skymap",
    "parse_notice",
    "retraction",
]

FORMAT_VERSION = 1
MANUAL, RETRACTION = "MANUAL", "RETRACTION"
# Of two notices created at one time, the later type in this list is in force.
TYPES = ("EARLYWARNING", "PRELIMINARY", "INITIAL", "UPDATE", MANUAL, RETRACTION)
SAME_MERGER_DAYS = 1 / 1440
MOCK_PREFIXES = ("MS", "TS")

_PLAIN_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._+-]{0,63}")
_MAX_PROBABILITIES = 64
_EARLIEST, _LATEST = datetime(1970, 1, 1, tzinfo=UTC), datetime(3000, 1, 1, tzinfo=UTC)
_MAGIC = b"KWNT"
_HEADER = struct.Struct("<4sHII")  # magic, version, and the event's length and CRC-32


@dataclass(frozen=True)
class Notice:
    event: Event
    skymap: SkyMap | None  # None in a retraction, or where the notice came without a map

    def to_bytes(self) -> bytes:
        event = msgspec.json.encode(self.event)
        header = _HEADER.pack(_MAGIC, FORMAT_VERSION, len(event), zlib.crc32(event))
        return header + event + (self.skymap.to_bytes() if self.skymap else b"")

    @classmethod
    def from_bytes(cls, data: bytes) -> "Notice":
        if len(data) < _HEADER.size or not data.startswith(_MAGIC):
            raise BadInputError("this is not a stored notice")
        _, version, length, checksum = _HEADER.unpack_from(data)
        if version != FORMAT_VERSION:
            raise BadInputError(
                f"the stored notice has format {version}; this release reads {FORMAT_VERSION}"
            )
        text, rest = data[_HEADER.size :][:length], data[_HEADER.size + length :]
        if not text or zlib.crc32(text) != checksum:
            raise BadInputError("the stored notice is damaged: its checksum is wrong")
        event = msgspec.json.decode(text, type=Event)
        return cls(event, SkyMap.from_bytes(rest) if event.skymap or rest else None)


def _plain_name(name: str, what: str) -> str:
    if not _PLAIN_NAME.fullmatch(name):
        raise BadInputError(
            f"{what} {name[:70]!a} must be 1 to 64 letters, digits and . _ + -, "
            "and start with a letter or digit"
        )
    return name


def _utc(time: str | datetime, what: str) -> datetime:
    try:
        utc = assume_utc(datetime.fromisoformat(time) if isinstance(time, str) else time)
        if _EARLIEST <= utc < _LATEST:
            return utc
    except (ValueError, OverflowError):
        pass
    raise BadInputError(f"{what} {str(time)[:40]!a} is not an ISO 8601 time from 1970 to 2999")


def _probabilities(given: dict[str, float] | None, what: str) -> dict[str, float]:
    """Sorted, and without the unknown ones."""
    known = {name: value for name, value in (given or {}).items() if not math.isnan(value)}
    if len(known) > _MAX_PROBABILITIES or not all(-1e-6 <= p <= 1.000001 for p in known.values()):
        raise BadInputError(f"{what} must be at most {_MAX_PROBABILITIES} probabilities, 0 to 1")
    return {
        _plain_name(name, f"in {what}, the key"): min(max(known[name], 0.0), 1.0)
        for name in sorted(known)
    }


def _bare_event(event_id: str, alert_type: str, created: datetime) -> Event:
    return Event(
        id="",
        schema_version=SCHEMA_VERSION,
        event_id=_plain_name(event_id, "the event id"),
        revision="",
        state="retracted" if alert_type == RETRACTION else "active",
        reason=None,
        alert_type=alert_type,
        time_created=_utc(created, "the time of creation").isoformat().replace("+00:00", "Z"),
        mock=event_id.startswith(MOCK_PREFIXES),
        merger_jd=None,
        significant=None,
        far_hz=None,
        classification={},
        properties={},
        skymap=None,
        area50_deg2=None,
        area90_deg2=None,
        distance_mpc=None,
        distance_err_mpc=None,
    )


def _notice(event: Event, fits: bytes = b"", skymap: SkyMap | None = None) -> Notice:
    """Complete the event with its revision and its map's figures."""
    # Only what the notice itself says is hashed: our arithmetic may differ between machines.
    said = [event.event_id, event.merger_jd, event.significant, event.far_hz, event.skymap]
    digest = hashlib.sha256(msgspec.json.encode([*said, event.classification, event.properties]))
    digest.update(fits)
    event.revision = (
        f"{event.alert_type == RETRACTION:d}"
        f"-{datetime.fromisoformat(event.time_created):%Y%m%dT%H%M%S.%f}"
        f"-{TYPES.index(event.alert_type)}-{digest.hexdigest()[:12]}"
    )
    event.id = f"{event.event_id}/{event.revision}"
    if skymap:
        event.area50_deg2 = float(f"{skymap.area_deg2(0.5):.6g}")
        event.area90_deg2 = float(f"{skymap.area_deg2(0.9):.6g}")
        if math.isfinite(skymap.distance_mpc):
            event.distance_mpc = round(skymap.distance_mpc, 3)
            event.distance_err_mpc = round(skymap.distance_err_mpc, 3)
    return Notice(event, skymap)


def _chosen_map(alert: Alert) -> tuple[Literal["event", "combined"] | None, bytes]:
    if alert.external_coinc and alert.external_coinc.combined_skymap:
        return "combined", alert.external_coinc.combined_skymap
    if alert.event and alert.event.skymap is not None:
        return "event", alert.event.skymap
    return None, b""


def parse_notice(payload: bytes) -> Notice:
    """From GCN's JSON or SCiMMA's Avro. Anything broken raises BadInputError, with the cause."""
    alert = decode_alert(payload)
    alert_type = alert.alert_type.replace("_", "")  # the schema's own text says EARLY_WARNING
    if alert_type not in TYPES or alert_type == MANUAL:
        raise BadInputError(f"the notice has the unknown alert_type {alert.alert_type[:40]!a}")
    event = _bare_event(alert.superevent_id, alert_type, _utc(alert.time_created, "time_created"))
    if alert_type == RETRACTION:
        return _notice(event)
    if alert.event is None:
        raise BadInputError(f"the {alert_type} notice has no event")
    far = alert.event.far
    event.merger_jd = jd_from_time(_utc(alert.event.time, "event.time"))
    event.significant = alert.event.significant
    event.far_hz = far if far is not None and 0 <= far < math.inf else None
    event.classification = _probabilities(alert.event.classification, "event.classification")
    event.properties = _probabilities(alert.event.properties, "event.properties")
    event.skymap, fits = _chosen_map(alert)
    return _notice(event, fits, read_skymap(fits).skymap if event.skymap else None)


def notice_from_skymap(
    data: bytes, event_id: str | None, merger_time: datetime | None, created: datetime | None
) -> Notice:
    """An event for a bare map. The header supplies what is not given.

    Without `created` it dates from the merger, so that any real notice supersedes it.
    """
    found = read_skymap(data)
    if event_id is None:
        event_id = (found.name or "").replace(" ", "")  # as in "GRB 180116A"
        if not _PLAIN_NAME.fullmatch(event_id):
            raise BadInputError("the map's header has no usable OBJECT; name it with --event-id")
    merger_time = merger_time or found.time
    if merger_time is None:
        raise BadInputError(
            "the map's header has no usable DATE-OBS; give --merger-time, such as "
            "2017-08-17T12:41:04 (UTC)"
        )
    event = _bare_event(event_id, MANUAL, created or merger_time)
    event.merger_jd = jd_from_time(_utc(merger_time, "the merger time (--merger-time)"))
    event.skymap = "event"
    return _notice(event, data, found.skymap)


def as_update_of(known: Event, bare: Notice, *, may_move_merger: bool) -> Notice:
    """A bare map says nothing of the source, so what earlier notices said of it stands."""
    if known.merger_jd is None or bare.event.merger_jd is None:
        return bare
    if abs(bare.event.merger_jd - known.merger_jd) > SAME_MERGER_DAYS and not may_move_merger:
        raise BadInputError(
            f"{known.event_id} merged at {utc_minute(known.merger_jd)} UTC, but this map is dated "
            f"{utc_minute(bare.event.merger_jd)}. If it is the right map, give --merger-time"
        )
    kept = ("significant", "far_hz", "classification", "properties")
    event = msgspec.structs.replace(bare.event, **{name: getattr(known, name) for name in kept})
    return Notice(event, bare.skymap)


def retraction(event_id: str, created: datetime) -> Notice:
    return _notice(_bare_event(event_id, RETRACTION, created))
