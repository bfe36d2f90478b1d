import csv
import io
import subprocess
import sys
from datetime import timedelta

import pytest

from kilowatch.board.pages import TOP_EVENTS
from kilowatch.gw.notices import retraction
from kilowatch.lab.notices import Blob
from tests.board.shift import MERGER, MERGER_JD, alert, fetch, open_shift
from tests.made_records import environment, publish, verdict
from tests.servers import wait_until

HERE = Blob(180, 30)
ELSEWHERE = {"ra": 20.0, "dec": -10.0}


def test_no_candidate_is_told_from_no_alerts(shift):
    def both_pages_say(words):
        return words in shift.read("event", id="S1")["event"] and words in shift.read()["events"]

    assert "holds no alert" in shift.read()["banners"]
    shift.send(alert("before", -0.1))
    shift.announce("S1", HERE)
    assert both_pages_say("No alerts from this region yet, nor from anywhere since the merger")
    shift.send(alert("far", 0.1, **ELSEWHERE))
    assert both_pages_say("No alerts from this region yet. They have come only from elsewhere")
    shift.send(alert("artefact", 0.2, ra=180.5, dec=30.5, drb=0.01))
    assert both_pages_say("No candidate. Alerts have come from 3% of the map's probability")
    shift.send(alert("new", 0.3))
    assert both_pages_say("1 candidate.")
    assert shift.read()["first"].startswith("Observe first new for S1 12:00:00.00 +30:00:00.0")
    assert "Newest alert 2024-03-09 09:42 UTC" in shift.read()["status"]
    assert "No new alert for" in shift.read()["banners"]


def test_events_that_are_over_ask_for_no_observation(broker):
    with open_shift(broker, gw={"max_area90_deg2": 500}) as shift:
        shift.send(alert("found", 0.3))
        for name in ("old", "false"):
            shift.announce(name, HERE)
        shift.announce("wide", Blob(180, 30, 20, 20))
        shift.pipeline.apply_notice(retraction("false", MERGER + timedelta(days=1)))
        shift.send(alert("clock", 20, **ELSEWHERE))
        for name, words in {
            "old": "no longer",
            "false": "retracted",
            "wide": "not matched",
        }.items():
            page = shift.read("event", id=name)
            assert words in page["event"]
            assert "Observe first" not in page["sky"]
            assert ("found" in page["candidates"]) == (name == "old")
        assert "3 expired, skipped or retracted" in shift.read()["events"]
        assert "found" not in shift.read()["first"]
        assert "Candidate of old expired" in shift.read("object", id="found")["verdicts"]


def test_the_best_candidate_of_any_real_event_comes_first(broker):
    with open_shift(broker, gw={"admit_mock": True}) as shift:
        shift.send(alert("of-mock", 0.3, **ELSEWHERE), alert("of-real", 0.3))
        shift.announce("MS1", Blob(20, -10), mock=True, classification={"BNS": 1})
        for number in range(TOP_EVENTS):
            shift.announce(f"empty{number}", Blob(90, 0), classification={"BNS": 1})
        shift.announce("S1", HERE, classification={"BBH": 1})
        wait_until(lambda: "of-mock" in shift.read()["priorities"])
        page = shift.read()
        assert page["first"].startswith("Observe first of-real for S1")
        assert "probably not a real merger with a neutron star" in page["first"]
        assert "S1 candidates: 1" in page["events"]
        assert "Mock event: do not observe" in shift.read("event", id="MS1")["sky"]


def test_priorities_leave_out_candidates_later_vetoes_and_old_nights(shift):
    shift.announce("S1", HERE)
    shift.send(alert("stale", -3, **ELSEWHERE), alert("matched", 0.3))
    shift.send(alert("spoilt", 0.3, **ELSEWHERE), alert("free", 0.4, **ELSEWHERE))
    shift.send(alert("spoilt", 0.5, **ELSEWHERE, drb=0.01))
    wait_until(lambda: "vetoed" in shift.read() and "free" in shift.read()["priorities"])
    page = shift.read()
    assert not any(name in page["priorities"] for name in ("stale", "matched", "spoilt"))
    assert "spoilt" in page["vetoed"] and "bogus" in page["vetoed"]
    explained = shift.read("object", id="spoilt")
    assert "vetoed as bogus: drb" in explained["object"]
    assert "not a candidate · outside the localization" in explained["standings"]

    shift.announce("S1", Blob(90, 0))
    wait_until(lambda: "matched" in shift.read()["priorities"])


