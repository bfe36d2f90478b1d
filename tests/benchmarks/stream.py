"""An endless night of real packets under fresh names, and real events to match it against."""

import io
import itertools
import math
import os
import random
import re
import struct
from datetime import timedelta
from pathlib import Path

import fastavro

from kilowatch.alerts.container import SYNC_BYTES, read_header
from kilowatch.lab.notices import as_json, notice_record
from tests.scenes import MERGER, MERGER_JD

NAME, CANDID, RA, DEC = "ZTF_________", 2_999_999_999_999_999_999, 123.4567891, 12.3456789


def data_folder():
    return Path(os.environ["KILOWATCH_TEST_DATA"], "data")


def _encoded(schema, value):
    stream = io.BytesIO()
    fastavro.schemaless_writer(stream, schema, value)
    return stream.getvalue()


def _template(payload, jd):
    """The packet moved to `jd`, with marks where its names and its position go."""
    reader = fastavro.reader(io.BytesIO(payload))
    (record,) = reader
    candidate = record["candidate"]
    shift = jd - candidate["jd"]
    for row in (candidate, *(record["prv_candidates"] or ()), *(record.get("fp_hists") or ())):
        for name in ("jd", "jdstarthist"):
            if row.get(name):
                row[name] += shift
    record |= {"objectId": NAME, "candid": CANDID}
    candidate |= {"candid": CANDID, "ra": RA, "dec": DEC}
    header = payload[: len(read_header(payload).prefix) + SYNC_BYTES]
    block = _encoded("long", 1) + _encoded("bytes", _encoded(reader.writer_schema, record))
    return candidate["programid"], header + block + header[-SYNC_BYTES:]


def night(days_after_merger=1.0):
    """Object n has the same name, place and packet on every night, and a candid of its own."""
    paths = sorted((data_folder() / "ztf_alerts").rglob("*.avro"))
    paths = [path for path in paths if "variants" not in path.parts]
    rng = random.Random(0)
    rng.shuffle(paths)
    made = (
        _template(path.read_bytes(), MERGER_JD + days_after_merger + rng.uniform(0, 0.3))
        for path in paths
    )
    templates = [template for programid, template in made if programid == 1]
    marks = [NAME.encode(), _encoded("long", CANDID), struct.pack("<d", RA), struct.pack("<d", DEC)]
    places = [
        [[found.start() for found in re.finditer(re.escape(mark), each)] for mark in marks]
        for each in templates
    ]
    first_candid = 2 * 10**18 + round(days_after_merger + 100) * 10**12
    for number in itertools.count():
        ra, dec = rng.uniform(0, 360), math.degrees(math.asin(rng.uniform(-0.5, 1)))
        name, candid = b"ZTF%09d" % number, _encoded("long", first_candid + number)
        fresh = name, candid, struct.pack("<d", ra), struct.pack("<d", dec)
        packet = bytearray(templates[number % len(templates)])
        for value, starts in zip(fresh, places[number % len(templates)], strict=True):
            for start in starts:
                packet[start : start + len(value)] = value
        yield bytes(packet)


def map_files():
    """Real maps in a fixed, mixed order, as small as 0.1 and as large as 24,000 square degrees."""
    paths = sorted(path for path in (data_folder() / "skymaps").iterdir() if ".fit" in path.name)
    random.Random(0).shuffle(paths)
    return paths


def notices(count):
    """Events that all merged just before the night."""
    for number, path in zip(range(count), itertools.cycle(map_files())):
        merger = MERGER + timedelta(minutes=number)
        yield as_json(
            notice_record(f"S2306{number:02}", "INITIAL", merger, merger, path.read_bytes())
        )


def write_files(folder, payloads, suffix=".avro"):
    folder.mkdir()
    for number, payload in enumerate(payloads):
        (folder / f"{number:07}{suffix}").write_bytes(payload)
    return folder
