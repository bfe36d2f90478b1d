import io
import json
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from datetime import date
from pathlib import Path

import fastavro
import pytest
from confluent_kafka import TopicPartition

from kilowatch.lab.notices import notice_record
from kilowatch.settings import settings_from
from kilowatch.stream.connect import connect_store
from kilowatch.stream.worker import run_worker
from tests.avro_notices import as_avro
from tests.integration.deployment import Deployment
from tests.scenes import MERGER, alert, notice
from tests.servers import wait_until, worker_count

SCHEMAS = {
    "classified": "verdict",
    "priority": "verdict",
    "gw": "candidate",
    "events": "event",
    "dead-letter": "dead_letter",
}


def schema_of(topic):
    path = Path(__file__).parents[2] / "schemas" / f"{SCHEMAS[topic]}.avsc"
    return fastavro.parse_schema(json.loads(path.read_text()))


@pytest.mark.parametrize("wire_format", ["json", "avro"])
def test_real_packets_give_one_valid_verdict_each(
    tmp_path, kafka, store, real_packets, wire_format
):
    candidates = [next(fastavro.reader(io.BytesIO(each)))["candidate"] for each in real_packets]
    public = [str(each["candid"]) for each in candidates if each["programid"] == 1]
    with Deployment(
        tmp_path, kafka, store.url, store=store.settings, output={"format": wire_format}
    ) as deployment:
        crew = deployment.crew()
        deployment.send([*real_packets, notice(), alert(candid=1)])
        kafka.produce(deployment.alerts, [None, real_packets[0][:-1]])
        retraction = as_avro(notice_record("S230601b", "RETRACTION", MERGER))
        kafka.produce(deployment.notices, [retraction])
        deployment.drain()
        assert crew.total("alerts_read_total") == len(real_packets) + 3

        records = {}
        for topic in SCHEMAS:
            schema, messages = schema_of(topic), kafka.read(f"{deployment.prefix}.{topic}")
            records[topic] = [
                json.loads(message.value())
                if wire_format == "json"
                else next(fastavro.reader(io.BytesIO(message.value()), schema))
                for message in messages
            ]
            assert records[topic]
            assert fastavro.validation.validate_many(records[topic], schema, strict=True)
            if topic in ("classified", "priority"):
                assert [m.key().decode() for m in messages] == [
                    r["object_id"] for r in records[topic]
                ]

    assert sorted(each["candid"] for each in records["classified"]) == sorted([*public, "1"])
    passed = {each["id"] for each in records["classified"] if not each["vetoes"]}
    assert {each["id"] for each in records["priority"]} == passed
    assert {each["state"] for each in records["events"]} == {"active", "retracted"}
    causes = sorted(each["reason"].split(":")[0] for each in records["dead-letter"])
    assert causes == ["cut short", "the message is empty"]


def test_sigterm_finishes_the_batch_and_the_embedded_store_persists(
    tmp_path, kafka, embedded_store
):
    with Deployment(tmp_path, kafka, None, alerts={"batch_size": 20}) as deployment:
        worker = deployment.worker()
        deployment.send([notice(), *(alert(f"ZTF{n}") for n in range(3000))])
        wait_until(lambda: worker.metric("alerts_read_total"))
        deployment.read("events", at_least=1)
        worker.stop()
        assert worker.process.returncode == 0
        assert "S230601a" in deployment.command("gw", "list")

        worker.start()
        deployment.read("classified", at_least=3000)
        deployment.send([alert("ZTF0", days=2)])
        verdicts = deployment.read("classified", at_least=3001)
        worker.stop()
    assert len(verdicts) == len({each["id"] for each in verdicts}) == 3001
    assert max(each["n_detections"] for each in verdicts) == 2
    assert not (tmp_path / "store/socket").exists()


def test_workers_on_embedded_stores_share_no_group(tmp_path, kafka, embedded_store):
    with Deployment(tmp_path, kafka, None) as deployment:
        first = deployment.worker()
        deployment.sections["store"] = {"folder": str(tmp_path / "other")}
        workers = first, deployment.worker()
        deployment.send([alert(f"ZTF{n}") for n in range(30)])
        wait_until(lambda: [each.metric("alerts_read_total") for each in workers] == [30, 30])
        for worker in workers:
            worker.stop()


