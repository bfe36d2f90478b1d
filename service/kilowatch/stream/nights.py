"""ZTF's nightly topics, one for each UTC date and programme."""

import re
from collections.abc import Iterable
from datetime import date, timedelta

MAX_NIGHTS_BEHIND = 7
DAY = timedelta(days=1)


def nightly_topics(first: date, last: date, programids: Iterable[int]) -> list[str]:
    nights = (first + count * DAY for count in range((last - first).days + 1))
    return [f"ztf_{night:%Y%m%d}_programid{n}" for night in nights for n in sorted(programids)]


def is_nightly(topic: str) -> bool:
    return bool(re.fullmatch(r"ztf_\d{8}_programid\d", topic))


def night_of(topic: str) -> date:
    return date.fromisoformat(topic.split("_")[1])


def first_night(today: date, committed: Iterable[str], since: date | None) -> date:
    """Yesterday for a new group. Otherwise every night that it may not have finished."""
    resumed = min([today - DAY, *map(night_of, committed)])
    return min(max(resumed, today - MAX_NIGHTS_BEHIND * DAY), since or today)
