"""Apache Kafka in KRaft mode, from its own jars."""

import hashlib
import logging
import re
import secrets
import shutil
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    ConsumerGroupState,
    KafkaError,
    KafkaException,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import AclBinding, AdminClient, NewTopic, OffsetSpec

from tests.servers.process import (
    MissingProgramError,
    Server,
    free_port,
    program,
    unique_name,
    wait_until,
)

POM = Path(__file__).with_name("pom.xml")
CACHE = Path(__file__).parents[2] / ".cache"
LARGE_MESSAGE_BYTES = 32 * 2**20
TIMEOUT_S = 60
# Without the optimising compiler the broker starts sooner and leaves the processor to the tests.
QUICK_JAVA = ("-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1")
# As `broker`: plain clients may do anything, the secure listener's user only what allow() grants.
WITH_ACLS = {
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "super.users": "User:ANONYMOUS",
}
_SILENT = logging.getLogger(__name__)
_SILENT.disabled = True


def java():
    shown = subprocess.run([program("java"), "--version"], capture_output=True, text=True).stdout
    if not (major := re.search(r"\d+", shown)) or int(major[0]) < 17:
        raise MissingProgramError("Java 17 or later is not installed")
    return program("java")


def jars():
    folder = CACHE / f"kafka-{hashlib.sha256(POM.read_bytes()).hexdigest()[:12]}"
    if not folder.exists():
        maven = [program("mvn"), "--batch-mode", "--quiet", "--file", POM]
        CACHE.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as partial:
            copy = ["dependency:copy-dependencies", "-DincludeScope=runtime"]
            subprocess.run([*maven, *copy, f"-DoutputDirectory={partial}/jars"], check=True)
            if not folder.exists():
                shutil.move(f"{partial}/jars", folder)
    return folder


