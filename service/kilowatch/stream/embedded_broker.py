"""librdkafka's own in-process broker, for the demo and quick tests.

It keeps 5 MiB for each partition and drops older messages without a word.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from confluent_kafka import Producer

from kilowatch.errors import KilowatchError


@contextmanager
def embedded_broker() -> Iterator[dict[str, str]]:
    """Yields the client properties that reach it, on loopback, from any process."""
    owner = Producer({"test.mock.num.brokers": 1, "log_level": 3})
    try:
        brokers = list(owner.list_topics(timeout=10).brokers.values())
        if not brokers:
            raise KilowatchError("the embedded broker did not start")
        yield {
            "bootstrap.servers": f"{brokers[0].host}:{brokers[0].port}",
            "group.protocol": "consumer",  # a classic group takes seconds to form here
            "fetch.wait.max.ms": "20",  # this broker always waits it out
        }
    finally:
        owner.close()
