import threading

import pytest

import kilowatch
from kilowatch.stream import subscriber
from tests.made_records import candidate, event, publish, retracted, verdict, withdrawn
from tests.servers import free_port, unique_name


def settings_for(properties, **output):
    return kilowatch.Settings(output={"kafka": properties, "prefix": unique_name(), **output})


def take(subscription, count):
    records = []
    while len(records) < count:
        more = subscription.poll(20)
        assert more
        records += more
    return records


@pytest.mark.parametrize("wire_format", ["json", "avro"])
def test_typed_records_without_duplicates(kafka, wire_format):
    settings = settings_for(kafka.secure_properties, format=wire_format)
    news = {
        "priority": [verdict(), verdict(night=3)],
        "gw": [candidate(), withdrawn(), retracted(step=3)],
        "events": [event("1"), event("2")],
    }
    for topic, records in news.items():
        kafka.create_topic(settings.output.topic(topic), partitions=2)
        publish(settings.output, topic, [records[0], b"garbage", b"", *records, *records])
        with kilowatch.subscribe(topic, settings, from_beginning=True) as subscription:
            assert take(subscription, len(records)) == records
            assert subscription.poll(0.1) == []
            assert subscription.unreadable == 2


def test_from_now_on_misses_nothing_published_after_the_call(kafka):
    settings = settings_for(kafka.properties | {"group.id": "shared"})
    topic = kafka.create_topic(settings.output.topic("priority"), partitions=3)
    publish(settings.output, "priority", [verdict("old")])
    with kilowatch.subscribe(topic, settings) as one, kilowatch.subscribe(topic, settings) as other:
        publish(settings.output, "priority", [verdict("new")])
        assert take(one, 1) == take(other, 1) == [verdict("new")]


def test_topic_that_appears_later_is_read_from_its_first_record(kafka):
    settings = settings_for(kafka.properties)
    with kilowatch.subscribe("gw", settings) as subscription:
        assert subscription.poll(0.1) == []
        kafka.create_topic(settings.output.topic("gw"))
        publish(settings.output, "gw", [candidate()])
        assert take(subscription, 1) == [candidate()]


def test_iteration_ends_when_stopped_or_idle_and_survives_a_break(kafka):
    settings = settings_for(kafka.properties)
    kafka.create_topic(settings.output.topic("priority"))
    records = [verdict(name) for name in "abc"]
    publish(settings.output, "priority", records)
    with kilowatch.subscribe("priority", settings, from_beginning=True) as subscription:
        assert next(iter(subscription)) == records[0]
        threading.Timer(0.5, subscription.stop).start()
        assert list(subscription) == records[1:]
    with kilowatch.subscribe("priority", settings, idle_timeout_s=0.2) as subscription:
        assert list(subscription) == []


def test_errors_name_their_cause(monkeypatch):
    monkeypatch.setattr(subscriber, "CONNECT_TIMEOUT_S", 0.2)
    nobody = {"bootstrap.servers": f"127.0.0.1:{free_port()}"}
    with pytest.raises(kilowatch.UnavailableError, match=r"output\.kafka"):
        kilowatch.subscribe("gw", settings_for(nobody))
    with pytest.raises(kilowatch.KilowatchError, match="choose from classified"):
        kilowatch.subscribe("notices", settings_for(nobody))
    with pytest.raises(kilowatch.KilowatchError, match=r"no\.such"):
        kilowatch.subscribe("gw", settings_for(nobody | {"no.such": "property"}))
