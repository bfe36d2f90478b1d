import fastavro
import msgspec
import numpy as np
import pandas as pd
import pytest

import kilowatch
from kilowatch.lightcurves.merge import MAX_LATEST_POINTS, MAX_POINTS
from kilowatch.lightcurves.tables import read_table
from kilowatch.stream import table_verdicts
from tests.benchmarks.tables import random_photometry


def assert_same(verdicts, expected):
    """Matrix products may round differently in batches of other sizes."""
    frames = (pd.json_normalize(msgspec.to_builtins(each)) for each in (verdicts, expected))
    pd.testing.assert_frame_equal(*frames, atol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_a_verdict_knows_nothing_later(seed):
    rows = random_photometry(objects=6, rows_each=20, seed=seed).to_pandas()
    cut = rows["jd"].median()
    early = [verdict for verdict in kilowatch.classify_table(rows) if verdict.jd <= cut]
    assert len(early) == rows[rows["jd"] <= cut]["magpsf"].count()
    assert_same(kilowatch.classify_table(rows[rows["jd"] <= cut]), early)


def test_batch_size_changes_nothing(monkeypatch):
    rows = random_photometry(objects=6, rows_each=20)
    whole = kilowatch.classify_table(rows)
    monkeypatch.setattr(table_verdicts, "_BATCH_VERDICTS", 7)
    assert_same(kilowatch.classify_table(rows), whole)
    assert len({verdict.id for verdict in whole}) == len(whole)


def test_long_curves_are_capped_as_in_the_store():
    table = read_table(random_photometry(objects=2, rows_each=2400))
    rows = table_verdicts.detection_rows(table)
    histories = table_verdicts._histories(table, rows[::40])
    capped = table_verdicts._capped(histories)
    assert (capped.stops - capped.starts).max() <= MAX_POINTS < 2400
    for place in range(len(histories)):
        whole, kept = histories.curve(place), capped.curve(place)
        assert kept[-MAX_LATEST_POINTS:].tobytes() == whole[-MAX_LATEST_POINTS:].tobytes()
        assert kept["jd"][kept["mag"] > 0][0] == whole["jd"][whole["mag"] > 0][0]


def test_redshift_comes_from_the_table_then_the_host_then_the_distance(tmp_path):
    catalogue = tmp_path / "galaxies.csv"
    catalogue.write_text("name,ra,dec,z\nNGC 1,10.001,20,0.02\n")
    hosts = {"catalogue": catalogue, "name_column": "name", "redshift_column": "z"}
    rows = pd.DataFrame(
        {
            "object_id": list("abcd"),
            "redshift": [0.05, np.nan, np.nan, np.nan],
            "distance_mpc": [475.8, 475.8, 475.8, np.nan],
            "ra": [10, 10, 50, 50],
        }
    ).assign(dec=20, jd=2461000.5, fid=2, magpsf=19, sigmapsf=0.1)
    verdicts = kilowatch.classify_table(rows, kilowatch.Settings(hosts=hosts))
    assert [each.redshift for each in verdicts] == pytest.approx([0.05, 0.02, 0.1, None], abs=1e-4)
    assert [each.host and each.host.name for each in verdicts] == ["NGC 1", "NGC 1", None, None]


def test_table_of_real_alerts_gives_the_probabilities_of_upstream(test_data):
    expected = pd.read_csv(test_data / "astrorapid/expected-stream.csv", dtype={"candid": str})
    rows, jd_of = [], {}
    for name in expected["object_id"].unique():
        for path in (test_data / "data/ztf_alerts/by_object" / name).glob("*.avro"):
            with path.open("rb") as file:
                (alert,) = fastavro.reader(file)
            jd_of[str(alert["candid"])] = alert["candidate"]["jd"]
            points = [alert["candidate"], *(alert["prv_candidates"] or [])]
            rows += [point | {"objectId": name} for point in points]
    with pytest.warns(UserWarning, match="left out"):
        verdicts = kilowatch.classify_table(pd.DataFrame(rows))
    by_exposure = {(each.object_id, each.jd): each for each in verdicts}
    assert len(expected) == 73
    for row in expected.itertuples():
        verdict = by_exposure[row.object_id, jd_of[row.candid]]
        assert verdict.preferred_class == row.preferred_class
        ours = [getattr(verdict.probabilities, name, np.nan) for name in ("KN", "SN", "Others")]
        assert ours == pytest.approx([row.KN, row.SN, row.Others], abs=1e-3, nan_ok=True)
