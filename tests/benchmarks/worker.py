"""`run` on real Kafka and Redis: CPU beside `replay`, latency, start-up and memory.

python -m tests.benchmarks.worker [--alerts N]
"""

import argparse
import logging
import re
import shutil
import tempfile
import time
from itertools import islice
from pathlib import Path

import numpy as np
import structlog
from confluent_kafka import Consumer, Producer, TopicPartition

from kilowatch.stream.packets import Packet
from tests.benchmarks.backlog import backlog_costs
from tests.benchmarks.events import quiet_scene
from tests.benchmarks.replay import command_cost
from tests.benchmarks.stream import night, notices, write_files
from tests.integration.deployment import Deployment
from tests.scenes import alert, row
from tests.servers import Kafka, RedisServer, wait_until

CHUNK = 20_000
BURST_PER_S = 1300


def metric(worker, name):
    return float(re.search(rf"^{name} (\S+)$", worker.get("/metrics"), re.M)[1])


def peak_mb(worker):
    status = Path(f"/proc/{worker.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s+(\d+)", status)[1]) * 1024 / 1e6


def replay_us(folder, history):
    """CPU per alert, Redis's included, beyond that of the paths before them."""
    folder.mkdir()
    before = [write_files(folder / "events", notices(10), ".json")]
    before.append(write_files(folder / "before", islice(night(-29), 2 * CHUNK if history else 1)))
    tonight = write_files(folder / "tonight", islice(night(), 2 * CHUNK))

    def cost_s(*paths):
        return min(command_cost("replay", *paths, "--out", folder / "out") for _ in range(3))

    seconds = cost_s(*before, tonight) - cost_s(*before)
    shutil.rmtree(folder)
    return seconds / (2 * CHUNK) * 1e6


def worker_us(deployment, worker, redis, packets):
    """The worker's and Redis's CPU per alert, over a backlog that built up while it was stopped."""
    worker.stop()
    topic = deployment.kafka.create_topic(partitions=6)
    deployment.kafka.produce(topic, islice(packets, 2 * CHUNK))
    (cost,) = backlog_costs(deployment.kafka, redis, topic, [deployment.prefix])
    admin = deployment.kafka.admin()
    admin.delete_topics([topic])[topic].result()
    worker.start()
    wait_until(worker.ready)
    return cost.worker_us, cost.redis_us


def latencies_ms(deployment, packets, count, per_s):
    """From the producer's send to a subscriber's receipt."""
    kafka, topic = deployment.kafka, f"{deployment.prefix}.classified"
    consumer = Consumer(kafka.properties | {"group.id": "unused", "fetch.wait.max.ms": 100})
    partitions = [TopicPartition(topic, number) for number in kafka.topics()[topic]]
    for partition in partitions:
        partition.offset = consumer.get_watermark_offsets(partition)[1]
    consumer.assign(partitions)
    producer = Producer(kafka.properties | {"linger.ms": 0})
    producer.list_topics(deployment.alerts)
    consumer.poll(1)
    payloads, sent_at, waited = list(islice(packets, count)), {}, []
    start = time.perf_counter()
    while len(waited) < count:
        while len(sent_at) < min(count, (time.perf_counter() - start) * per_s):
            payload = payloads[len(sent_at)]
            sent_at[re.search(rb"ZTF\d{9}", payload[18_000:])[0]] = time.perf_counter()
            producer.produce(deployment.alerts, payload)
        producer.poll(0)
        for message in consumer.consume(1000, 0.002):
            waited.append(time.perf_counter() - sent_at[message.key()])
    consumer.close()
    return np.percentile(waited, [50, 99]) * 1000


def start_up_s(deployment, worker, packets):
    worker.stop()
    topic = f"{deployment.prefix}.classified"
    before = deployment.kafka.count(topic)
    deployment.kafka.produce(deployment.alerts, [next(packets)])
    start = time.time()
    worker.start()
    wait_until(lambda: deployment.kafka.count(topic) > before)
    return max(each.timestamp()[1] for each in deployment.kafka.read(topic)) / 1000 - start