@contextmanager
def worker_threads(deployment, today):
    settings, stop = (
        settings_from(deployment.sections | {"metrics": {"port": 0}}),
        threading.Event(),
    )
    count = worker_count(deployment.sections)
    with ExitStack() as stack:
        stores = [stack.enter_context(connect_store(settings)) for _ in range(count)]
        threads = stack.enter_context(ThreadPoolExecutor(count))
        stack.callback(stop.set)
        running = [threads.submit(run_worker, settings, each, stop, today=today) for each in stores]
        deployment.settle(count)
        yield
    for worker in running:
        worker.result()


def test_nightly_topics_roll_over_and_resume_after_an_outage(tmp_path, kafka, store, on_cluster):
    def night(day):
        topic = kafka.create_topic(f"ztf_202306{day:02}_programid1", partitions=2)
        kafka.produce(topic, [alert(f"night{day}")])

    def nights_read(count):
        def nights():
            read = [int(each["object_id"][5:]) for each in deployment.read("classified", count)]
            return len(set(read)) >= count and read

        # Among several workers, each new topic moves partitions, which may then be read twice.
        read = wait_until(nights)
        return sorted(set(read) if on_cluster else read)

    for day in (1, 2, 3):
        night(day)
    quick = kafka.properties | {"topic.metadata.refresh.interval.ms": 500}
    with Deployment(
        tmp_path, kafka, store.url, store=store.settings, alerts={"topics": [], "kafka": quick}
    ) as deployment:
        today = [date(2023, 6, 3)]
        with worker_threads(deployment, lambda: today[0]):
            assert nights_read(2) == [2, 3]
            admin = kafka.admin()
            wait(admin.delete_topics(["ztf_20230602_programid1"]).values(), 30)
            today[0] = date(2023, 6, 5)  # past a night without a topic
            night(5)
            assert nights_read(3) == [2, 3, 5]
        for day in (6, 8, 14):
            night(day)
        with worker_threads(deployment, lambda: date(2023, 6, 14)):
            assert nights_read(5) == [2, 3, 5, 8, 14]
        assert deployment.read("dead-letter") == []


def test_patterns_and_expired_messages(tmp_path, kafka, store):
    with Deployment(tmp_path, kafka, store.url, store=store.settings) as deployment:
        deployment.sections["alerts"]["topics"] = [f"^{deployment.prefix}_[0-9]$", "absent"]
        topic = kafka.create_topic(f"{deployment.prefix}_1")
        kafka.produce(topic, [alert()])
        crew = deployment.crew()
        deployment.read("classified", at_least=1)
        crew.stop()
        verdicts = len(deployment.read("classified"))
        kafka.produce(topic, [alert() for _ in range(4)])
        admin = kafka.admin()
        wait(admin.delete_records([TopicPartition(topic, 0, 4)]).values(), 30)
        crew.start()
        wait_until(lambda: crew.total('skipped_offsets_total{feed="alerts"}') == 3)
        assert len(deployment.read("classified")) == verdicts + 1


def test_a_silent_notice_feed_is_reconnected_and_goes_on(tmp_path, kafka, store):
    beats = kafka.create_topic()
    notices = {"heartbeat_topic": beats, "reconnect_after_seconds": 5}
    with Deployment(
        tmp_path, kafka, store.url, store=store.settings, notices=notices
    ) as deployment:
        crew = deployment.crew()

        def ages():
            return [worker.metric('last_message_age_seconds{feed="heartbeat"}') for worker in crew]

        wait_until(lambda: all(worker.metric("notice_reconnects_total") for worker in crew))
        assert min(ages()) > 5
        deployment.send([notice()])
        wait_until(lambda: kafka.produce(beats, [b"{}"]) or max(ages()) < 4)
        assert len(deployment.read("events", at_least=1)) == 1
