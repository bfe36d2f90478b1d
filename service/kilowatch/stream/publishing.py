"""A pipeline that publishes to Kafka, for the worker and for commands that act on its behalf."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from confluent_kafka.admin import AdminClient

from kilowatch.settings import Settings
from kilowatch.stream.connect import Store, open_store
from kilowatch.stream.kafka import client_config, new_client
from kilowatch.stream.metrics import Metrics
from kilowatch.stream.pipeline import Pipeline
from kilowatch.stream.restore import refill_store
from kilowatch.stream.science import Science
from kilowatch.stream.sinks import KafkaSink
from kilowatch.stream.topics import ensure_topics


def output_admin(settings: Settings) -> AdminClient:
    return new_client(AdminClient, client_config(settings.output.kafka))


def kafka_pipeline(
    settings: Settings, science: Science, store: Store, metrics: Metrics, beat: Callable[[], None]
) -> Pipeline:
    refill = partial(refill_store, store, settings, beat)
    return Pipeline(settings, science, store, KafkaSink(settings.output), metrics, refill)


@contextmanager
def open_pipeline(settings: Settings) -> Iterator[Pipeline]:
    """For a command: where the worker would wait for a server, this fails."""
    with open_store(settings) as store:
        ensure_topics(output_admin(settings), settings.output)
        yield kafka_pipeline(settings, Science.load(settings), store, Metrics(), lambda: None)
