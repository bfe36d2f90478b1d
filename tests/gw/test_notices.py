import io
import json
import re
from datetime import UTC, datetime, timedelta, timezone

import fastavro
import numpy as np
import pytest

from kilowatch.errors import BadInputError
from kilowatch.gw.notices import (
    Notice,
    as_update_of,
    is_notice,
    notice_from_skymap,
    parse_notice,
    retraction,
)
from kilowatch.gw.skymap import pixels_at
from kilowatch.lab.notices import Blob, as_json, notice_record, skymap_fits
from kilowatch.lab.packets import alert_record, packet
from kilowatch.times import jd_from_time
from tests.avro_notices import as_avro

MERGER = datetime(2024, 3, 1, 12, tzinfo=UTC)
CREATED = MERGER + timedelta(minutes=5)
FITS = skymap_fits(Blob(10, 10), "G123", MERGER)
BURST_FITS = skymap_fits(Blob(200, -30, distance_mpc=None))


def record(alert_type="INITIAL", event_id="S240301a", created=CREATED, skymap=FITS, **fields):
    return notice_record(event_id, alert_type, created, MERGER, skymap, **fields)


def event_of(*args, **fields):
    return parse_notice(as_json(record(*args, **fields))).event


def test_real_notices_load_alike_from_json_and_avro(test_data):
    paths = sorted((test_data / "data/gw_notices").glob("*/*S[0-9]*"))
    events = {path: parse_notice(path.read_bytes()).event for path in paths}
    assert len(events) >= 16
    for path, event in events.items():
        assert is_notice(path.read_bytes())
        assert event == events[path.with_suffix(".json")]
        assert (event.event_id, event.mock) == (path.name.split("-")[0], path.name[0] == "M")
        assert (event.state == "retracted") == ("retraction" in path.name)
        assert (event.skymap == "combined") == (path.stat().st_size > 1.5e6)
        assert (event.area90_deg2 is None) == ("retraction" in path.name)


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy"])
def test_json_and_avro_give_one_event(codec):
    event = parse_notice(as_avro(record(), codec)).event
    assert event == event_of()
    assert (event.state, event.merger_jd, event.far_hz) == ("active", jd_from_time(MERGER), 1e-12)
    assert (event.area90_deg2, event.distance_mpc) == pytest.approx((57.9, 100), rel=0.01)


def test_the_way_json_is_saved_changes_nothing():
    fields = json.loads(as_json(record())) | {"new_field": [{"x": float("nan")}]}
    fields["time_created"] = "2024-03-01T14:05:00.000+02:00"
    text = "\n" + json.dumps(fields, indent=2, sort_keys=True).replace("\n", "\r\n")
    assert is_notice(text.encode("utf-8-sig"))
    assert parse_notice(text.encode("utf-8-sig")).event == event_of()


def test_revisions_sort_by_retraction_then_time_then_type():
    later = CREATED + timedelta(microseconds=1)
    events = [
        *(event_of(kind) for kind in ("EARLYWARNING", "PRELIMINARY", "INITIAL", "UPDATE")),
        notice_from_skymap(FITS, "S240301a", None, CREATED).event,
        event_of("PRELIMINARY", created=later),
        event_of("UPDATE", created=CREATED + timedelta(days=4000)),
        event_of("RETRACTION", created=MERGER - timedelta(days=1)),
        retraction("S240301a", CREATED).event,
    ]
    revisions = [event.revision for event in events]
    assert revisions == sorted(set(revisions))
    assert all(re.fullmatch(r"[0-9a-fT.-]{39}", revision) for revision in revisions)


def test_notices_that_tie_in_time_and_type_differ_by_content():
    events = [event_of(), event_of(skymap=BURST_FITS), event_of(properties={"HasNS": 0.5})]
    assert len({event.revision for event in events}) == len({event.id for event in events}) == 3


def test_a_retraction_has_no_event():
    for payload in (as_json(record("RETRACTION")), as_avro(record("RETRACTION"))):
        notice = parse_notice(payload)
        assert notice == retraction("S240301a", CREATED)
        assert (notice.event.state, notice.event.merger_jd, notice.skymap) == (
            "retracted",
            None,
            None,
        )


def test_a_burst_has_no_classification_or_distance():
    notice = parse_notice(as_json(record(skymap=BURST_FITS, classification={}, properties={})))
    assert (notice.event.classification, notice.event.distance_mpc) == ({}, None)
    assert notice.skymap.locate(pixels_at([200], [-30])).credible_level[0] < 0.01


def test_a_notice_may_come_without_a_map():
    notice = parse_notice(as_json(record("EARLYWARNING", skymap=None)))
    assert (notice.event.state, notice.event.skymap, notice.skymap) == ("active", None, None)


@pytest.mark.parametrize(
    ("combined", "used", "ra"), [(BURST_FITS, "combined", 200), (None, "event", 10)], ids=["", "no"]
)
def test_the_combined_map_is_used_where_there_is_one(combined, used, ra):
    notice = parse_notice(as_avro(record() | {"external_coinc": {"combined_skymap": combined}}))
    assert notice.event.skymap == used
    assert np.median(notice.skymap.sample_positions(101)[0]) == pytest.approx(ra, abs=1)


