import io

import fastavro
import numpy as np
import pytest

from kilowatch.alerts import container, decoder, reader
from kilowatch.alerts.decoder import PacketDecoder
from kilowatch.alerts.schema import ALERT_SCHEMA, CANDIDATE_FIELDS, FORCED_FIELDS, HISTORY_FIELDS
from kilowatch.errors import BadInputError
from kilowatch.lab.packets import packet
from tests.scenes import alert, record, row


def decode(*payloads):
    packets = PacketDecoder()
    for number, payload in enumerate(payloads):
        packets.add(payload, number, np.inf)
    return packets.take()


def as_held(name, value):
    if isinstance(value, str):
        return ord(value) if len(value) == 1 else 0
    return value if value is not None else 0 if name == "candid" else np.nan


def assert_equal_to_fastavro(payload, decoded):
    records = list(fastavro.reader(io.BytesIO(payload)))
    assert decoded.object_ids.tolist() == [each["objectId"] for each in records]
    expected = []
    for each in records:
        expected.append((each["candidate"], CANDIDATE_FIELDS))
        history = (each.get("prv_candidates") or []) + (each.get("fp_hists") or [])
        expected += [(entry, HISTORY_FIELDS + FORCED_FIELDS) for entry in history if entry]
    assert len(decoded.rows) == len(expected)
    for name in {*CANDIDATE_FIELDS, *FORCED_FIELDS}:
        column = [
            as_held(name, entry.get(name) if name in read else None) for entry, read in expected
        ]
        np.testing.assert_array_equal(decoded.rows[name], column, name)


def with_schema(schema, records):
    stream = io.BytesIO()
    fastavro.writer(stream, schema, records)
    return stream.getvalue()


def with_extra_field(kind, value):
    fields = [{"name": "extra", "type": kind}, *ALERT_SCHEMA["fields"]]
    return with_schema(ALERT_SCHEMA | {"fields": fields}, [record() | {"extra": value}])


def test_every_real_file_reads_as_in_fastavro(real_files):
    packets = PacketDecoder()
    for path in real_files:
        packets.add(path.read_bytes(), 0, np.inf)
        assert_equal_to_fastavro(path.read_bytes(), packets.take())
    assert len(real_files) >= 862


@pytest.mark.parametrize("codec", ["null", "snappy", "deflate", "bzip2", "xz"])
def test_several_records_and_blocks_in_each_codec(codec):
    records = [record(f"ZTF{n}", history=[row(-n), row(-1, 20)]) for n in range(300)]
    payload = packet(*records, codec=codec)
    assert_equal_to_fastavro(payload, decode(payload))


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ({"type": "map", "values": {"type": "array", "items": "long"}}, {"a": [1, -2], "b": []}),
        ({"type": "enum", "name": "E", "symbols": ["A", "B"]}, "B"),
        ({"type": "fixed", "name": "F", "size": 3}, b"abc"),
        (["string", "null", "boolean"], True),
        ({"type": "long", "logicalType": "timestamp-millis"}, 10**12),
    ],
)
def test_fields_of_any_type_are_passed_over(kind, value):
    payload = with_extra_field(kind, value)
    assert_equal_to_fastavro(payload, decode(payload))


def test_every_truncation_is_refused_and_leaves_nothing_behind():
    payload, packets = alert(history=[row(-1), row(-2, 20)]), PacketDecoder()
    for length in [*range(0, len(payload) - 300, 97), *range(len(payload) - 300, len(payload))]:
        with pytest.raises(BadInputError, match=r"cut short|empty"):
            packets.add(payload[:length], 0, np.inf)
    assert len(packets.take().rows) == 0


def test_an_array_of_nothing_cannot_keep_the_reader_busy():
    payload = with_extra_field({"type": "array", "items": "null"}, [None] * 10**6)
    with pytest.raises(BadInputError, match="damaged"):
        decode(payload)


def test_a_recursive_schema_is_refused():
    node = {
        "type": "record",
        "name": "Node",
        "fields": [{"name": "next", "type": ["null", "Node"]}],
    }
    with pytest.raises(BadInputError, match="recursive"):
        decode(with_extra_field(node, {"next": None}))


def test_another_kind_of_record_is_refused():
    schema = {"type": "record", "name": "Other", "fields": [{"name": "a", "type": "int"}]}
    with pytest.raises(BadInputError, match="not a ZTF alert"):
        decode(with_schema(schema, [{"a": 1}]))


def test_each_limit_is_named():
    long_history = alert(history=[row(-1)] * (reader.MAX_HISTORY_ROWS + 1))
    many_rows = packet(*[record(history=[row(-1)] * 9999)] * 11)
    bomb = packet(record("x" * (container.MAX_DECOMPRESSED_BYTES + 1)), codec="deflate")
    for payload, limit in (
        (long_history, "20,000 history rows"),
        (many_rows, "100,000 rows"),
        (bomb, "expands beyond 64,000,000 bytes"),
        (bytes(decoder.MAX_PACKET_BYTES + 1), "limit of 64,000,000 bytes"),
    ):
        with pytest.raises(BadInputError, match=limit):
            decode(payload)