class Kafka(Server):
    """One broker that creates no topic by itself and has Kafka's default size limit.

    `properties` configure a plain client. With `secure`, `secure_properties` reach a second
    listener by SASL/SCRAM over TLS. `broker` adds to the broker's own properties.
    """

    def __init__(self, folder, *, secure=False, broker=None, java_options=QUICK_JAVA):
        self.java = [java(), *java_options, "-cp", f"{jars()}/*"]
        super().__init__(folder)
        self.bootstrap = f"127.0.0.1:{self.port}"
        self.properties = {"bootstrap.servers": self.bootstrap}
        controller = f"127.0.0.1:{free_port()}"
        settings = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"PLAINTEXT://{self.bootstrap},CONTROLLER://{controller}",
            "listener.security.protocol.map": (
                "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL"
            ),
            "log.dirs": self.folder.resolve() / "data",
            "auto.create.topics.enable": "false",
            "offsets.topic.num.partitions": 1,
            "offsets.topic.replication.factor": 1,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            # A killed broker may register again once its old session has run out.
            "broker.session.timeout.ms": 4000,
            "broker.heartbeat.interval.ms": 500,
            "log.cleaner.dedupe.buffer.size": 4 * 2**20,
        }
        users = self._add_secure_listener(settings) if secure else []
        (self.folder / "server.properties").write_text(
            "".join(f"{key}={value}\n" for key, value in (settings | (broker or {})).items())
        )
        storage = ["kafka.tools.StorageTool", "format", "--config", "server.properties"]
        self._run(*self.java, *storage, f"--cluster-id=k{secrets.token_hex(10)}A", *users)

    def _run(self, *command):
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(done.stdout + done.stderr)

    def _add_secure_listener(self, settings):
        address, password = f"127.0.0.1:{free_port()}", secrets.token_hex(12)
        keytool = [program("keytool"), "-keystore", "broker.p12", "-storepass", password]
        name = ["-dname", "CN=127.0.0.1", "-ext", "SAN=ip:127.0.0.1"]
        self._run(*keytool, "-genkeypair", "-keyalg", "EC", *name)
        self._run(*keytool, "-exportcert", "-rfc", "-file", "broker.pem")
        settings["listeners"] += f",SASL_SSL://{address}"
        settings |= {
            "sasl.enabled.mechanisms": "SCRAM-SHA-512",
            "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": (
                "org.apache.kafka.common.security.scram.ScramLoginModule required;"
            ),
            "ssl.keystore.type": "PKCS12",
            "ssl.keystore.location": "broker.p12",
            "ssl.keystore.password": password,
        }
        self.secure_properties = {
            "bootstrap.servers": address,
            "security.protocol": "SASL_SSL",
            "sasl.mechanisms": "SCRAM-SHA-512",
            "sasl.username": "kilowatch",
            "sasl.password": password,
            "ssl.ca.location": str(self.folder.resolve() / "broker.pem"),
        }
        return ["--add-scram", f"SCRAM-SHA-512=[name=kilowatch,password={password}]"]

    def command(self):
        return [*self.java, "kafka.Kafka", "server.properties"]

    def answers(self):
        try:
            return bool(self.admin().list_topics(timeout=1).brokers)
        except KafkaException:
            return False

    def admin(self):
        """Keep the client in a variable until its futures are done."""
        return AdminClient(self.properties, logger=_SILENT)

    def allow(self, kind, prefix, operation):
        """As in `allow("TOPIC", "ztf_", "READ")`."""
        binding = AclBinding(kind, prefix, "PREFIXED", "User:kilowatch", "*", operation, "ALLOW")
        admin = self.admin()
        admin.create_acls([binding])[binding].result(TIMEOUT_S)

    def topics(self):
        """Partition numbers by topic name."""
        found = self.admin().list_topics(timeout=TIMEOUT_S).topics
        return {name: sorted(topic.partitions) for name, topic in found.items()}

    def create_topic(self, name=None, partitions=1, config=None):
        """Returns the name, by default a new one. Unless `config` is given, large messages fit."""
        name = name or unique_name()
        if config is None:
            config = {"max.message.bytes": str(LARGE_MESSAGE_BYTES)}
        admin = self.admin()
        admin.create_topics([NewTopic(name, partitions, config=config)])[name].result(TIMEOUT_S)
        wait_until(lambda: name in self.topics(), what=f"the topic {name}")
        return name

    def produce(self, topic, values, **options):
        """Returns once every value is acknowledged. `options` are those of Producer.produce."""
        spread = {"sticky.partitioning.linger.ms": 0, "message.max.bytes": LARGE_MESSAGE_BYTES}
        producer = Producer(self.properties | spread | {"enable.idempotence": True}, logger=_SILENT)
        reports = []
        for count, value in enumerate(values, 1):
            producer.produce(
                topic, value, on_delivery=lambda error, _: reports.append(error), **options
            )
            if count % 2000 == 0:
                producer.flush(TIMEOUT_S)
        if producer.flush(TIMEOUT_S) or any(reports):
            raise RuntimeError(f"not delivered to {topic}: {set(reports) - {None} or 'time-out'}")

    def read(self, topic, at_least=0, timeout_s=TIMEOUT_S):
        """Every message of a topic, by partition, once it exists and holds `at_least` of them."""
        if at_least:
            wait_until(
                lambda: self.count(topic) >= at_least, timeout_s, f"{at_least} messages on {topic}"
            )
        unfinished = set(self.topics()[topic])
        reader = {"group.id": "unused", "enable.auto.commit": False, "enable.partition.eof": True}
        quick = {"fetch.wait.max.ms": 10, "fetch.queue.backoff.ms": 10}
        consumer = Consumer(self.properties | reader | quick, logger=_SILENT)
        consumer.assign([TopicPartition(topic, number, OFFSET_BEGINNING) for number in unfinished])
        messages = []
        try:
            while unfinished:
                message = consumer.poll(timeout_s)
                if message is None:
                    raise TimeoutError(f"waited {timeout_s} s for the end of {topic}")
                if not message.error():
                    messages.append(message)
                elif message.error().code() == KafkaError._PARTITION_EOF:
                    unfinished.discard(message.partition())
                else:
                    raise KafkaException(message.error())
        finally:
            consumer.close()
        return sorted(messages, key=lambda message: message.partition())

    def count(self, topic):
        """Messages ever written to a topic; 0 if it does not exist."""
        ends = {TopicPartition(topic, n): OffsetSpec.latest() for n in self.topics().get(topic, [])}
        admin = self.admin()

        def offsets():
            answers = admin.list_offsets(ends).values()
            # A new topic is listed a moment before its partitions have a leader.
            return not any(each.exception(TIMEOUT_S) for each in answers) and [
                0,
                *(each.result().offset for each in answers),
            ]

        return sum(wait_until(offsets))

    def wait_for_members(self, group, topic, count):
        """Until a group has that many members, and its partitions have come to rest."""
        self.committed(group, topic)  # waits until the admin client's request is safe
        admin = self.admin()

        def settled():
            answer = admin.describe_consumer_groups([group])[group]
            if answer.exception(TIMEOUT_S):
                return False
            found = answer.result()
            shares = [len(member.assignment.topic_partitions) for member in found.members]
            stable = found.state == ConsumerGroupState.STABLE
            return stable and len(shares) == count and max(shares) - min(shares) <= 1

        wait_until(settled, what=f"{count} members in {group}")

    def committed(self, group, topic):
        """Messages of a topic that a consumer group has committed."""
        # Not the admin client's request: that crashes librdkafka on a cluster with no group yet.
        partitions = [TopicPartition(topic, number) for number in self.topics()[topic]]
        with closing(Consumer(self.properties | {"group.id": group}, logger=_SILENT)) as asker:
            return sum(max(each.offset, 0) for each in asker.committed(partitions, TIMEOUT_S))