@pytest.mark.parametrize(
    ("event_id", "mock"),
    [("MS240301a", True), ("TS240301a", True), ("GW170817", False), ("GRB180116A", False)],
)
def test_mock_events_are_known_by_their_prefix(event_id, mock):
    assert event_of("RETRACTION", event_id).mock is mock


@pytest.mark.parametrize("event_id", ["", "a b", "S1\n", "S/1", "S|1", "{S}", "=S", "Sé", "S" * 65])
def test_an_event_id_is_short_and_plain(event_id):
    with pytest.raises(BadInputError, match="event id"):
        event_of("RETRACTION", event_id)


def test_a_bare_map_takes_its_defaults_from_the_header():
    event = notice_from_skymap(FITS, None, None, CREATED).event
    assert (event.event_id, event.alert_type) == ("G123", "MANUAL")
    assert event.merger_jd == jd_from_time(MERGER)
    elsewhere = datetime(2020, 1, 1, 14, tzinfo=timezone(timedelta(hours=2)))
    event = notice_from_skymap(FITS, "GW1", elsewhere, CREATED).event
    assert (event.event_id, event.merger_jd) == ("GW1", 2458850.0)


def test_a_bare_map_names_the_option_that_it_needs():
    with pytest.raises(BadInputError, match="--event-id"):
        notice_from_skymap(BURST_FITS, None, MERGER, CREATED)
    with pytest.raises(BadInputError, match="--merger-time"):
        notice_from_skymap(BURST_FITS, "GW1", None, CREATED)


def test_the_durable_copy_loses_nothing_and_shows_damage():
    notice, final = parse_notice(as_json(record())), retraction("S1", CREATED)
    stored = notice.to_bytes()
    loaded = Notice.from_bytes(stored)
    assert (loaded.event, loaded.skymap.to_bytes()) == (notice.event, notice.skymap.to_bytes())
    assert Notice.from_bytes(final.to_bytes()) == final
    without_map = stored.removesuffix(notice.skymap.to_bytes())
    for damaged in (b"", stored[:50], stored[:-1], without_map, b"KWNT\x02" + stored[5:]):
        with pytest.raises(BadInputError, match="stored"):
            Notice.from_bytes(damaged)


def test_a_ztf_alert_is_no_notice():
    alert = packet(alert_record("ZTF1", {"candid": 1}))
    assert not any(map(is_notice, (alert, b"", FITS)))
    assert is_notice(as_avro(record())[:2000])
    with pytest.raises(BadInputError, match="not a notice"):
        parse_notice(alert)


def avro_with_field(kind, value):
    fields = [{"name": "superevent_id", "type": "string"}, {"name": "extra", "type": kind}]
    stream = io.BytesIO()
    schema = {"type": "record", "name": "Alert", "fields": fields}
    fastavro.writer(stream, schema, [{"superevent_id": "S1", "extra": value}])
    return stream.getvalue()


BROKEN = {
    "empty": b"",
    "valid JSON": as_json(record())[:-100],
    "recursion": b"[" * 100_000,
    "got `array`": b"[]",
    "missing required field `alert_type`": b"{}",
    "cut short: ": as_avro(record())[:-100],
    "limit of 16 MiB": bytes(17 << 20),
    "100,000 values": b"[" + b"[]," * 200_000,
    "base64": as_json(record(skymap="?")),
    "not a FITS file": as_json(record(skymap=b"")),
    "map is cut short": as_avro(record(skymap=FITS[:9000])),
    "unknown alert_type": as_json(record("MANUAL")),
    "has no event": as_json(record() | {"event": None}),
    "time_created 'today'": as_json(record() | {"time_created": "today"}),
    "event.time '0001": as_json(record(time="0001-01-01T00:00:00+05:00")),
    "event.properties must": as_json(record(properties={"HasNS": 95})),
    "the key '<b>'": as_json(record(classification={"<b>": 1})),
    "is recursive": avro_with_field(["null", "Alert"], None),
    "hold nothing": avro_with_field({"type": "array", "items": "null"}, []),
}


@pytest.mark.parametrize("cause", BROKEN)
def test_a_broken_notice_is_refused_with_its_cause(cause):
    with pytest.raises(BadInputError, match=re.escape(cause)):
        parse_notice(BROKEN[cause])


def test_a_bare_map_keeps_what_is_known_of_its_event():
    known = parse_notice(as_json(notice_record("G123", "INITIAL", CREATED, MERGER, FITS))).event
    same, other = (
        notice_from_skymap(FITS, None, time, None) for time in (None, MERGER + timedelta(days=1))
    )
    update = as_update_of(known, same, may_move_merger=False).event
    assert update.classification == known.classification != {}
    with pytest.raises(BadInputError, match="--merger-time"):
        as_update_of(known, other, may_move_merger=False)
    assert as_update_of(known, other, may_move_merger=True).event.merger_jd == known.merger_jd + 1
