import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient
from structlog.testing import capture_logs

from kilowatch.errors import UnavailableError
from kilowatch.settings import OutputSettings
from kilowatch.stream import topics
from kilowatch.stream.topics import ensure_topics, output_topics, topic_configs
from tests.servers import free_port, unique_name, wait_until


def warnings_of_ensuring(admin, output):
    with capture_logs() as lines:
        ensure_topics(admin, output)
    return [line for line in lines if line["log_level"] == "warning"]


def test_topics_are_created_once_and_hold_the_largest_notice(kafka):
    output = OutputSettings(prefix=unique_name())
    admin, wanted = kafka.admin(), output_topics(output)
    assert not warnings_of_ensuring(admin, output)
    wait_until(lambda: wanted.keys() <= kafka.topics().keys())
    assert not warnings_of_ensuring(admin, output)
    configs = dict(topic_configs(admin, wanted))
    for name in ("notices", "gw"):
        assert int(configs[output.topic(name)]["retention.ms"]) == 90 * 86_400_000
    kafka.produce(output.topic("notices"), [bytes(8 * 2**20)], key="S190425z")
    assert kafka.count(output.topic("notices")) == 1


def test_an_existing_topic_that_could_lose_notices_is_named(kafka):
    output = OutputSettings(prefix=unique_name())
    kafka.create_topic(output.topic("notices"), config={"cleanup.policy": "compact"})
    (warning,) = warnings_of_ensuring(kafka.admin(), output)
    assert warning["topic"] == output.topic("notices")
    assert warning["set"].keys() == {"retention.ms", "max.message.bytes", "cleanup.policy"}


def test_a_refusal_costs_only_its_own_topic(kafka):
    output = OutputSettings(prefix=unique_name())
    # Kafka refuses a name that differs from another only by "." against "_".
    kafka.create_topic(f"{output.prefix}_gw")
    (warning,) = warnings_of_ensuring(kafka.admin(), output)
    assert warning["topic"] == output.topic("gw")
    wait_until(lambda: output.topic("notices") in kafka.topics())


def test_the_embedded_broker_is_not_asked():
    owner = Producer({"test.mock.num.brokers": 1})
    (broker,) = owner.list_topics(timeout=10).brokers.values()
    admin = AdminClient({"bootstrap.servers": f"{broker.host}:{broker.port}"})
    assert not warnings_of_ensuring(admin, OutputSettings())


def test_an_absent_cluster_is_to_be_tried_again(monkeypatch):
    monkeypatch.setattr(topics, "TIMEOUT_S", 0.2)
    admin = AdminClient({"bootstrap.servers": f"127.0.0.1:{free_port()}"})
    with pytest.raises(UnavailableError, match="output cluster"):
        ensure_topics(admin, OutputSettings())
