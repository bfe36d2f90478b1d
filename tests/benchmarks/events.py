"""What events cost: look-back, fifty at once, and the commands.

python -m tests.benchmarks.events
"""

import gc
import logging
import random
import tempfile
import time
import tracemalloc
from datetime import timedelta
from itertools import islice
from pathlib import Path

import numpy as np
import structlog

from kilowatch.gw.notices import notice_from_skymap, parse_notice
from kilowatch.gw.skymap import pixels_at
from kilowatch.lab.notices import as_json, notice_record
from kilowatch.stream.files import list_files, read_files
from kilowatch.stream.memory import settle_memory
from kilowatch.stream.packets import Packet
from kilowatch.stream.replay import play
from kilowatch.stream.sinks import FileSink
from tests.benchmarks.backlog import WARM_UP, backlog_us, redis_cpu_s
from tests.benchmarks.stream import data_folder, map_files, night, write_files
from tests.integration.deployment import Deployment
from tests.scenes import MERGER, Scene, alert, row
from tests.servers import Kafka, RedisServer, unique_name, wait_until

ALERTS = 44_000
REPEATS = 11


def quiet_scene(url, **sections):
    """Its records are encoded, and not kept."""
    scene = Scene(url, **sections)
    scene.sink.send = FileSink(None).send
    return scene


def pipeline_us(redis, events, packets, out=None):
    """CPU per alert, Redis's included, after a batch that warms up; and the candidates made."""
    redis.client.flushall()
    with quiet_scene(redis.url) as scene, FileSink(out) as files:
        scene.sink.send, scene.sink.flush = files.send, files.flush
        for event in events:
            scene.pipeline.apply_notice(event)
        settle_memory()
        play(scene.pipeline, islice(packets, WARM_UP))
        start = time.process_time() + redis_cpu_s(redis)
        play(scene.pipeline, packets)
        seconds = time.process_time() + redis_cpu_s(redis) - start
        counts = scene.store.events.count_candidates([each.event.event_id for each in events])
    return seconds / (ALERTS - WARM_UP) * 1e6, sum(counts)


def run_us(kafka, redis, events, topic):
    redis.client.flushall()
    prefix = unique_name()
    with quiet_scene(redis.url, output={"prefix": prefix}) as scene:
        for event in events:
            scene.pipeline.apply_notice(event)
        worker_us, redis_us = backlog_us(kafka, redis, topic, prefix)
        counts = scene.store.events.count_candidates([each.event.event_id for each in events])
    return worker_us + redis_us, sum(counts)


def fifty_events(folder, kafka, redis):
    maps = [path.read_bytes() for path in map_files()]
    events = [
        notice_from_skymap(maps[n % len(maps)], f"S{n}", MERGER + timedelta(minutes=n), None)
        for n in range(50)
    ]
    narrow = [each for each in events if each.event.area90_deg2 < 2000]
    sets = {"no event": [], "50 events": events, f"the {len(narrow)} under 2,000 deg2": narrow}
    paths = list_files(write_files(folder / "night", islice(night(), ALERTS)))
    packets = list(read_files(paths))
    topic = kafka.create_topic(partitions=6)
    kafka.produce(topic, (packet.payload for packet in packets))
    for way, cost_us in {
        "run": lambda chosen: run_us(kafka, redis, chosen, topic),
        "replay": lambda chosen: pipeline_us(redis, chosen, read_files(paths), folder / "out"),
        "from memory, to nowhere": lambda chosen: pipeline_us(redis, chosen, iter(packets)),
    }.items():
        runs = [{label: cost_us(each) for label, each in sets.items()} for _ in range(REPEATS)]
        for label, chosen in sets.items():
            area = sum(each.event.area90_deg2 for each in chosen)
            # Neighbours in time share the machine's speed.
            ratios = np.array([run[label][0] / run["no event"][0] - 1 for run in runs])
            low, middle, high = np.percentile(ratios, [25, 50, 75])
            us, candidates = np.median([run[label] for run in runs], axis=0)
            print(
                f"{way}, {label} ({area:,.0f} deg2, {candidates / ALERTS:.2f} per alert): "
                f"{us:.1f} us, {middle:+.1%} (quartiles {low:+.1%} and {high:+.1%})",
                flush=True,
            )
    redis.client.flushall()
    with quiet_scene(redis.url) as loader, quiet_scene(redis.url) as worker:
        for event in events:
            loader.pipeline.apply_notice(event)
        tracemalloc.start()
        worker.pipeline.process_alerts(packets[:2000])
        gc.collect()
        print(f"a worker holds {tracemalloc.get_traced_memory()[0] / 1e6:.0f} MB for the 50 events")
        tracemalloc.stop()


