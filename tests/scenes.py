"""Generated alerts and notices, and a pipeline whose output can be looked at."""

import io
import itertools
import json
import tarfile
from collections import defaultdict
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from functools import cache

from kilowatch.lab.notices import Blob, as_json, notice_record, skymap_fits
from kilowatch.lab.packets import alert_record, packet
from kilowatch.settings import settings_from
from kilowatch.stream.connect import connect_store
from kilowatch.stream.metrics import Metrics
from kilowatch.stream.packets import Packet
from kilowatch.stream.pipeline import Pipeline
from kilowatch.stream.science import Science
from kilowatch.stream.sinks import FileSink
from kilowatch.times import jd_from_time

MERGER = datetime(2023, 6, 1, 3, tzinfo=UTC)
MERGER_JD = jd_from_time(MERGER)
HERE = Blob(150, 20)
ELSEWHERE = Blob(170, 20)
_candids = itertools.count(2_343_000_000_000_000_001)


def row(days, mag=None, fid=2, **fields):
    """A history row, some days after the merger: a limit, unless it has a magnitude."""
    measured = {"magpsf": mag, "candid": next(_candids)} if mag else {"diffmaglim": 20.5}
    return {"jd": MERGER_JD + days, "fid": fid} | measured | fields


def record(name="ZTF23a", days=1.0, mag=19.0, history=(), forced=(), **fields):
    position = {"ra": HERE.ra_deg, "dec": HERE.dec_deg}
    return alert_record(name, row(days, mag) | position | fields, history, forced)


def alert(*arguments, **fields):
    return packet(record(*arguments, **fields))


def scattered_alerts(rng, objects, ra_range, dec_range):
    """Three for each object, in the week after the merger. Some are bogus, some prove it old."""
    for number in range(objects):
        place = {"ra": rng.uniform(*ra_range), "dec": rng.uniform(*dec_range)}
        for _ in range(3):
            history = [row(-rng.uniform(0, 9), 19 if rng.random() < 0.1 else None)]
            fields = place | {"fid": rng.choice([1, 2]), "drb": rng.choice([0.1, 0.9, 0.9])}
            days, mag = rng.uniform(0, 7), rng.uniform(18, 20)
            yield alert(f"ZTF{number}", days, mag, history, **fields)


_fits = cache(skymap_fits)


def notice(kind="INITIAL", blob=HERE, minutes=10, event_id="S230601a", merger=MERGER, **fields):
    created = MERGER + timedelta(minutes=minutes)
    return as_json(notice_record(event_id, kind, created, merger, blob and _fits(blob), **fields))


def archive(members):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w:gz") as tar:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return stream.getvalue()


def standing(records):
    """What a reader of the gw topic ends up with: the active record of each key."""
    best = {}
    for each in sorted(records, key=lambda each: each["order"]):
        best[each["event_id"], each["object_id"]] = each
    return {key: each for key, each in best.items() if each["status"] == "active"}


def dump(client):
    """All that a store holds of alerts, in a form that does not depend on how it was written."""
    read = {
        b"string": client.get,
        b"set": client.smembers,
        b"zset": lambda key: client.zrange(key, 0, -1, withscores=True),
    }
    keys = (key for key in client.scan_iter(count=1000) if b"{gw}" not in key)
    return {key: read[client.type(key)](key) for key in keys}


class MemorySink(FileSink):
    def __init__(self):
        super().__init__(None)
        self.topics = defaultdict(list)

    def send(self, topic, keys, values, curves=None):
        if topic != "notices":
            self.topics[topic] += map(json.loads, values)


class Scene(ExitStack):
    """`scene["priority"]` is what has been published there."""

    def __init__(self, url, **sections):
        super().__init__()
        self.settings = settings_from(
            sections | {"store": {"url": url} | sections.get("store", {})}
        )
        self.store = self.enter_context(connect_store(self.settings))
        self.sink, self.metrics = MemorySink(), Metrics()
        science = Science.load(self.settings)
        self.pipeline = Pipeline(
            self.settings, science, self.store, self.sink, self.metrics, lambda: None
        )

    def __getitem__(self, topic):
        return self.sink.topics[topic]

    def send(self, *payloads):
        """Alerts and JSON notices, in order. Neighbouring alerts share a batch."""
        packets = (Packet(payload, f"test:0:{n}") for n, payload in enumerate(payloads))
        for are_notices, group in itertools.groupby(packets, lambda p: p.payload[:1] == b"{"):
            if are_notices:
                for each in group:
                    self.pipeline.process_notice(each)
            else:
                self.pipeline.process_alerts(group)
        return self

    def verdict(self, *payloads):
        return self.send(*payloads)["classified"][-1]

    def curve(self, name="ZTF23a"):
        return self.store.curves.load([name]).points

    def active(self):
        return {name for _, name in standing(self["gw"])}
