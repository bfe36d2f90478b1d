import json
import subprocess
import sys

import msgspec
import pyarrow.csv
import pytest
from typer.testing import CliRunner

import kilowatch
from kilowatch.classify.plot import draw, file_name
from kilowatch.classify.ranker import RECOMMENDED_THRESHOLD
from kilowatch.cli.main import app
from kilowatch.lightcurves.tables import read_table
from kilowatch.stream import table_verdicts
from tests.benchmarks.tables import random_photometry

AWKWARD_ID = "../[red]$x^$:smile:"
TABLE = f"""object_id,jd,filter,magpsf,sigmapsf,diffmaglim,isdiffpos
one,2461000.7,g,,,20.5,
one,2461001.7,g,19.2,0.1,20.5,t
one,2461001.8,r,19.0,0.1,20.5,t
one,2461002.7,z,19.0,0.1,20.5,t
one,2461002.8,r,19.9,0.1,20.5,f
{AWKWARD_ID},2461002.8,r,19.9,0.1,20.5,t
"""


@pytest.fixture
def table(tmp_path):
    (tmp_path / "table.csv").write_text(TABLE)
    return tmp_path / "table.csv"


def classify(*arguments):
    result = CliRunner().invoke(app, ["classify", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0
    return result


def test_json_lines_are_the_verdicts_of_the_python_interface(table):
    lines = classify(table, "--json").stdout.splitlines()
    with pytest.warns(UserWarning, match="1 row.* in band 'z'"):
        verdicts = kilowatch.classify_table(table)
    assert list(map(json.loads, lines)) == msgspec.to_builtins(verdicts)
    assert [(each.n_detections, each.vetoes) for each in verdicts[1:]] == [
        (1, []),
        (2, []),
        (2, ["negative"]),
    ]
    assert verdicts[-1].kn_priority == 0


def test_table_and_funnel(table):
    result = classify(table)
    assert AWKWARD_ID in result.stdout
    assert result.stdout.count("\none ") == 3
    for line in ("6  rows read", "1  left out, in band 'z'", "1  upper limits", "vetoed: negative"):
        assert line in result.stderr


def test_many_objects_are_ranked_by_their_latest_verdicts(table, monkeypatch):
    monkeypatch.setattr(table_verdicts, "_BATCH_VERDICTS", 17)
    pyarrow.csv.write_csv(random_photometry(objects=50, rows_each=10), table)
    latest = {each.object_id: each.kn_priority for each in kilowatch.classify_table(table)}
    lines = classify(table, "--top", 5).stdout.splitlines()
    assert [line.split()[0] for line in lines[2:7]] == sorted(latest, key=lambda n: -latest[n])[:5]
    assert f"5 of {len(latest)} objects" in lines[7]


@pytest.mark.parametrize("rows", ["", "a,2461000.5,1,,,20\n"])
def test_table_without_detections_says_so(table, rows):
    table.write_text("object_id,jd,fid,magpsf,sigmapsf,diffmaglim\n" + rows)
    result = classify(table, "--json")
    assert (result.stdout, "0  detections" in result.stderr) == ("", True)


def test_plots_stay_in_their_folder(table, tmp_path):
    classify(table, "--plot", tmp_path / "plots")
    written = set(tmp_path.rglob("*.png"))
    assert written == {tmp_path / "plots" / name for name in ("one.png", file_name(AWKWARD_ID))}
    assert all(path.read_bytes().startswith(b"\x89PNG") for path in written)
    assert len({file_name(name) for name in ("a/b", "a_b", "a b", "a" * 300, "a" * 301, "-")}) == 6


@pytest.mark.filterwarnings("ignore:left out")
def test_plot_shows_the_points_and_the_probabilities(table):
    verdicts = kilowatch.classify_table(table)[1:]
    curve, classes = draw(read_table(table).curves.curve(1), verdicts, 2461001.2, 0.4).axes
    assert set(curve.get_legend_handles_labels()[1]) == {
        "g",
        "r",
        "g limit",
        "r, negative",
        "merger",
    }
    assert curve.yaxis_inverted()
    assert classes.lines[0].get_ydata()[1] == verdicts[1].probabilities.KN
    levels = {line.get_label(): line.get_ydata()[0] for line in classes.lines}
    assert (levels["class threshold"], levels["priority threshold"]) == (0.4, RECOMMENDED_THRESHOLD)
    assert "priority score" in classes.get_ylabel()


def test_detection_before_the_merger_says_so(table):
    table.write_text("mjd,filter,mag,err,merger_mjd\n61000,g,20,0.1,61001\n61002,g,20,0.1,\n")
    verdicts = kilowatch.classify_table(table)
    assert ["before_merger" in verdict.flags for verdict in verdicts] == [True, False]
    assert "before the merger" in CliRunner().invoke(app, ["classify", str(table)]).stderr


def test_help_imports_nothing_heavy():
    heavy = {"numpy", "pyarrow", "pydantic", "msgspec", "confluent_kafka", "apprise"}
    code = "import sys, kilowatch.cli.main; print(*sys.modules)"
    assert not heavy & set(subprocess.check_output([sys.executable, "-c", code], text=True).split())


def test_every_exported_name_exists():
    assert [getattr(kilowatch, name).__name__ for name in kilowatch.__all__] == kilowatch.__all__