def test_without_a_candidate_only_an_urgent_priority_is_to_be_observed(shift):
    shift.send(alert("clock", 1, drb=0.01))
    publish(shift.settings.output, "priority", [verdict("dull", jd=MERGER_JD, kn_priority=0.01)])
    wait_until(lambda: "dull" in shift.read()["priorities"])
    wait_until(lambda: shift.read()["first"].startswith("Nothing to observe now"))
    publish(shift.settings.output, "priority", [verdict("urgent", jd=MERGER_JD)])
    wait_until(lambda: shift.read()["first"].startswith("Observe first urgent outside any event"))


def test_the_table_is_cut_but_its_download_is_whole(shift):
    shift.announce("S1", HERE)
    shift.send(*(alert(f"o{n}", 0.3, ra=180 + n / 50) for n in range(120)))
    ranked = [each.object_id for each in shift.store.events.candidates("S1")]
    reply = fetch(shift.address("candidates.csv", id="S1"))
    assert reply.headers["Content-Disposition"] == 'attachment; filename="S1-candidates.csv"'
    assert [row["object_id"] for row in csv.DictReader(io.StringIO(reply.text))] == ranked
    for query, count in (({}, 100), ({"rows": 1000}, 120)):
        words = shift.read("event", id="S1", **query)["candidates"].split()
        assert [word for word in words if word in ranked] == ranked[:count]


@pytest.mark.parametrize("simulated", [False, True])
def test_simulated_objects_have_no_broker_links(broker, simulated):
    with open_shift(broker, simulated=simulated) as shift:
        shift.send(alert("ZTF24aaaaaaa", 0.3))
        text = fetch(shift.address("object", id=" ZTF24aaaaaaa ")).text
    assert ("SIMULATED" in text, "https://" in text) == (simulated, not simulated)


def test_wrong_requests_are_explained(shift):
    for address, status, words in [
        ("event?id=S9", 404, "not a known event"),
        ("candidates.csv?id=S9", 404, "not a known event"),
        ("object?id=%FF%00", 404, "not in the store"),
        ("object", 404, "not in the store"),
        ("object?id=a&days=nan", 400, "days must be a number"),
        ("event?id=S9&rows=ten", 400, "rows must be a number"),
        ("nowhere", 404, "Not Found"),
    ]:
        reply = fetch(shift.url + address)
        assert (reply.status, words in reply.text) == (status, True), address
        assert "default-src 'none'" in reply.headers["Content-Security-Policy"]
    assert fetch(shift.url, "POST").status == 405


def test_only_addresses_and_known_names_are_answered(broker):
    with open_shift(broker, host_names=["Board.Example"]) as shift:
        for host in ("localhost:1", "127.0.0.1", "[::1]:8470", "[::1]", "board.example:443"):
            assert fetch(shift.url, Host=host).status == 200
        for host in ("other.example", "localhost.example:8470", "127.0.0.1.example", ""):
            assert fetch(shift.url, Host=host).status == 421


def test_reading_writes_nothing(broker, redis_server):
    with open_shift(broker, store={"url": redis_server.url}) as shift:
        shift.announce("S1", HERE)
        shift.send(alert("a", 0.3))
        changes = redis_server.client.info()["rdb_changes_since_last_save"]
        for address in ("", "event?id=S1", "object?id=a", "candidates.csv?id=S1"):
            assert fetch(shift.url + address).status == 200
        assert redis_server.client.info()["rdb_changes_since_last_save"] == changes > 0


def test_a_private_store_is_not_shown_under_public_settings(broker, redis_server):
    store = {"url": redis_server.url}
    private = {"alerts": {"programids": [1, 2]}, "output": {"prefix": "private"}}
    with open_shift(broker, store=store, **private) as shift:
        shift.send(alert("a", 0.3, programid=2))
    with open_shift(broker, store=store) as shift:
        for address in ("", "object?id=a", "candidates.csv?id=S1"):
            reply = fetch(shift.url + address)
            assert (reply.status, "never share a store" in reply.text) == (503, True)


def test_a_port_in_use_is_named(shift, tmp_path):
    port = shift.url.rstrip("/").rpartition(":")[2]
    command = [sys.executable, "-m", "kilowatch", "board", "--port", port]
    variables = environment(shift.settings) | {"KILOWATCH_STORE__FOLDER": str(tmp_path)}
    result = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=60)
    assert result.returncode == 1
    assert f"127.0.0.1, port {port}" in result.stderr and "--port" in result.stderr
