"""Real servers on free loopback ports, for tests and benchmarks. Each is a context manager."""

from tests.servers.kafka import Kafka
from tests.servers.process import MissingProgramError, free_port, unique_name, wait_until
from tests.servers.prometheus import Prometheus
from tests.servers.redis import RedisCluster, RedisServer
from tests.servers.worker import Crew, Worker, kilowatch_command, worker_count

__all__ = [
    "Crew",
    "Kafka",
    "MissingProgramError",
    "Prometheus",
    "RedisCluster",
    "RedisServer",
    "Worker",
    "free_port",
    "kilowatch_command",
    "unique_name",
    "wait_until",
    "worker_count",
]
