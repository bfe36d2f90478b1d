"""What a worker spends on a backlog in Kafka, from the end of one batch to another's."""

import threading
import time
from typing import NamedTuple

import numpy as np

from kilowatch.settings import settings_from
from kilowatch.stream.connect import connect_store
from kilowatch.stream.metrics import Metrics
from kilowatch.stream.worker import run_worker
from tests.servers.process import free_port

WARM_UP = 4000


class Cost(NamedTuple):
    """Per alert."""

    elapsed_us: float
    worker_us: float  # CPU, of all its threads
    redis_us: float


def redis_cpu_s(info):
    return info["used_cpu_sys"] + info["used_cpu_user"]


class _Stopwatch(Metrics):
    def __init__(self, redis, count):
        super().__init__()
        self.redis, self.count, self.readings, self.stop = redis, count, [], threading.Event()

    def finished(self, feed, timestamps_ms):
        super().finished(feed, timestamps_ms)
        done = self.finished_messages
        if done >= (self.count if self.readings else WARM_UP):
            clocks_s = (
                time.perf_counter(),
                time.process_time(),
                redis_cpu_s(self.redis.client.info("cpu")),
            )
            self.readings.append(np.array([*clocks_s, done]))
        if done >= self.count:
            self.stop.set()


def backlog_cost(kafka, redis, topic, prefix):
    """`prefix` names its topics, its keys and its consumer group."""
    settings = settings_from(
        {
            "alerts": {"kafka": kafka.properties, "topics": [topic]},
            "output": {"kafka": kafka.properties, "prefix": prefix},
            "store": {"url": redis.url},
            "metrics": {"port": free_port()},
        }
    )
    watch = _Stopwatch(redis, kafka.count(topic))
    with connect_store(settings) as store:
        run_worker(settings, store, watch.stop, metrics=watch)
    *seconds, alerts = watch.readings[-1] - watch.readings[0]
    return Cost(*(each / alerts * 1e6 for each in seconds))
