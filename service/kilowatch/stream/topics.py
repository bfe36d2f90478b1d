"""The output topics: what each must keep, and creating them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import structlog
from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import (
    AdminClient,
    ClusterMetadata,
    ConfigResource,
    NewTopic,
    ResourceType,
)

from kilowatch.errors import UnavailableError
from kilowatch.settings import OutputSettings
from kilowatch.stream.kafka import MAX_MESSAGE_BYTES

MS_PER_DAY = 86_400_000
MIB = 2**20
BATCH_OVERHEAD_BYTES = 65_536  # a broker's limit counts the batch around a message too
REPLICAS = 3
TIMEOUT_S = 10

log = structlog.get_logger(__name__)


@dataclass(frozen=True)
class Topic:
    keep_days: int
    partitions: int = 1
    message_bytes: int = MIB  # a producer sends small records in batches of up to 1,000,000 bytes
    restores_store: bool = False  # read back in full, so neither compacted nor cut by size

    def config(self) -> dict[str, str]:
        return {
            "retention.ms": str(self.keep_days * MS_PER_DAY),
            "max.message.bytes": str(self.message_bytes),
            "cleanup.policy": "delete",
        } | ({"retention.bytes": "-1"} if self.restores_store else {})

    def shortfalls(self, actual: dict[str, str]) -> dict[str, str]:
        """The entries of `config` that an existing topic does not meet. More is no fault."""
        wanted = self.config()
        kept_ms = int(actual["retention.ms"])
        met = {
            "max.message.bytes": int(actual["max.message.bytes"]) >= self.message_bytes,
            "cleanup.policy": actual["cleanup.policy"] == "delete",
        }
        if self.restores_store:
            met["retention.ms"] = kept_ms < 0 or kept_ms >= int(wanted["retention.ms"])
            met["retention.bytes"] = int(actual["retention.bytes"]) < 0
        return {name: wanted[name] for name, is_met in met.items() if not is_met}


TOPICS = {
    "classified": Topic(keep_days=7, partitions=6),
    "priority": Topic(keep_days=30, partitions=3),
    "gw": Topic(keep_days=90, restores_store=True),
    "events": Topic(keep_days=90),
    "dead-letter": Topic(keep_days=30),
    "notices": Topic(
        keep_days=90, message_bytes=MAX_MESSAGE_BYTES + BATCH_OVERHEAD_BYTES, restores_store=True
    ),
}


def output_topics(output: OutputSettings) -> dict[str, Topic]:
    return {output.topic(name): topic for name, topic in TOPICS.items()}


def topic_configs(
    admin: AdminClient, names: Iterable[str]
) -> Iterator[tuple[str, dict[str, str] | None]]:
    """Each existing topic's configuration, or None where the cluster does not show it."""
    if resources := [ConfigResource(ResourceType.TOPIC, name) for name in names]:
        for resource, answer in admin.describe_configs(
            resources, request_timeout=TIMEOUT_S
        ).items():
            try:
                yield resource.name, {key: entry.value for key, entry in answer.result().items()}
            except KafkaException:
                yield resource.name, None


def ensure_topics(admin: AdminClient, output: OutputSettings) -> None:
    """Create the missing topics where we may, and warn of existing ones that could lose records.

    Raises UnavailableError while the cluster is away. Try again before producing, or the broker
    may create the topics itself, with its default limits.
    """
    try:
        cluster = admin.list_topics(timeout=TIMEOUT_S)
    except KafkaException as error:
        cause = error.args[0].str()
        raise UnavailableError(f"the output cluster (output.kafka) is away: {cause}") from None
    if cluster.controller_id not in cluster.brokers:
        return  # librdkafka's embedded broker has no controller, and makes topics on first use
    topics = output_topics(output)
    for name, config in topic_configs(admin, topics.keys() & cluster.topics.keys()):
        if config and (shortfalls := topics[name].shortfalls(config)):
            log.warning("topic may lose records; run `kilowatch check`", topic=name, set=shortfalls)
    for name, refusal in create_missing(admin, cluster, output):
        if refusal is None:
            log.info("created topic", topic=name)
        elif refusal.code() != KafkaError.TOPIC_ALREADY_EXISTS:
            log.warning(
                "may not create topic; run `kilowatch check`", topic=name, reason=refusal.str()
            )


def create_missing(
    admin: AdminClient, cluster: ClusterMetadata, output: OutputSettings, *, dry_run: bool = False
) -> Iterator[tuple[str, KafkaError | None]]:
    """Each missing topic, with the cluster's refusal if there was one."""
    # Kafka's own default is one replica, however large the cluster. -1 asks for that default.
    replicas = REPLICAS if len(cluster.brokers) >= REPLICAS else -1
    missing = [
        NewTopic(name, topic.partitions, replicas, config=topic.config())
        for name, topic in output_topics(output).items()
        if name not in cluster.topics
    ]
    if not missing:
        return
    answers = admin.create_topics(missing, request_timeout=TIMEOUT_S, validate_only=dry_run)
    for name, answer in answers.items():
        failure = answer.exception()
        error = failure.args[0] if failure else None
        # The client's own codes, such as a time-out, are negative; the broker's are positive.
        if error and (error.code() < 0 or error.code() == KafkaError.REQUEST_TIMED_OUT):
            raise UnavailableError(f"cannot create {name}: {error.str()}")
        yield name, error
