"""The ranker on the selection benchmark's frozen tables, through the command and its scorer."""

import json
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import kilowatch
from kilowatch.classify.ranker import RECOMMENDED_THRESHOLD

# The goal after a merger is 0.75, which the ranker does not reach (see docs/ranker.md). Its floor
# here only guards what has been reached.
MIN_RECALL = {"survey": 0.40, "followup": 0.71}
MAX_IMPOSTORS = 0.15


@pytest.fixture(scope="module", params=MIN_RECALL)
def track(request, test_data):
    return test_data / "selection" / request.param


@pytest.fixture(scope="module")
def results(track, tmp_path_factory):
    path = tmp_path_factory.mktemp("selection") / "results.jsonl"
    command = ["-m", "kilowatch", "classify", "--json", track / "photometry.parquet"]
    with path.open("w") as lines:
        subprocess.run([sys.executable, *command], stdout=lines, check=True)
    return path


@pytest.fixture(scope="module")
def priorities(results):
    verdicts = map(json.loads, results.read_text().splitlines())
    return {(each["object_id"], each["jd"]): each["kn_priority"] for each in verdicts}


def priorities_of(table):
    return {(each.object_id, each.jd): each.kn_priority for each in kilowatch.classify_table(table)}


def test_recall_and_impostors_at_one_percent_of_supernovae(track, results):
    command = [sys.executable, track.parent / "score.py", track, results]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert float(report.split()[-1]) >= MIN_RECALL[track.name]
    assert float(re.search(r"impostors passing: (\S+)", report)[1]) <= MAX_IMPOSTORS


def test_about_one_supernova_in_a_hundred_reaches_the_recommended_threshold(track, priorities):
    best = pd.Series(priorities).groupby(level=0).max()
    labels = pd.read_csv(track / "truth.csv", index_col="object_id")["label"]
    supernovae = best[labels.index[labels == "SN"]]
    assert 0.004 < (supernovae > RECOMMENDED_THRESHOLD).mean() < 0.02
    assert 0.06 < (supernovae > 0.25).mean() < 0.15


def test_cutting_a_table_short_changes_no_earlier_score(track, priorities):
    table = pd.read_parquet(track / "photometry.parquet")
    objects = table.groupby("object_id")["jd"]
    share = np.random.default_rng(0).random(objects.ngroups)[objects.ngroup()]
    found = priorities_of(table[objects.rank(pct=True) <= share])
    assert 1000 < len(found) < len(priorities)
    assert found == {key: priorities[key] for key in found}


def test_a_sign_a_redshift_and_the_depth_of_a_detection_change_no_score(track, priorities):
    table = pd.read_parquet(track / "photometry.parquet")
    table = table[table["object_id"] < "obj2"]
    depths = table["diffmaglim"].where(table["magpsf"].isna(), 20.6)
    found = priorities_of(table.assign(diffmaglim=depths, isdiffpos="t", redshift=0.04))
    assert len(found) > 1000
    assert found == {key: priorities[key] for key in found}


def test_supernovae_pass_no_more_often_in_a_table_without_limits(track):
    table = pd.read_parquet(track / "photometry.parquet").dropna(subset="magpsf")
    truth = pd.read_csv(track / "truth.csv")
    table = table[table["object_id"].isin(truth["object_id"][truth["label"] == "SN"])]
    best = pd.Series(priorities_of(table)).groupby(level=0).max()
    assert (best > RECOMMENDED_THRESHOLD).mean() < 0.02
