import json
import subprocess
import sys

from tests.servers import free_port

PROGRAM = """
import sys, structlog
from confluent_kafka import Producer
from kilowatch.settings import Settings
from kilowatch.stream.kafka import producer_config
from kilowatch.stream.logs import configure_logging

settings = Settings(
    output={"kafka": {"bootstrap.servers": f"127.0.0.1:{sys.argv[1]}"}},
    notices={"kafka": {"sasl.oauthbearer.client.secret": 'tele"scope', "sasl.username": "vera"}},
    store={"url": "redis://:mag%40nitude@127.0.0.1:1"},
)
configure_logging(settings)
log = structlog.get_logger("kilowatch.test")
log.debug("too fine")
log.info("vera uses mag@nitude", nested={"list": ['tele"scope', 3]}, error=OSError("mag%40nitude"))
try:
    raise ValueError('bad tele"scope')
except ValueError:
    log.exception("failed")
producer = Producer(producer_config(settings.output.kafka))
producer.poll(1)
"""


def test_every_line_is_json_without_a_secret():
    command = [sys.executable, "-c", PROGRAM, str(free_port())]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert not done.stdout
    assert "scope" not in done.stderr
    assert "nitude" not in done.stderr
    first, second, third, *_ = map(json.loads, done.stderr.splitlines())
    assert first["event"] == "vera uses [hidden]"
    assert first["nested"] == {"list": ["[hidden]", 3]}
    assert "ValueError: bad [hidden]" in second["exception"]
    assert third["logger"] == "librdkafka"
    assert "refused" in third["event"]
