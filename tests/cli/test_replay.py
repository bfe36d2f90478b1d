import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from kilowatch.cli.main import app
from kilowatch.errors import KilowatchError
from kilowatch.lab.notices import notice_record, skymap_fits
from tests.avro_notices import as_avro
from tests.scenes import HERE, MERGER, alert, archive, notice

TOPICS = ("classified", "priority", "gw", "events", "dead-letter")


@pytest.fixture
def replay(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(files, *arguments):
        for name, data in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(data)
        done = CliRunner().invoke(
            app, ["replay", *arguments, "--out", "out"], catch_exceptions=False
        )
        assert done.exit_code == 0, done.output
        lines = {name: (tmp_path / f"out/{name}.jsonl").read_text().splitlines() for name in TOPICS}
        return {name: list(map(json.loads, lines[name])) for name in TOPICS} | {"said": done.stderr}

    return run


def names(records):
    return [each["object_id"] for each in records]


def test_paths_in_the_order_given_and_a_folders_files_by_name(replay):
    files = {
        "z.avro": alert("1"),
        "in/b/deep.avro": alert("3"),
        "in/a.avro": alert("2"),
        "in/c.tar.gz": archive({"9.avro": alert("4"), "._9.avro": b"mac", "1.avro": alert("5")}),
        "in/d.avro": b"",
        "in/e.avro": alert("private", programid=2),
        "in/notes.txt": b"not data",
    }
    out = replay(files, "z.avro", "in")
    assert names(out["classified"]) == list("12345")
    assert [each["origin"] for each in out["dead-letter"]] == [str(Path("in/d.avro").absolute())]
    assert "7  alerts read" in out["said"]
    assert "1  left out: programid 2; the setting alerts.programids" in out["said"]


def test_notices_take_effect_at_their_place(replay):
    files = {
        "1.avro": alert("before"),
        "2.json": notice(),
        "3.avro": alert("after"),
        "4.avro": as_avro(notice_record("S230601a", "RETRACTION", MERGER)),
        "5.avro": alert("too-late"),
        "6.json": b"broken",
    }
    out = replay(files, *files)
    assert names(out["gw"][:2]) == ["before", "after"]
    assert [each["status"] for each in out["gw"]] == ["active"] * 2 + ["withdrawn"] * 2
    assert [each["kind"] for each in out["dead-letter"]] == ["notice"]


def test_a_bare_map_gives_the_same_records_on_every_run(replay):
    files = {"map.fits": skymap_fits(HERE, "GRB1", MERGER), "a.avro": alert()}
    out = replay(files, "a.avro", "--skymap", "map.fits")
    assert [each["event_id"] for each in out["gw"]] == ["GRB1"]
    assert replay(files, "a.avro", "--skymap", "map.fits") == out
    options = "--event-id", "other", "--merger-time", "2023-06-01T05:00+02:00"
    (candidate,) = replay(files, "a.avro", "--skymap", "map.fits", *options)["gw"]
    assert (candidate["event_id"], candidate["days_since_merger"]) == ("other", 1)


def test_an_archive_cut_short_gives_what_it_has_and_a_dead_letter(replay):
    whole = archive({f"{n}.avro": alert(f"ZTF{n}") for n in range(3000)})
    out = replay(
        {"night.tar.gz": whole[: len(whole) // 2], "b.avro": alert("next")},
        "night.tar.gz",
        "b.avro",
    )
    assert len(out["classified"]) > 1000
    assert names(out["classified"])[-1] == "next"
    assert out["dead-letter"][-1]["origin"] == str(Path("night.tar.gz").absolute())


def test_a_map_among_the_paths_is_pointed_to_its_option(replay):
    with pytest.raises(KilowatchError, match="--skymap"):
        replay({"map.fits": skymap_fits(HERE, "GRB1", MERGER)}, "map.fits")


def test_a_folder_without_packets_is_an_error(replay):
    with pytest.raises(KilowatchError, match=r"no \.avro"):
        replay({"in/notes.txt": b""}, "in")


def test_ctrl_c_says_that_the_results_are_partial(tmp_path):
    os.mkfifo(endless := tmp_path / "endless.avro")
    command = [sys.executable, "-m", "kilowatch", "replay", endless, "--out", tmp_path / "out"]
    with (
        subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process,
        endless.open("wb"),  # waits until the command reads it
    ):
        process.send_signal(signal.SIGINT)
        assert "results are partial" in process.communicate(timeout=60)[1]
    assert process.returncode == 130
