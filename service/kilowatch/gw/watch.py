"""Which events are matched, and for how long."""

from msgspec.structs import replace

from kilowatch.records import Event
from kilowatch.settings import GwSettings


def _reason_to_skip(event: Event, settings: GwSettings) -> str | None:
    if settings.significant_only and event.significant is False:
        return "it is not significant, and gw.significant_only is set"
    has_ns = event.properties.get("HasNS", 1)  # what a notice does not say skips nothing
    if has_ns < settings.min_has_ns:
        return f"HasNS is {has_ns:g}, under gw.min_has_ns = {settings.min_has_ns:g}"
    largest_deg2 = settings.max_area90_deg2
    if largest_deg2 and (event.area90_deg2 or 0) > largest_deg2:
        return f"its area is {event.area90_deg2:g} deg2, over gw.max_area90_deg2 = {largest_deg2:g}"
    return None


def apply_watch_settings(event: Event, settings: GwSettings) -> Event:
    reason = _reason_to_skip(event, settings) if event.state == "active" else None
    return replace(event, state="skipped", reason=reason) if reason else event


def state_at(event: Event, latest_alert_jd: float | None, settings: GwSettings) -> str:
    """The event's state, or `expired` once the stream's own clock has left its window."""
    if event.state == "active" and event.merger_jd and latest_alert_jd:
        return "expired" if latest_alert_jd > event.merger_jd + settings.follow_days else "active"
    return event.state
