"""Real workers on real Kafka and Redis, and a search to put through them."""

import json
import subprocess
from contextlib import ExitStack
from datetime import timedelta

from kilowatch.lab.notices import Blob
from tests.scenes import MERGER, Scene, notice, scattered_alerts, standing
from tests.servers import Crew, RedisServer, Worker, kilowatch_command, unique_name, wait_until

# A killed worker's partitions move on within seconds, and a failed delivery shows as soon.
QUICK = {"session.timeout.ms": 2000, "heartbeat.interval.ms": 300, "auto.commit.interval.ms": 200}
QUICK_OUTPUT = {"message.timeout.ms": 3000}


class Deployment(ExitStack):
    def __init__(self, folder, kafka, store_url, output_kafka=None, **sections):
        super().__init__()
        self.folder, self.kafka, self.output = folder, kafka, output_kafka or kafka
        self.prefix = unique_name()
        self.alerts, self.notices = (
            kafka.create_topic(partitions=6),
            kafka.create_topic(partitions=2),
        )
        self.sections = {
            "alerts": {"kafka": kafka.properties | QUICK, "topics": [self.alerts]},
            "notices": {"kafka": kafka.properties | QUICK, "topics": [self.notices]},
            "output": {"kafka": self.output.properties | QUICK_OUTPUT, "prefix": self.prefix},
            "store": {"url": store_url, "folder": str(folder / "store")},
        }
        for name, keys in sections.items():
            self.sections[name] = self.sections.get(name, {}) | keys

    def worker(self):
        return self.enter_context(Worker(self.folder / unique_name("worker"), self.sections))

    def crew(self, *arguments):
        crew = self.enter_context(Crew(self.folder, self.sections, *arguments))
        self.settle(len(crew))
        return crew

    def settle(self, workers):
        """A partition that moves may be read twice, which would spoil an exact count."""
        if workers > 1:
            self.kafka.wait_for_members(self.prefix, self.alerts, workers)

    def command(self, *arguments, status=0):
        """The command's standard output, or its standard error if it is meant to fail."""
        words = kilowatch_command(self.sections, *map(str, arguments))
        done = subprocess.run(words, capture_output=True, text=True, timeout=120)
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        return done.stderr if status else done.stdout

    def send(self, messages):
        self.kafka.produce(self.notices, [each for each in messages if each[:1] == b"{"])
        self.kafka.produce(self.alerts, [each for each in messages if each[:1] != b"{"])

    def drain(self, timeout_s=120):
        """Wait until all input has been committed."""

        def committed():
            return all(
                self.kafka.committed(group, topic) == self.kafka.count(topic)
                for group, topic in (
                    (self.prefix, self.alerts),
                    (f"{self.prefix}-notices", self.notices),
                )
            )

        wait_until(committed, timeout_s)

    def read(self, topic, at_least=0):
        messages = self.output.read(f"{self.prefix}.{topic}", at_least)
        return [json.loads(message.value()) for message in messages]

    def assert_nothing_lost(self, messages):
        """The topics say what one undisturbed pipeline says of the same messages."""
        self.drain()
        with RedisServer(self.folder / "reference") as redis, Scene(redis.url) as reference:
            reference.send(*messages)
        for topic in ("classified", "priority"):
            ids = {(each["candid"], each["id"]) for each in self.read(topic)}
            assert ids == {(each["candid"], each["id"]) for each in reference[topic]}
        assert standing(self.read("gw")) == standing(reference["gw"]) != {}
        assert in_force(self.read("events")) == in_force(reference["events"])
        assert self.read("dead-letter") == []


def in_force(events):
    return {each["event_id"]: each for each in sorted(events, key=lambda each: each["revision"])}


def search(rng, objects, events=2):
    """Shuffled alerts and notices: maps that move, retractions, and objects that prove old."""
    messages = []
    for number in range(events):
        merger = MERGER + timedelta(hours=rng.uniform(0, 24))
        event = {"event_id": f"S2306{number:03}", "merger": merger}
        for minutes, kind in enumerate(("PRELIMINARY", "INITIAL", "UPDATE")):
            messages.append(notice(kind, Blob(rng.choice([146, 150, 154]), 20), minutes, **event))
        if number % 2:
            messages.append(notice("RETRACTION", None, 9, **event))
    messages += scattered_alerts(rng, objects, (140, 160), (15, 25))
    rng.shuffle(messages)
    return messages


def parts(messages, count):
    size = -(-len(messages) // count)
    return [messages[start : start + size] for start in range(0, len(messages), size)]
