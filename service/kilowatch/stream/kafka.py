"""librdkafka configurations: our defaults, then the user's properties, then what must hold."""

import logging
import re
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import certifi
from confluent_kafka import KafkaException
from pydantic import SecretStr

from kilowatch.errors import KilowatchError

LOCAL_BROKER = "127.0.0.1:9092"
MAX_MESSAGE_BYTES = 8 * 1024 * 1024
REPEAT_LOG_S = 60
Properties = Mapping[str, SecretStr]
Client = TypeVar("Client")


class _Digest(logging.Filter):
    """While a broker is away, librdkafka repeats the same line some twenty times a second."""

    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()
        self._since = 0.0

    def filter(self, record: logging.LogRecord) -> bool:
        line = re.sub(r"\d+", "", record.getMessage())
        if "will be ignored by this" in line:
            return False  # one cluster's properties serve its producers and its consumers alike
        if record.created - self._since > REPEAT_LOG_S:
            self._said, self._since = set(), record.created
        is_new = line not in self._said
        self._said.add(line)
        return is_new or record.levelno < logging.WARNING


_client_log = logging.getLogger("librdkafka")
_client_log.addFilter(_Digest())


def new_client(
    kind: Callable[[dict[str, Any]], Client], config: dict[str, Any], setting: str = "a kafka table"
) -> Client:
    try:
        return kind(config)
    except KafkaException as error:
        raise KilowatchError(f"bad settings in {setting}: {error.args[0].str()}") from None


def client_config(properties: Properties, defaults: Mapping[str, Any] = {}) -> dict[str, Any]:
    """For an admin client, and the base of the other two."""
    given = {name: value.get_secret_value() for name, value in properties.items()}
    config = {
        "bootstrap.servers": LOCAL_BROKER,
        "client.id": "kilowatch",
        "socket.keepalive.enable": True,
        "reconnect.backoff.max.ms": 2000,
        "logger": _client_log,
        **defaults,
    }
    # The wheel's own OpenSSL does not know where each system keeps its certificates.
    if "ssl" in given.get("security.protocol", "").lower() and "ssl.ca.pem" not in given:
        config["ssl.ca.location"] = certifi.where()
    if "sasl.oauthbearer.token.endpoint.url" in given and "https.ca.pem" not in given:
        config["https.ca.location"] = certifi.where()
    return config | given


def consumer_config(properties: Properties, group_id: str) -> dict[str, Any]:
    """`group_id` is the default, for when the properties name none."""
    defaults = {
        "group.id": group_id,
        "topic.metadata.refresh.interval.ms": 5000,
        "metadata.max.age.ms": 900_000,
        "auto.commit.interval.ms": 1000,
        "fetch.queue.backoff.ms": 5,
        "fetch.wait.max.ms": 100,
        "queued.max.messages.kbytes": 16_384,
        "fetch.max.bytes": MAX_MESSAGE_BYTES,
    }
    if client_config(properties).get("group.protocol") != "consumer":
        defaults["partition.assignment.strategy"] = "cooperative-sticky"
        defaults["session.timeout.ms"] = 10_000  # how long a killed worker's partitions wait
    required = {
        # Only offsets that we store, after their outputs are delivered, are committed.
        "enable.auto.commit": True,
        "enable.auto.offset.store": False,
        "auto.offset.reset": "earliest",  # or the first alerts of each nightly topic are skipped
    }
    return client_config(properties, defaults) | required


def producer_config(properties: Properties) -> dict[str, Any]:
    defaults = {
        "enable.idempotence": True,
        "partitioner": "murmur2_random",  # as Java clients do
        "message.max.bytes": MAX_MESSAGE_BYTES,
        "message.timeout.ms": 10_000,
        "linger.ms": 20,  # a flush sends at once
    }
    # An offset is committed on the strength of these acknowledgements.
    return client_config(properties, defaults) | {"acks": "all"}