def recent_objects(skymap, objects, candidates):
    """All pass vetting. Inside the map, as many again were detected before the merger."""
    rng = random.Random(0)
    ra, dec = skymap.sample_positions(100_000)
    inner = (skymap.locate(pixels_at(ra, dec)).credible_level < 0.9).nonzero()[0].tolist()
    places = [(ra[n], dec[n]) for n in rng.sample(inner, 2 * candidates)]
    anywhere = [(rng.uniform(0, 360), rng.uniform(-30, 90)) for _ in range(2 * objects)]
    levels = skymap.locate(pixels_at(*zip(*anywhere, strict=True))).credible_level
    places += [place for place, level in zip(anywhere, levels, strict=True) if level > 0.95]
    limits = [row(-days, fid=1 + days % 2) for days in range(1, 29)]
    for number, (ra_deg, dec_deg) in enumerate(places[:objects]):
        history = [row(0.5, 19.3), *([row(-3.5, 20)] if candidates <= number else [])]
        history += limits if number < 2 * candidates else []
        yield alert(f"ZTF{number:09}", history=history, ra=ra_deg, dec=dec_deg)


def look_back(folder, kafka, redis, map_name, objects, candidates):
    fits = (data_folder() / "skymaps" / map_name).read_bytes()
    payload = as_json(notice_record("S1", "INITIAL", MERGER, MERGER, fits))
    redis.client.flushall()
    with Deployment(folder, kafka, redis.url) as deployment:
        with quiet_scene(redis.url, output={"prefix": deployment.prefix}) as scene:
            packets = recent_objects(parse_notice(payload).skymap, objects, candidates)
            scene.pipeline.process_alerts(Packet(each, "") for each in packets)
        worker = deployment.worker()
        wait_until(worker.ready)
        deployment.send([alert("warm", days=-99)])
        deployment.drain()
        deployment.send([payload])
        published = kafka.read(f"{deployment.prefix}.gw", candidates)
        (sent,) = kafka.read(deployment.notices)
        seconds = (max(each.timestamp()[1] for each in published) - sent.timestamp()[1]) / 1000
        print(f"{map_name}, {objects:,} objects: {len(published):,} candidates in {seconds:.2f} s")
        (folder / "notice.json").write_bytes(payload)
        for words in (
            ("gw", "add", folder / "notice.json"),
            ("gw", "candidates", "S1"),
            ("gw", "candidates", "S1", "--csv"),
            ("explain", "ZTF000000000"),
        ):
            start = time.perf_counter()
            deployment.command(*words)
            name = " ".join(each for each in words if isinstance(each, str))
            print(f"  {name}: {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR))
    with (
        tempfile.TemporaryDirectory() as scratch,
        RedisServer(Path(scratch, "redis")) as server,
        Kafka(Path(scratch, "kafka"), java_options=["-Xmx1g"]) as broker,
    ):
        fifty_events(Path(scratch), broker, server)
        for case in (
            ("S190425z_bayestar.multiorder.fits", 10_000, 100),
            ("S190425z_bayestar.multiorder.fits", 100_000, 1000),
            ("S190910h_LALInference.fits.gz", 100_000, 10_000),
        ):
            look_back(Path(scratch), broker, server, *case)
