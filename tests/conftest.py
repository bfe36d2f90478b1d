import os
from pathlib import Path

import pytest

pytest_plugins = []


@pytest.fixture(scope="session")
def test_data():
    """The folder of real data and reference values, which cannot be part of this repository."""
    folder = os.environ.get("KILOWATCH_TEST_DATA")
    if not folder:
        pytest.skip("KILOWATCH_TEST_DATA is not set")
    return Path(folder).resolve()
