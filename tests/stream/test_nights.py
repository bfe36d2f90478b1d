from datetime import date

import pytest

from kilowatch.stream.nights import first_night, nightly_topics


def test_names_cross_the_new_year():
    assert nightly_topics(date(2025, 12, 31), date(2026, 1, 1), {2, 1}) == [
        "ztf_20251231_programid1",
        "ztf_20251231_programid2",
        "ztf_20260101_programid1",
        "ztf_20260101_programid2",
    ]


@pytest.mark.parametrize(
    ("committed_days", "since_day", "expected_day"),
    [([], None, 19), ([20], None, 19), ([15, 16], None, 15), ([2], None, 13), ([20], 5, 5)],
)
def test_first_night(committed_days, since_day, expected_day):
    committed = [f"ztf_202601{day:02}_programid1" for day in committed_days]
    since = since_day and date(2026, 1, since_day)
    assert first_night(date(2026, 1, 20), committed, since) == date(2026, 1, expected_day)
