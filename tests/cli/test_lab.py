import json

import pandas as pd
import pytest
from typer.testing import CliRunner

import kilowatch
from kilowatch.classify.ranker import RECOMMENDED_THRESHOLD
from kilowatch.cli import lab as lab_command
from kilowatch.cli.main import app
from kilowatch.errors import KilowatchError


def lab(*arguments, exit_code=0):
    result = CliRunner().invoke(app, ["lab", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result.output


def by(key, lines):
    return {row[key]: row for row in map(json.loads, lines.splitlines())}


@pytest.fixture
def models_only(test_data, tmp_path):
    (folder := tmp_path / "models").mkdir()
    for name in ("kilonova", "sncosmo"):
        (folder / name).symlink_to(test_data / "data" / name)
    return folder


def test_the_papers_results_come_out_again(test_data, tmp_path):
    arguments = ("--data", test_data / "data", "--count", 300, "--plots", tmp_path, "--json")
    rows = by("quantity", lab("paper", *arguments))
    for column in ("without_redshift", "with_redshift"):
        found = {quantity: row[column] for quantity, row in rows.items()}
        assert found["Real supernovae: SN after 11 detections"] == pytest.approx(40, abs=4)
        assert found["Real supernovae: SN after 26 detections"] == pytest.approx(60, abs=5)
        assert found["Real supernovae: ever KN in 26 detections"] < 1
        assert found["Single-band supernovae: SN after 26 detections"] == pytest.approx(10, abs=5)
        deep = found["Well-sampled kilonovae: KN after 3 days"]
        assert deep > 1.5 * found["Kilonovae every third night: KN after 3 days"] > 0
    assert len(list(tmp_path.glob("paper-*.png"))) == 4


def test_evaluate_measures_what_classify_gives_on_its_saved_tables(models_only, tmp_path):
    arguments = ("--data", models_only, "--count", 2000, "--save", tmp_path, "--plot", tmp_path)
    methods = by("name", lab("evaluate", *arguments, "--json"))
    recall = {name: method["recall"]["0.01"] for name, method in methods.items()}
    assert recall["ranker"] > recall["fade cut"] > recall["paper"]
    assert (tmp_path / "recall.png").exists()

    verdicts = kilowatch.classify_table(tmp_path / "photometry.parquet")
    passed = {each.object_id for each in verdicts if each.kn_priority > RECOMMENDED_THRESHOLD}
    truth = pd.read_csv(tmp_path / "truth.csv")
    share = truth["object_id"][truth["label"] == "impostor"].isin(passed).mean()
    assert methods["ranker"]["passing"]["impostor"] == pytest.approx(share)


def test_a_deeper_search_detects_more(models_only):
    def detected(depth):
        options = ("--filters", "G, R", "--depth", depth, "--count", 500)
        return float(lab("evaluate", "--data", models_only, *options).split("%")[0])

    assert detected(22.5) > detected(20.5) + 20


def test_training_is_seeded_and_learns(test_data, tmp_path):
    data = ("--data", test_data / "data")
    for name in ("one", "two"):
        lab("train", *data, "--rounds", 1, "--count", 500, "--out", tmp_path / name)
    assert (tmp_path / "one").read_bytes() == (tmp_path / "two").read_bytes()
    lab("train", *data, "--rounds", 2, "--count", 8000, "--out", tmp_path / "one")
    options = ("--real-logs", "--count", 1000, "--weights", tmp_path / "one", "--json")
    ranker = by("name", lab("evaluate", *data, *options))["ranker"]
    assert ranker["recall"]["0.1"] > 0.35
    assert ranker["passing"]["SN"] < 0.025


@pytest.mark.parametrize(
    "options, message",
    [
        (["--depth", 17, "--count", 100], "detected twice"),
        (["--real-logs"], "objects.csv is missing"),
        (["--real-logs", "--depth", 22], "their own filters"),
        (["--every-days", 0.25, "--count", 200_000], "lower --count"),
    ],
)
def test_a_search_that_cannot_be_run_says_why(models_only, options, message):
    with pytest.raises(KilowatchError, match=message):
        lab("evaluate", "--data", models_only, *options)


@pytest.mark.parametrize("option, value", [("--filters", "gz"), ("--depth", "nan")])
def test_a_bad_option_is_named(tmp_path, option, value):
    assert option.lstrip("-") in lab("evaluate", "--data", tmp_path, option, value, exit_code=2)


def test_a_missing_extra_names_its_install_command(tmp_path, monkeypatch):
    monkeypatch.setattr(lab_command, "find_spec", lambda name: name != "sncosmo")
    with pytest.raises(KilowatchError, match=r'needs sncosmo.*pip install "\.\[lab\]"'):
        lab("train", "--data", tmp_path)
