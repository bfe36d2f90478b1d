import io
import json
import os
import pty
import signal
import subprocess
import sys

import pytest
from rich.console import Console
from typer.testing import CliRunner

from kilowatch.cli import live_table
from kilowatch.cli.live_table import Filters, RankedTable
from kilowatch.cli.main import app
from kilowatch.settings import Settings
from kilowatch.stream.embedded_broker import embedded_broker
from tests.made_records import candidate, environment, event, publish, verdict, withdrawn


def shown(table, width=80):
    out = io.StringIO()
    Console(file=out, width=width).print(table)
    return out.getvalue().splitlines()[2:]


def names(table):
    return [record.object_id for record in table.ranked(100)]


def test_each_object_stands_once_by_its_latest_priority():
    table = RankedTable("priority")
    table.add([verdict("a", 1, 0.9), verdict("b", 1, 0.5), verdict("c", 2, 0.2)])
    table.add([verdict("a", 2, 0.1), verdict("c", 1, 1.0)])
    assert [line.split()[:2] for line in shown(table)] == [
        ["b", "0.500"],
        ["c", "0.200"],
        ["a", "0.100"],
    ]


def test_object_that_falls_under_the_filter_leaves_the_table():
    table = RankedTable("priority", Filters(min_kn_priority=0.5, classes=["KN"]))
    table.add(
        [verdict("a"), verdict("b"), verdict("c", preferred_class="SN"), verdict("a", 2, 0.1)]
    )
    assert names(table) == ["b"]


def test_withdrawal_of_a_shown_candidate_stays_in_view():
    table = RankedTable("gw", Filters(min_kn_priority=0.5), top=4)
    table.add(candidate(name, gw_priority=0.1 * rank) for rank, name in enumerate("abcdef"))
    table.add([withdrawn("f", kn_priority=0, reason="moved"), withdrawn("unseen")])
    lines = shown(table, 120)
    assert [line.split()[1] for line in lines] == list("edcf")
    assert "withdrawn: moved" in lines[-1]


def test_table_keeps_its_best_rows_in_bounded_memory(monkeypatch):
    monkeypatch.setattr(live_table, "MAX_ROWS_KEPT", 10)
    table = RankedTable("priority")
    for number in range(100):
        table.add([verdict(str(number), 1, 1 - number / 100)])
    assert names(table)[:5] == list("01234")
    assert len(names(table)) <= 10


def test_outside_text_is_shown_as_text():
    table = RankedTable("events")
    table.add([event(event_id="[red]:smile:\x1b[2J")])
    assert "[red]:smile:\ufffd[2J" in shown(table)[0]


@pytest.mark.parametrize("arguments", ["priority --event S1", "events --class kn"])
def test_filter_that_cannot_apply_is_refused(arguments):
    result = CliRunner().invoke(app, ["listen", *arguments.split()])
    assert (result.exit_code, "have no" in result.stderr) == (2, True)


@pytest.fixture(scope="module")
def listen():
    with embedded_broker() as properties:
        settings = Settings(output={"kafka": properties})
        records = [
            candidate("high"),
            candidate("high"),
            candidate("low", kn_priority=0.1),
            candidate("supernova", preferred_class="SN"),
            candidate("elsewhere", event_id="S2"),
            withdrawn("high", kn_priority=0),
        ]
        publish(settings.output, "gw", records)
        command = [sys.executable, "-m", "kilowatch", "listen", "--from-beginning"]
        yield lambda arguments, stdout=subprocess.PIPE: subprocess.Popen(
            command + arguments.split(),
            stdout=stdout,
            env=environment(settings) | {"TERM": "xterm"},
        )


def test_json_with_filters_keeps_the_withdrawal(listen):
    with listen(
        "--json --event S261122a --class kn --min-priority 0.5 --idle-timeout 2"
    ) as process:
        records = list(map(json.loads, process.stdout))
    assert process.returncode == 0
    assert [(each["object_id"], each["status"]) for each in records] == [
        ("high", "active"),
        ("high", "withdrawn"),
    ]


def test_pipe_gets_a_line_per_record_until_sigterm(listen):
    with listen("kilowatch.gw") as process:
        line = process.stdout.readline()
        process.terminate()
        process.communicate()  # closing the pipe first would break it
    assert (process.returncode, line[:27]) == (0, b"Event S261122a  Object high")


def test_terminal_gets_the_live_table_until_ctrl_c(listen):
    screen, terminal = pty.openpty()
    with listen("gw --idle-timeout 20", stdout=terminal) as process:
        os.close(terminal)
        seen = b""
        while b"5 records" not in seen:
            seen += os.read(screen, 65536)
        process.send_signal(signal.SIGINT)
    os.close(screen)
    assert (process.returncode, b"withdrawn" in seen) == (0, True)
