from pathlib import Path

from kilowatch.schemas import schema_files


def test_the_files_are_current():
    """If not: python -m kilowatch.schemas schemas"""
    folder = Path(__file__).parents[1] / "schemas"
    assert {path.name: path.read_text() for path in folder.glob("*.avsc")} == schema_files()
