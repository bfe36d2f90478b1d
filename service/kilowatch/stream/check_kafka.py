"""`kilowatch check` on the three Kafka clusters. It joins no group and writes nothing."""

import logging
import re
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from datetime import UTC, datetime
from typing import Any

from confluent_kafka import (
    Consumer,
    KafkaError,
    KafkaException,
    Producer,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AclOperation, AdminClient

from kilowatch.errors import KilowatchError
from kilowatch.settings import Settings
from kilowatch.stream.finding import Finding
from kilowatch.stream.kafka import (
    MAX_MESSAGE_BYTES,
    Client,
    Properties,
    client_config,
    consumer_config,
    new_client,
    producer_config,
)
from kilowatch.stream.lookup import READER_GROUP
from kilowatch.stream.nights import DAY, MAX_NIGHTS_BEHIND, nightly_topics
from kilowatch.stream.topics import MIB, create_missing, output_topics, topic_configs

TIMEOUT_S = 5
GROUP_TRIES = 10  # a new cluster takes a moment to set up its first group
LARGEST_NOTICE_BYTES = 4 * MIB  # GCN's own limit
CURES = {
    KafkaError._AUTHENTICATION: "check the credentials and sasl.mechanisms in {section}.kafka",
    KafkaError._SSL: "check ssl.ca.location and security.protocol in {section}.kafka",
    KafkaError._RESOLVE: "check the host name in {section}.kafka's bootstrap.servers",
}
OTHER_CURE = (
    "check that the broker runs, and bootstrap.servers and security.protocol in {section}.kafka"
)

# The findings say what librdkafka would log.
_SILENT = logging.getLogger(__name__)
_SILENT.disabled = True


class _Cluster:
    def __init__(self, section: str, properties: Properties) -> None:
        self._section = section
        self._errors: list[KafkaError] = []
        self._config = client_config(properties) | {"error_cb": self._errors.append}
        self.admin = _client(AdminClient, self._config, section)

    def connect(self) -> Finding:
        try:
            self.metadata = self.admin.list_topics(timeout=TIMEOUT_S)
        except KafkaException as failure:
            self.admin.poll(0)
            causes = [each for each in self._errors if each.code() != KafkaError._ALL_BROKERS_DOWN]
            cause = max([*causes, failure.args[0]], key=lambda each: each.code() in CURES)
            cure = CURES.get(cause.code(), OTHER_CURE).format(section=self._section)
            return Finding("problem", f"cannot connect: {cause.str()}", cure)
        return Finding("ok", f"connected to {self._config['bootstrap.servers']}")

    def matching(self, name: str) -> list[str]:
        if not name.startswith("^"):
            return [name] if name in self.metadata.topics else []
        if re.search(r"\\[dwsDWS]|\(\?", name):
            raise KilowatchError(
                f"{self._section}.topics: librdkafka reads {name} as a POSIX pattern, so write "
                r"[0-9] for \d and ( for (?:"
            )
        try:
            return sorted(filter(re.compile(name).match, self.metadata.topics))
        except re.error as error:
            raise KilowatchError(f"{self._section}.topics: bad pattern {name}: {error}") from None

    def check_access(self, names: Sequence[str], *needed: AclOperation) -> Iterator[Finding]:
        if not names:
            return
        answers = self.admin.describe_topics(
            TopicCollection(list(names)),
            include_authorized_operations=True,
            request_timeout=TIMEOUT_S,
        )
        for name, answer in answers.items():
            if failure := answer.exception():
                yield Finding("warning", f"cannot examine {name}: {failure.args[0].str()}")
                continue
            # Brokers before Kafka 2.3 do not tell.
            allowed = answer.result().authorized_operations or needed
            if denied := " and ".join(each.name for each in needed if each not in allowed):
                cure = f"ask the cluster's owner for {denied} on that topic"
                yield Finding("problem", f"this user may not {denied.lower()} {name}", cure)

    def check_group(self, group: str) -> Iterator[Finding]:
        # Not the admin client's request: that crashes librdkafka on a cluster with no group yet.
        with closing(_client(Consumer, self._config | {"group.id": group}, self._section)) as asker:
            for _ in range(GROUP_TRIES):
                try:
                    asker.committed([TopicPartition("kilowatch-check", 0)], timeout=1)
                    return
                except KafkaException as failure:
                    message = asker.poll(0)  # a refusal comes this way, beside a time-out
                    error = (None if message is None else message.error()) or failure.args[0]
                if error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED:
                    cure = f"set group.id in {self._section}.kafka to one that this user may read"
                    break
                cure = "on a small cluster, check the broker's offsets.topic.replication.factor"
                time.sleep(1)
        yield Finding("problem", f"cannot use the consumer group {group}: {error.str()}", cure)


def _client(kind: Callable[[Any], Client], config: dict[str, Any], section: str) -> Client:
    return new_client(kind, config | {"logger": _SILENT}, f"{section}.kafka")


def _check_subscription(cluster: _Cluster, names: Sequence[str], section: str) -> Iterator[Finding]:
    for name in names:
        if found := cluster.matching(name):
            many = f" matches {len(found)}, such as {found[-1]}" if name[0] == "^" else " exists"
            yield Finding("ok", name + many)
            yield from cluster.check_access(found[-MAX_NIGHTS_BEHIND:], AclOperation.READ)
        else:
            yield Finding(
                "warning" if name.startswith("^") else "problem",
                f"no topic {name} is offered to this user",
                f"check the topics in the {section} settings; {_offered(cluster)}",
            )


def _offered(cluster: _Cluster) -> str:
    names = sorted(name for name in cluster.metadata.topics if not name.startswith("__"))
    return f"the cluster offers {len(names)}" + (f", such as {', '.join(names[-5:])}" * bool(names))


def _check_consumer(
    section: str, properties: Properties, default_group: str
) -> Generator[Finding, None, _Cluster | None]:
    """Returns the cluster, if it answers."""
    config = consumer_config(properties, default_group)
    _client(Consumer, config | {"bootstrap.servers": ""}, section).close()
    cluster = _Cluster(section, properties)
    yield (connection := cluster.connect())
    if connection.level != "ok":
        return None
    yield from cluster.check_group(config["group.id"])
    return cluster


def check_alerts(settings: Settings) -> Iterator[Finding]:
    alerts = settings.alerts
    cluster = yield from _check_consumer("alerts", alerts.kafka, settings.output.prefix)
    if not cluster:
        return
    yield from _check_subscription(cluster, alerts.topics, "alerts")
    if alerts.topics:
        return
    today = datetime.now(UTC).date()
    nights = nightly_topics(today - MAX_NIGHTS_BEHIND * DAY, today, alerts.programids)
    if found := [name for name in nights if name in cluster.metadata.topics]:
        yield Finding("ok", f"the latest nightly topic is {found[-1]}")
        yield from cluster.check_access(found, AclOperation.READ)
    else:
        yield Finding(
            "warning",
            f"no nightly topic, such as {nights[-1]}, in the last {MAX_NIGHTS_BEHIND} days",
            f"if this source names them otherwise, set alerts.topics; {_offered(cluster)}",
        )


def check_notices(settings: Settings) -> Iterator[Finding]:
    notices = settings.notices
    if not notices.kafka:
        yield Finding(
            "warning",
            "no notice feed, so the only events are those of `kilowatch gw add`",
            "set notices.kafka, as in deploy/settings/gcn.toml or scimma.toml",
        )
        return
    cluster = yield from _check_consumer("notices", notices.kafka, settings.output.notice_group)
    if not cluster:
        return
    heartbeat = [notices.heartbeat_topic] if notices.heartbeat_topic else []
    yield from _check_subscription(cluster, notices.topics + heartbeat, "notices")
    existing = {found for name in notices.topics for found in cluster.matching(name)}
    for name, actual in topic_configs(cluster.admin, existing):
        if actual and (limit := int(actual["max.message.bytes"])) < LARGEST_NOTICE_BYTES:
            yield Finding(
                "warning",
                f"{name} takes {limit:,} bytes a message, and a notice with two maps has 2 MB",
                _alter(name, {"max.message.bytes": str(MAX_MESSAGE_BYTES)}),
            )


def check_output(settings: Settings) -> Iterator[Finding]:
    output = settings.output
    config = producer_config(output.kafka)
    _client(Producer, config | {"bootstrap.servers": ""}, "output")
    if int(config["message.max.bytes"]) < MAX_MESSAGE_BYTES:
        cure = "remove message.max.bytes from output.kafka"
        yield Finding("problem", "the producer would refuse a large notice", cure)
    # Restoring a store joins no group, but librdkafka asks for the group's coordinator anyway.
    cluster = yield from _check_consumer("output", output.kafka, READER_GROUP)
    if not cluster:
        return

    topics = output_topics(output)
    existing = [name for name in topics if name in cluster.metadata.topics]
    for name in existing:
        read = [AclOperation.READ] if topics[name].restores_store else []
        yield from cluster.check_access([name], AclOperation.WRITE, *read)
    for name, actual in topic_configs(cluster.admin, existing):
        if actual is None:
            cure = f"ask for DESCRIBE_CONFIGS on it, or for {_listed(topics[name].config())}"
            yield Finding("warning", f"cannot see the retention and size limit of {name}", cure)
        elif shortfalls := topics[name].shortfalls(actual):
            has = _listed({key: actual[key] for key in shortfalls})
            yield Finding("problem", f"{name} could lose records: {has}", _alter(name, shortfalls))
        else:
            yield Finding("ok", f"{name} has the right limits")
    for name, refusal in create_missing(cluster.admin, cluster.metadata, output, dry_run=True):
        if refusal is None:
            yield Finding("ok", f"{name} will be created by `kilowatch run`")
            continue
        options = "".join(
            f" --config {key}={value}" for key, value in topics[name].config().items()
        )
        yield Finding(
            "problem",
            f"{name} is missing and cannot be created: {refusal.str()}",
            f"kafka-topics.sh --bootstrap-server BROKER --create --topic {name} "
            f"--partitions {topics[name].partitions}{options}",
        )


def _listed(config: dict[str, str]) -> str:
    return ",".join(f"{key}={value}" for key, value in config.items())


def _alter(name: str, config: dict[str, str]) -> str:
    return (
        f"kafka-configs.sh --bootstrap-server BROKER --alter --topic {name} "
        f"--add-config {_listed(config)}"
    )
