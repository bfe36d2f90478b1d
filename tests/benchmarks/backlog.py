"""The CPU that a worker spends on a backlog in Kafka, from the end of one batch to another's."""

import threading
import time

import numpy as np

from kilowatch.settings import settings_from
from kilowatch.stream.connect import connect_store
from kilowatch.stream.metrics import Metrics
from kilowatch.stream.worker import run_worker
from tests.servers.process import free_port

WARM_UP = 4000


def redis_cpu_s(redis):
    info = redis.client.info("cpu")
    return info["used_cpu_sys"] + info["used_cpu_user"]


class _Stopwatch(Metrics):
    def __init__(self, redis, count):
        super().__init__()
        self.redis, self.count, self.readings, self.stop = redis, count, [], threading.Event()

    def finished(self, feed, timestamps_ms):
        super().finished(feed, timestamps_ms)
        done = self.finished_messages
        if done >= (self.count if self.readings else WARM_UP):
            self.readings.append(np.array([time.process_time(), redis_cpu_s(self.redis), done]))
        if done >= self.count:
            self.stop.set()


def backlog_us(kafka, redis, topic, prefix):
    """The worker's CPU per alert, all its threads included, and Redis's. `prefix` is its group."""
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
    worker_s, redis_s, alerts = watch.readings[-1] - watch.readings[0]
    return worker_s / alerts * 1e6, redis_s / alerts * 1e6
