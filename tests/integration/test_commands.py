"""The commands that act on a running service: three workers on a three-node Redis Cluster."""

import csv
import json

import pytest

from kilowatch.lab.notices import skymap_fits
from kilowatch.stream.codec import encode_json
from kilowatch.stream.packets import Packet, dead_letter
from tests.integration.deployment import Deployment
from tests.scenes import HERE, MERGER, MERGER_JD, alert, archive, notice, row, standing
from tests.servers import RedisCluster


@pytest.fixture(scope="module")
def service(tmp_path_factory, kafka):
    folder = tmp_path_factory.mktemp("service")
    with (
        RedisCluster(folder / "redis") as cluster,
        Deployment(folder, kafka, cluster.url, store=cluster.settings) as deployment,
    ):
        deployment.crew()
        deployment.send(
            [
                notice(),
                alert("ZTF23a", history=[row(-1)]),
                alert("=cmd", ra=153),
                alert("star", sgscore1=0.98, distpsnr1=0.4),
                alert("old", history=[row(-3, 19)]),
                alert("far", ra=156),
                alert("late", days=6),
                b"junk",
            ]
        )
        deployment.drain()
        yield deployment


def test_candidates_as_a_table_csv_and_json(service):
    ask = "gw", "candidates", "S230601a"
    ranked = [json.loads(line) for line in service.command(*ask, "--json").splitlines()]
    assert [each["object_id"] for each in ranked] == ["ZTF23a", "=cmd"]
    rows = list(csv.DictReader(service.command(*ask, "--csv").splitlines()))
    assert [each["object_id"] for each in rows] == ["ZTF23a", "'=cmd"]
    assert float(rows[0]["gw_priority"]) == ranked[0]["gw_priority"]
    assert "ZTF23a" in service.command(*ask)
    assert "not a known event" in service.command("gw", "candidates", "S0", status=1)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("ZTF23a", ["S230601a: a candidate", "no veto"]),
        (
            "star",
            [
                "Veto star of the latest alert: sgscore1 0.98 > 0.76 and distpsnr1 0.4 < 2",
                "is vetoed: star",
            ],
        ),
        ("old", ["detected 3.00 days before the merger: r 19.00 at S/N 10.9"]),
        ("far", ["outside the localization: credible level 0.98"]),
        ("late", ["no alert within 5 days after the merger; the nearest is at +6.00 days"]),
    ],
)
def test_explain_names_the_failed_cut_and_its_value(service, name, words):
    said = service.command("explain", name)
    assert [each for each in words if each not in said] == []


def test_explain_computes_the_published_verdict_again(service):
    (published,) = (each for each in service.read("classified") if each["object_id"] == "old")
    assert json.loads(service.command("explain", "old", "--json"))["verdicts"] == [published]
    assert "not in the store" in service.command("explain", "nobody", status=1)


def test_a_bare_map_is_added_and_retracted_by_hand(service, tmp_path):
    path = tmp_path / "burst.fits"
    path.write_bytes(skymap_fits(HERE))
    assert "--event-id" in service.command("gw", "add", path, status=1)
    options = "--event-id", "GRB230601A", "--merger-time", MERGER.isoformat()
    assert "Candidates so far: 2" in service.command("gw", "add", path, *options)
    assert "not a known event" in service.command("gw", "retract", "GRB230601a", status=1)
    assert "retracted for good" in service.command("gw", "retract", "GRB230601A")
    assert "Nothing changed" in service.command("gw", "add", path, *options)
    assert not [key for key in standing(service.read("gw")) if key[0] == "GRB230601A"]
    listed = map(json.loads, service.command("gw", "list", "--json").splitlines())
    states = {each["event_id"]: (each["state"], each["candidates"]) for each in listed}
    assert states == {"GRB230601A": ("retracted", 0), "S230601a": ("active", 2)}


def test_follow_up_points_join_the_curve_once(service, tmp_path):
    path, mjd = tmp_path / "follow-up.csv", MERGER_JD - 2400000.5
    rows = [f"{mjd + 2},r,20.1,0.05,", f"{mjd + 2.01},g,21.0,0.05,", f"{mjd + 1.5},i,,,19"]
    path.write_text("\n".join(["mjd,filter,mag,magerr,limiting_mag", *rows]))
    add = "photometry", "add", path
    assert "--origin" in service.command(*add, "--object", "ZTF23a", status=1)
    assert "not in the store" in service.command(*add, "--origin", "LT", status=1)

    private = tmp_path / "ZTF23a.csv"
    private.write_text(f"mjd,fid,magpsf,sigmapsf,programid\n{mjd + 2},1,20,0.1,2")
    assert "programid 2" in service.command("photometry", "add", private, "--origin", "x", status=1)

    said = service.command(*add, "--object", "ZTF23a", "--origin", "LT")
    assert "added or corrected: 3" in said
    assert "published" in said
    topics = {topic: service.read(topic) for topic in ("priority", "gw")}
    (verdict,) = (each for each in topics["priority"] if each["origin"] == "LT")
    candidate = standing(topics["gw"])["S230601a", "ZTF23a"]
    for record in (verdict, candidate):
        assert (record["origin"], record["candid"], record["n_detections"]) == ("LT", None, 3)
        assert (record["ra"], record["magpsf"]) == (150, 21)
        assert record["fade_rate_mag_per_day"] > 0.5

    assert "Nothing new" in service.command(*add, "--object", "ZTF23a", "--origin", "LT")
    assert {topic: service.read(topic) for topic in topics} == topics


def test_redrive_reads_each_origin_again(service, tmp_path):
    assert "1 still unreadable" in service.command("redrive")
    assert len({each["id"] for each in service.read("dead-letter")}) == 1

    # As if an earlier release had refused a packet that this one reads.
    topic, packet = service.kafka.create_topic(), alert("mended", days=9)
    service.kafka.produce(topic, [packet])
    (tmp_path / "copy.avro").write_bytes(alert("copied", days=9))
    origins = f"{topic}:0:0", f"{topic}:0:5", f"{tmp_path}/copy.avro", f"{tmp_path}/lost.avro"
    letters = [dead_letter("alert", Packet(packet, origin), "unknown") for origin in origins]
    (tmp_path / "letters.jsonl").write_bytes(b"\n".join(map(encode_json, letters)))
    assert "2 recovered, 2 gone" in service.command("redrive", tmp_path / "letters.jsonl")
    assert {"mended", "copied"} <= {each["object_id"] for each in service.read("classified")}


def test_an_archive_fills_a_gap_and_its_lost_half_is_redriven(service, tmp_path):
    path = tmp_path / "night.tar.gz"
    whole = archive({f"{n}.avro": alert(f"gap{n}", days=9) for n in range(300)})

    def published():
        return {v["object_id"] for v in service.read("classified") if v["object_id"][:3] == "gap"}

    path.write_bytes(whole[: len(whole) // 2])
    service.command("replay", path, "--publish")
    assert 0 < len(published()) < 300
    (letter,) = (each for each in service.read("dead-letter") if each["origin"] == str(path))
    (tmp_path / "letter.jsonl").write_text(json.dumps(letter))
    path.write_bytes(whole)
    assert "1 recovered" in service.command("redrive", tmp_path / "letter.jsonl")
    assert len(published()) == 300
