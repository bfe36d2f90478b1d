"""The service: a thread for alerts, one for notices, and one that watches the servers."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime
from functools import partial

from confluent_kafka import KafkaException

from kilowatch.errors import UnavailableError
from kilowatch.gw.watch import state_at
from kilowatch.settings import Settings
from kilowatch.stream.connect import Store
from kilowatch.stream.health import Health, serve
from kilowatch.stream.loops import CHECK_EVERY_S, AlertLoop, NoticeLoop, Shared, utc_today
from kilowatch.stream.memory import settle_memory
from kilowatch.stream.metrics import Metrics
from kilowatch.stream.publishing import kafka_pipeline, output_admin
from kilowatch.stream.restore import catch_up
from kilowatch.stream.science import Science
from kilowatch.stream.topics import ensure_topics, output_topics

RETRY_S = 1


class _Watchman:
    """Keeps readiness and the gauges true, and the store restored, also while no alert comes."""

    def __init__(self, shared: Shared, science: Science) -> None:
        self._shared = shared
        self._beat = partial(shared.health.beat, "watchman")
        self._admin = output_admin(shared.settings)
        self._pipeline = kafka_pipeline(
            shared.settings, science, shared.store, shared.metrics, self._beat
        )
        self._known_topics: set[str] | None = None

    def run(self) -> None:
        shared = self._shared
        while not shared.stop.is_set():
            pause_s = CHECK_EVERY_S
            for name, look in (("output", self._look_at_output), ("store", self._look_at_store)):
                self._beat()
                try:
                    look()
                    shared.health.up(name)
                except UnavailableError as error:
                    shared.health.down(name, error)
                    pause_s = RETRY_S
            shared.stop.wait(pause_s)

    def _look_at_output(self) -> None:
        output = self._shared.settings.output
        self._admin.poll(0)  # passes librdkafka's logs on
        try:
            existing = self._admin.list_topics(timeout=CHECK_EVERY_S).topics.keys()
        except KafkaException as error:
            raise UnavailableError(f"the output cluster is away: {error.args[0].str()}") from None
        ours = existing & output_topics(output).keys()
        if ours != self._known_topics:
            ensure_topics(self._admin, output)
            self._known_topics = ours
        self._shared.topics_exist.set()

    def _look_at_store(self) -> None:
        store, metrics = self._shared.store, self._shared.metrics
        if store.embedded:
            store.embedded.revive()
        metrics.set_store_memory(nodes := store.database.info())
        store.check_format(claim=False)
        if not self._shared.topics_exist.is_set():
            return
        self._pipeline.prepare()
        latest_jd, settings = store.recent.latest_jd(), self._shared.settings.gw
        active = [
            event.event_id
            for event in store.events.events()
            if state_at(event, latest_jd, settings) == "active"
        ]
        metrics.set_active(len(active), sum(store.events.count_candidates(active)))
        runs = " ".join(sorted(str(node.get("run_id")) for node in nodes))
        catch_up(self._pipeline, runs, self._beat)


def run_worker(
    settings: Settings,
    store: Store,
    stop: threading.Event,
    *,
    since: datetime | None = None,
    metrics: Metrics | None = None,
    today: Callable[[], date] = utc_today,
) -> None:
    """Until `stop` is set and the batch in hand is done. A failure in any thread stops them all."""
    metrics, science = metrics or Metrics(), Science.load(settings)
    metrics.set_build(*science.classifier.model_names)
    loops: list[type[AlertLoop | NoticeLoop]] = [AlertLoop]
    if settings.notices.kafka:
        loops.append(NoticeLoop)
    health = Health([*(loop.name for loop in loops), "store", "output"])
    shared = Shared(settings, store, metrics, health, stop, threading.Event(), since, today)

    with serve(settings.metrics, metrics.registry, health), ThreadPoolExecutor() as threads:
        tasks = [_Watchman(shared, science).run]
        for loop in loops:
            beat = partial(health.beat, loop.name)
            tasks.append(loop(shared, kafka_pipeline(settings, science, store, metrics, beat)).run)
        settle_memory()
        running = [threads.submit(task) for task in tasks]
        for future in running:
            future.add_done_callback(lambda _: stop.set())
    for future in running:
        future.result()
