"""Seeded corruptions of real packets. The long run: python -m tests.alerts.corruptions 100000"""

import faulthandler
import logging
import random
import resource
import sys
import tempfile
import time
from collections import Counter

import structlog

from kilowatch.alerts.container import read_header
from tests.benchmarks.stream import data_folder
from tests.scenes import Scene, alert, notice
from tests.servers import RedisServer

BATCH = 200
MAX_BATCH_S = 60
MAX_GROWTH_MB = 50
ODD_BYTES = (
    b"\xff" * 9 + b"\x01",
    b"\xfe\xff\xff\xff\x0f",
    b"\x01",
    b"\0\0\xc0\x7f",
    b"\0\0\x80\x7f",
)


def corrupted(payload, header_bytes, rng):
    data = bytearray(payload)
    for _ in range(rng.choice([1, 1, 2, 8])):
        # Most bytes are images, so most of the damage is aimed at the fields.
        aimed = header_bytes + int(rng.expovariate(1 / 700))
        at = min(aimed if rng.random() < 0.8 else rng.randrange(len(payload)), len(data) - 1)
        match rng.randrange(8):
            case 0:
                del data[max(at, 1) :]
            case 1:
                data[at:at] = rng.randbytes(rng.randint(1, 9))
            case 2 | 3:
                odd = rng.choice(ODD_BYTES)
                data[at : at + len(odd)] = odd
            case _:
                data[at] ^= 1 << rng.randrange(8)
    return bytes(data)


def feed_corruptions(scene, originals, count, seed):
    """Yields the outcomes so far after each batch, once its sound neighbour has had its verdict."""
    rng, outcomes = random.Random(seed), Counter()
    sized = [(payload, len(read_header(payload).prefix)) for payload in originals]
    scene.send(notice())
    for _ in range(count // BATCH):
        scene.sink.topics.clear()
        damaged = (corrupted(*rng.choice(sized), rng) for _ in range(BATCH))
        scene.send(*(each for each in damaged if each[:1] != b"{"), alert("neighbour", candid=1))
        assert scene["classified"][-1]["object_id"] == "neighbour"
        for verdict in scene["classified"]:
            assert 0 <= verdict["kn_priority"] <= 1
            assert None not in (verdict["ra"], verdict["dec"], verdict["magpsf"])
        outcomes.update(verdicts=len(scene["classified"]) - 1, dead=len(scene["dead-letter"]))
        yield outcomes


def main(count):
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR))
    originals = [
        path.read_bytes() for path in sorted((data_folder() / "ztf_alerts").rglob("*.avro"))
    ]
    peaks_mb, started = [], time.process_time()
    with (
        tempfile.TemporaryDirectory() as folder,
        RedisServer(folder) as redis,
        Scene(redis.url) as scene,
    ):
        for outcomes in feed_corruptions(scene, originals, count, seed=1):
            faulthandler.dump_traceback_later(MAX_BATCH_S, exit=True)
            peaks_mb.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
            summary = dict(outcomes)
    warm_mb = peaks_mb[len(peaks_mb) // 10]
    print(f"{count} corruptions in {time.process_time() - started:.0f} s of CPU: {summary}")
    print(f"peak memory after a tenth: {warm_mb:.0f} MB; at the end: {peaks_mb[-1]:.0f} MB")
    assert peaks_mb[-1] < warm_mb + MAX_GROWTH_MB


if __name__ == "__main__":
    main(int(sys.argv[1]))
