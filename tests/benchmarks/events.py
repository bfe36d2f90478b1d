"""What events cost: look-back, fifty at once, and the commands.

python -m tests.benchmarks.events
"""

import gc
import logging
import random
import tempfile
import time
import tracemalloc
from contextlib import ExitStack
from datetime import timedelta
from itertools import islice
from pathlib import Path

import numpy as np
import structlog

from kilowatch.gw.notices import notice_from_skymap, parse_notice
from kilowatch.gw.skymap import pixels_at
from kilowatch.lab.notices import as_json, notice_record
from kilowatch.settings import Settings
from kilowatch.stream.files import list_files, read_files
from kilowatch.stream.memory import settle_memory
from kilowatch.stream.packets import Packet
from kilowatch.stream.replay import play, temporary_pipeline
from kilowatch.stream.sinks import FileSink
from tests.benchmarks.backlog import backlog_costs, clocks_s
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


def add_events(pipeline, events):
    for event in events:
        pipeline.apply_notice(event)


def replay_us(folder, sets, paths):
    """A backlog.Cost with each set of events, and the candidates per alert.

    The sets take turns, batch by batch, so that they share the changes in the machine's speed.
    """
    settings, seconds = Settings(), np.zeros((len(sets), 3))
    size = settings.alerts.batch_size
    with ExitStack() as stack:
        pipelines = [
            stack.enter_context(temporary_pipeline(settings, folder / f"out{number}"))
            for number in range(len(sets))
        ]
        for pipeline, events in zip(pipelines, sets, strict=True):
            add_events(pipeline, events)
        settle_memory()
        for turn, first in enumerate(range(0, ALERTS, size)):
            for number in np.roll(range(len(sets)), turn):
                database = pipelines[number].store.database
                start = clocks_s(database.call("INFO", "cpu"))
                play(pipelines[number], read_files(paths[first : first + size]))
                stop = clocks_s(database.call("INFO", "cpu"))
                seconds[number] += stop - start if turn else 0  # the first loads the maps
        candidates = [each.metrics.published("gw") / ALERTS for each in pipelines]
    return seconds / (ALERTS - size) * 1e6, candidates


def run_us(kafka, redis, sets, topic):
    """A backlog.Cost with each set of events."""
    redis.client.flushall()
    prefixes = tuple(unique_name() for _ in sets)
    for prefix, events in zip(prefixes, sets, strict=True):
        with quiet_scene(redis.url, output={"prefix": prefix}) as scene:
            add_events(scene.pipeline, events)
    costs = backlog_costs(kafka, redis, topic, prefixes)
    admin = kafka.admin()
    for deleted in admin.delete_topics(
        [n for n in kafka.topics() if n.startswith(prefixes)]
    ).values():
        deleted.result()
    return costs


def report(command, labels, trials):
    """`trials` is [repeat, set of events, Cost], and the first set is the empty one."""
    elapsed_us, worker_us, redis_us = np.moveaxis(np.array(trials), -1, 0)
    for clock, costs_us in (("elapsed time", elapsed_us), ("CPU", worker_us + redis_us)):
        slower = np.percentile(costs_us / costs_us[:, :1] - 1, [25, 50, 75], axis=0)
        for label, us, (low, middle, high) in zip(
            labels, np.median(costs_us, axis=0), slower.T, strict=True
        ):
            change = f"{middle:+.1%} (quartiles {low:+.1%}, {high:+.1%})"
            print(f"{command}'s {clock}, {label}: {us:.1f} us, {change}")


def fifty_events(folder, kafka, redis):
    maps = [path.read_bytes() for path in map_files()]

    def events_every(interval):
        """The alerts come a day after the last merger."""
        last = MERGER + timedelta(minutes=49)
        return [
            notice_from_skymap(maps[n % len(maps)], f"S{n}", last - (49 - n) * interval, None)
            for n in range(50)
        ]

    events = events_every(timedelta(minutes=1))
    sets = {
        "no event": [],
        "50 events in one hour": events,
        "50 events in 12 days": events_every(timedelta(hours=6)),
    }
    paths = list_files(write_files(folder / "night", islice(night(), ALERTS)))
    replays = [replay_us(folder, list(sets.values()), paths) for _ in range(REPEATS)]
    for (label, chosen), candidates in zip(sets.items(), replays[0][1], strict=True):
        area = sum(each.event.area90_deg2 for each in chosen)
        print(f"{label}: {area:,.0f} deg2, {candidates:.3f} candidates per alert")
    report("replay", sets, [costs_us for costs_us, _ in replays])

    topic = kafka.create_topic(partitions=6)
    kafka.produce(topic, (packet.payload for packet in read_files(paths)))
    report("run", sets, [run_us(kafka, redis, sets.values(), topic) for _ in range(REPEATS)])

    redis.client.flushall()
    with quiet_scene(redis.url) as loader, quiet_scene(redis.url) as worker:
        add_events(loader.pipeline, events)
        tracemalloc.start()
        worker.pipeline.process_alerts(read_files(paths[:2000]))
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
        RedisServer(Path(scratch, "redis"), auto_aof_rewrite_percentage=0) as server,
        Kafka(
            Path(scratch, "kafka"),
            broker={"log.segment.delete.delay.ms": 0},
            java_options=["-Xmx1g"],
        ) as broker,
    ):
        fifty_events(Path(scratch), broker, server)
        for case in (
            ("S190425z_bayestar.multiorder.fits", 10_000, 100),
            ("S190425z_bayestar.multiorder.fits", 100_000, 1000),
            ("S190910h_LALInference.fits.gz", 100_000, 10_000),
        ):
            look_back(Path(scratch), broker, server, *case)
