"""A worker on SASL/SCRAM over TLS to Kafka, and with a password to Redis."""

import json
import subprocess

from kilowatch.lab.night import demo_night
from kilowatch.settings import OutputSettings
from kilowatch.stream.topics import ensure_topics
from tests.servers import Crew, kilowatch_command, unique_name, wait_until
from tests.servers.kafka import WITH_ACLS

REDIS_PASSWORD = "p@ss/word-of-redis"


def sections_for(kafka, properties, redis):
    return {
        "alerts": {"kafka": properties, "topics": [kafka.create_topic()]},
        "notices": {"kafka": properties, "topics": [kafka.create_topic()]},
        "output": {"kafka": properties, "prefix": unique_name()},
        "store": redis.settings,
        "gw": {"admit_mock": True},
        "log": {"level": "debug"},
    }


def test_the_night_goes_through_and_no_password_shows(kafka, start_store, tmp_path):
    properties = kafka.secure_properties | {"debug": "conf,security"}
    redis = start_store(password=REDIS_PASSWORD)
    sections = sections_for(kafka, properties, redis)
    prefix = sections["output"]["prefix"]
    night = demo_night()
    packets = [packet for step in night.steps for packet in step.packets]

    with Crew(tmp_path, sections) as crew:
        kafka.wait_for_members(prefix, sections["alerts"]["topics"][0], len(crew))
        kafka.produce(sections["notices"]["topics"][0], [night.steps[1].notice])
        kafka.produce(sections["alerts"]["topics"][0], packets)
        assert len(kafka.read(f"{prefix}.classified", len(packets), 180)) == len(packets)
        assert kafka.read(f"{prefix}.gw", at_least=1)
        wait_until(crew.ready)
        pages = "".join(worker.get("/metrics") + worker.get("/readyz") for worker in crew)
        crew.stop()
    checked = subprocess.run(kilowatch_command(sections, "check"), capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout

    log = crew.logs()
    assert any("SCRAM" in json.loads(line)["event"] for line in log.splitlines())
    for secret in (properties["sasl.password"], "word-of-redis"):
        assert secret not in log + pages + checked.stdout + checked.stderr


def test_wrong_passwords_leave_the_worker_waiting_and_saying_why(kafka, start_store, tmp_path):
    properties = kafka.secure_properties | {"sasl.password": "mistyped-for-kafka"}
    redis = start_store(password=REDIS_PASSWORD)
    sections = sections_for(kafka, properties, redis)
    sections["store"] |= {"url": f"redis://:mistyped-for-redis@127.0.0.1:{redis.nodes[0].port}"}

    def all_down():
        states = [worker.dependencies() for worker in crew]
        return all(text.startswith("down") for each in states for text in each.values()) and states

    with Crew(tmp_path, sections) as crew:
        states = wait_until(all_down)
        assert all("password" in each["store"] for each in states)
        wait_until(lambda: "Authentication failed" in crew.logs())
        assert all(worker.alive() for worker in crew)
    assert "mistyped" not in crew.logs() + str(states)


def test_the_rights_in_the_manual_are_enough_to_restore_a_store(start_kafka, start_store, tmp_path):
    kafka, redis = start_kafka(broker=WITH_ACLS, secure=True), start_store(password=REDIS_PASSWORD)
    sections = sections_for(kafka, kafka.secure_properties, redis)
    prefix = sections["output"]["prefix"]
    (alerts,), (notices,) = sections["alerts"]["topics"], sections["notices"]["topics"]
    ensure_topics(kafka.admin(), OutputSettings(prefix=prefix))
    kafka.allow("GROUP", prefix, "READ")
    kafka.allow("GROUP", "kilowatch", "DESCRIBE")
    kafka.allow("TOPIC", f"{prefix}.", "WRITE")
    for topic in (alerts, notices, f"{prefix}.notices", f"{prefix}.gw"):
        kafka.allow("TOPIC", topic, "READ")
    night = demo_night()
    kafka.produce(alerts, night.steps[0].packets)
    kafka.produce(notices, [night.steps[1].notice])

    with Crew(tmp_path, sections) as crew:
        kafka.read(f"{prefix}.gw", at_least=1, timeout_s=120)
        redis.client.flushall()
        wait_until(lambda: "refilled the store" in crew.logs(), 30, "the restoring")
        wait_until(crew.ready)
