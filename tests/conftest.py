import os
from pathlib import Path

import pytest

pytest_plugins = ["tests.servers.fixtures", "tests.scene_fixtures"]


@pytest.fixture(scope="session")
def test_data():
    """The folder of real data and reference values, which cannot be part of this repository."""
    folder = os.environ.get("KILOWATCH_TEST_DATA")
    if not folder:
        pytest.skip("KILOWATCH_TEST_DATA is not set")
    return Path(folder).resolve()


def _allow_no_skip_in_ci(report):
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"CI allows no skip: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _allow_no_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _allow_no_skip_in_ci((yield))
