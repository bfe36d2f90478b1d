"""Julian dates and UTC."""

from datetime import UTC, datetime
from time import time as unix_time

UNIX_EPOCH_JD = 2440587.5
MJD_ZERO_JD = 2400000.5
SECONDS_PER_DAY = 86400


def jd_from_unix(seconds: float) -> float:
    return UNIX_EPOCH_JD + seconds / SECONDS_PER_DAY


def latest_possible_jd() -> float:
    """Data dated later than this are damaged; a day allows for any clock's error."""
    return jd_from_unix(unix_time()) + 1


def assume_utc(time: datetime) -> datetime:
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


def jd_from_time(time: datetime) -> float:
    return jd_from_unix(assume_utc(time).timestamp())


def time_from_jd(jd: float) -> datetime:
    return datetime.fromtimestamp((jd - UNIX_EPOCH_JD) * SECONDS_PER_DAY, UTC)


def utc_minute(jd: float) -> str:
    return f"{time_from_jd(jd + 0.5 / SECONDS_PER_DAY):%Y-%m-%d %H:%M}"
