"""Playing the demo night into Kafka, and a whole service for it that needs no set-up."""

import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from confluent_kafka import KafkaException, Producer
from confluent_kafka.admin import AdminClient, NewTopic

from kilowatch.errors import KilowatchError, UnavailableError
from kilowatch.lab.night import Step
from kilowatch.settings import Settings, settings_from
from kilowatch.stream.connect import Store, connect_store
from kilowatch.stream.embedded_broker import embedded_broker
from kilowatch.stream.kafka import (
    MAX_MESSAGE_BYTES,
    Properties,
    client_config,
    new_client,
    producer_config,
)
from kilowatch.stream.logs import configure_logging
from kilowatch.stream.metrics import Metrics
from kilowatch.stream.worker import run_worker

TIMEOUT_S = 10


@dataclass(frozen=True)
class Service:
    settings: Settings
    store: Store
    metrics: Metrics
    worker: Future[None]  # done only if it has failed

    def play(self, step: Step) -> None:
        """Returns once the worker has published all that comes of the step."""
        before = self.metrics.finished_messages
        Player(self.settings).play(step)
        while self.metrics.finished_messages < before + (len(step.packets) or 1):
            if wait([self.worker], timeout=0.01).done:
                self.worker.result()


@contextmanager
def embedded_service() -> Iterator[Service]:
    """The real worker, on an embedded broker and a temporary store."""
    stop, metrics = threading.Event(), Metrics()
    with embedded_broker() as kafka, ThreadPoolExecutor() as threads:
        sections = {
            "alerts": {"kafka": kafka, "topics": ["simulated-alerts"]},
            "notices": {"kafka": kafka, "topics": ["simulated-notices"]},
            "output": {"kafka": kafka, "prefix": "kilowatch-demo"},
            "gw": {"admit_mock": True},
            "metrics": {"port": 0},
            "log": {"level": "error"},
        }
        settings = settings_from(sections)
        configure_logging(settings)
        owner = Producer(producer_config(settings.alerts.kafka))
        for topic in (*settings.alerts.topics, *settings.notices.topics):
            owner.list_topics(topic, TIMEOUT_S)  # which makes this broker create it
        with connect_store(settings, temporary=True) as store:
            worker = threads.submit(run_worker, settings, store, stop, metrics=metrics)
            try:
                yield Service(settings, store, metrics, worker)
            finally:
                stop.set()
                worker.result()


def _only_topic(topics: list[str], setting: str) -> str:
    """Simulated data must never land in ZTF's or the detectors' own topics."""
    if len(topics) != 1 or topics[0].startswith(("^", "ztf_", "igwn.")):
        raise KilowatchError(f"to feed simulated data, set {setting} to one topic of its own")
    return topics[0]


class Player:
    """Sends steps to the alert and notice topics of the settings."""

    def __init__(self, settings: Settings) -> None:
        self._alerts = settings.alerts.kafka, _only_topic(settings.alerts.topics, "alerts.topics")
        self._notices = (
            settings.notices.kafka,
            _only_topic(settings.notices.topics, "notices.topics"),
        )

    def create_topics(self) -> None:
        for properties, topic in (self._alerts, self._notices):
            admin = new_client(AdminClient, client_config(properties))
            wanted = NewTopic(topic, 3, config={"max.message.bytes": str(MAX_MESSAGE_BYTES)})
            with suppress(KafkaException):  # it exists, or sending will say what is wrong
                admin.create_topics([wanted], request_timeout=TIMEOUT_S)[topic].result()

    def play(self, step: Step) -> None:
        if step.notice:
            _send(*self._notices, [step.notice])
        else:
            _send(*self._alerts, step.packets)


def _send(properties: Properties, topic: str, values: list[bytes]) -> None:
    producer, errors = new_client(Producer, producer_config(properties)), []
    for value in values:
        producer.produce(topic, value, on_delivery=lambda error, _: errors.append(error))
    producer.flush()
    if failure := next(filter(None, errors), None):
        raise UnavailableError(f"cannot send to {topic}: {failure.str()}")
