"""What workers spend on a backlog in Kafka.

They take turns, batch by batch, so that they share the changes in the machine's speed.
"""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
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


def clocks_s(redis_info):
    """In the order of Cost."""
    redis_s = redis_info["used_cpu_sys"] + redis_info["used_cpu_user"]
    return np.array([time.perf_counter(), time.process_time(), redis_s])


class _Stopwatch(Metrics):
    """Holds its worker after each batch, until it is given another turn."""

    def __init__(self):
        super().__init__()
        self.go, self.held = threading.Semaphore(0), threading.Semaphore(0)
        self.stop = threading.Event()
        self.seconds, self.timed = np.zeros(3), 0
        self._worker = None

    def follow(self, worker):
        self._worker = worker
        worker.add_done_callback(lambda _: self.held.release())
        self._wait()

    def _wait(self):
        assert self.held.acquire(timeout=120), "the worker is stuck"
        if self._worker.done():
            raise RuntimeError("the worker ended early") from self._worker.exception()

    def end(self):
        self.stop.set()
        self.go.release()

    def finished(self, feed, timestamps_ms):
        super().finished(feed, timestamps_ms)
        if self.finished_messages >= WARM_UP and not self.stop.is_set():
            self.held.release()
            self.go.acquire()

    def take_turn(self, redis):
        done, start_s = self.finished_messages, clocks_s(redis.client.info("cpu"))
        self.go.release()
        self._wait()
        self.seconds += clocks_s(redis.client.info("cpu")) - start_s
        self.timed += self.finished_messages - done


def _work(kafka, redis, topic, prefix, watch):
    settings = settings_from(
        {
            "alerts": {"kafka": kafka.properties, "topics": [topic]},
            "output": {"kafka": kafka.properties, "prefix": prefix},
            "store": {"url": redis.url},
            "metrics": {"port": free_port()},
        }
    )
    with connect_store(settings) as store:
        run_worker(settings, store, watch.stop, metrics=watch)


def backlog_costs(kafka, redis, topic, prefixes):
    """Of a worker for each prefix, which names its topics, its keys and its consumer group."""
    count, watches = kafka.count(topic), [_Stopwatch() for _ in prefixes]
    with ThreadPoolExecutor(len(prefixes)) as threads, ExitStack() as endings:
        for prefix, watch in zip(prefixes, watches, strict=True):
            endings.callback(watch.end)
            watch.follow(threads.submit(_work, kafka, redis, topic, prefix, watch))
        waiting = watches
        while waiting := [each for each in waiting if each.finished_messages < count]:
            for watch in waiting:
                watch.take_turn(redis)
            waiting.append(waiting.pop(0))
    return [Cost(*watch.seconds / watch.timed * 1e6) for watch in watches]
