"""The wording of messages."""

import re
from dataclasses import dataclass

from kilowatch.board.formats import broker_links
from kilowatch.gw.notices import MOCK_PREFIXES
from kilowatch.records import Candidate, Verdict
from kilowatch.text import printable
from kilowatch.times import utc_minute

# Services differ in what they take for markup, a mention or a link, and many have no escape for
# it. The full-width twin of each such character reads the same and means nothing to any of them.
_ACTIVE = re.compile(r"[<>&@#*~`|\\\[\]]|:(?! )|\.(?=[A-Za-z]{2})|(?<![^\W_])_|_(?![^\W_])")
_FULL_WIDTH_OFFSET = 0xFEE0
_SIMULATED_PREFIX = "SIM"


@dataclass(frozen=True)
class Message:
    title: str
    body: str


def inert(text: str) -> str:
    return _ACTIVE.sub(lambda found: chr(ord(found[0]) + _FULL_WIDTH_OFFSET), printable(text))


def is_mock(record: Verdict) -> bool:
    return isinstance(record, Candidate) and record.event_id.startswith(MOCK_PREFIXES)


def _title(record: Verdict, news: str) -> str:
    simulated = "SIMULATED: " if record.object_id.startswith(_SIMULATED_PREFIX) else ""
    return f"{'MOCK EVENT: ' if is_mock(record) else ''}{simulated}{inert(record.object_id)} {news}"


def announcement(record: Verdict) -> Message:
    lines = _verdict_lines(record)
    if not isinstance(record, Candidate):
        news = f"may be a kilonova: priority {record.kn_priority:.2f}"
        return Message(_title(record, news), "\n".join(lines))
    place = f"{record.days_since_merger:.2f} d after the merger, at credible level "
    place += f"{record.credible_level:.0%}; gw priority {record.gw_priority:.3g}"
    if record.absolute_mag is not None and record.distance_mpc is not None:
        place += f"\nAbsolute magnitude {record.absolute_mag:.1f} at {record.distance_mpc:.0f} Mpc"
    title = _title(record, f"is a candidate of {inert(record.event_id)}")
    return Message(title, "\n".join([place, *lines]))


def withdrawal(candidate: Candidate) -> Message:
    return Message(
        _title(candidate, f"is withdrawn as a candidate of {inert(candidate.event_id)}"),
        f"Reason: {inert((candidate.reason or 'not given').replace('_', ' '))}",
    )


def _last_limit(verdict: Verdict) -> str:
    if verdict.last_limit_mag is None or verdict.last_limit_jd is None:
        return "No limit before the first detection"
    return f"Last limit {verdict.last_limit_mag:.2f} mag at {utc_minute(verdict.last_limit_jd)} UTC"


def _verdict_lines(verdict: Verdict) -> list[str]:
    lines = [
        f"{verdict.band} = {verdict.magpsf:.2f} ± {verdict.sigmapsf:.2f} at "
        f"{utc_minute(verdict.jd)} UTC, from {inert(verdict.origin)}",
        f"Kilonova priority {verdict.kn_priority:.2f}, class {verdict.preferred_class}, "
        f"{verdict.n_detections} detection(s)",
    ]
    if verdict.ra is not None and verdict.dec is not None:
        lines.append(f"RA {verdict.ra:.6f}, Dec {verdict.dec:+.6f} (J2000, degrees)")
    if verdict.age_days is not None:
        lines.append(f"Age {verdict.age_days:.2f} d since the first detection")
    lines.append(_last_limit(verdict))
    rate, error = verdict.fade_rate_mag_per_day, verdict.fade_rate_err_mag_per_day
    if rate is not None and error is not None:
        trend = "Fading" if rate >= 0 else "Rising"
        lines.append(f"{trend} {abs(rate):.2f} ± {error:.2f} mag/day")
    if verdict.color_g_r_mag is not None:
        lines.append(f"g - r = {verdict.color_g_r_mag:+.2f}")
    if host := verdict.host:
        lines.append(
            f"Host {inert(host.name)} at {host.distance_mpc:.0f} Mpc, "
            f"{host.separation_kpc:.1f} kpc away"
        )
    if verdict.flags:
        lines.append(f"Flags: {inert(', '.join(verdict.flags))}")
    if links := broker_links(verdict.object_id):
        lines.append(links["ALeRCE"])
    return lines