def memory_over(deployment, worker, packets, count):
    kafka, done = deployment.kafka, metric(worker, "kilowatch_alerts_read_total")
    admin = kafka.admin()
    for chunk in range(1, count // CHUNK + 1):
        kafka.produce(deployment.alerts, islice(packets, CHUNK))
        wanted = done + chunk * CHUNK
        wait_until(lambda n=wanted: metric(worker, "kilowatch_alerts_read_total") >= n, 300)
        # The packets would fill 67 GB.
        ends = [TopicPartition(deployment.alerts, n, -1) for n in kafka.topics()[deployment.alerts]]
        for deleted in admin.delete_records(ends).values():
            deleted.result()
        if chunk % max(1, count // CHUNK // 10) == 0:
            now_mb = metric(worker, "process_resident_memory_bytes") / 1e6
            print(
                f"after {chunk * CHUNK:,} alerts: {now_mb:.0f} MB, peak {peak_mb(worker):.0f} MB",
                flush=True,
            )


def bytes_per_object(redis, count=100_000):
    """With 30 points, of which one is an alert that passed vetting and so is indexed."""
    redis.client.flushall()
    history = [row(-days, 19 if days % 2 else None) for days in range(29)]
    template = alert("ZTF_________", history=history)
    before = redis.client.info("memory")["used_memory"]
    with quiet_scene(redis.url) as scene:
        names = (b"ZTF%09d" % number for number in range(count))
        scene.send(*(template.replace(b"ZTF_________", name) for name in names))
    return (redis.client.info("memory")["used_memory"] - before) / count


def main(folder, kafka, redis, count):
    print(f"Redis: {bytes_per_object(redis):.0f} bytes per object of 30 points")
    for label, history in (("fresh store", False), ("month-old store", True)):
        redis.client.flushall()
        plain = {"kafka": kafka.properties}
        with Deployment(
            folder, kafka, redis.url, alerts=plain, notices=plain, output=plain
        ) as deployment:
            worker, packets = deployment.worker(), night()
            deployment.send(list(notices(10)))
            deployment.drain()
            if history:
                with quiet_scene(redis.url, output={"prefix": deployment.prefix}) as scene:
                    scene.pipeline.process_alerts(
                        Packet(p, "") for p in islice(night(-29), 4 * CHUNK)
                    )
            print(label)
            print(f"  start to first verdict: {start_up_s(deployment, worker, packets):.2f} s")
            own_us, redis_us = worker_us(deployment, worker, redis, packets)
            replayed_us = replay_us(folder / label, history)
            print(f"  per alert: worker {own_us:.0f} us, its Redis {redis_us:.0f} us")
            print(f"  replay {replayed_us:.0f} us: run has {replayed_us / own_us:.0%} of its rate")
            for name, alerts, per_s in (
                ("lone alerts", 100, 4),
                ("a burst", 20 * BURST_PER_S, BURST_PER_S),
            ):
                median, worst = latencies_ms(deployment, packets, alerts, per_s)
                print(
                    f"  latency of {name}: median {median:.0f} ms, 99th percentile {worst:.0f} ms"
                )
            print(f"  peak memory {peak_mb(worker):.0f} MB", flush=True)
            if history:
                memory_over(deployment, worker, packets, count)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--alerts", type=int, default=1_000_000, help="for the memory run")
    alerts = parser.parse_args().alerts
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR))
    small_segments = {
        "log.segment.bytes": 2**27,
        "log.retention.check.interval.ms": 1000,
        "log.segment.delete.delay.ms": 0,
        "log.initial.task.delay.ms": 0,
    }
    with (
        tempfile.TemporaryDirectory() as scratch,
        Kafka(Path(scratch, "kafka"), broker=small_segments, java_options=["-Xmx1g"]) as broker,
        RedisServer(Path(scratch, "redis"), maxmemory="6gb") as server,
    ):
        main(Path(scratch), broker, server, alerts)
