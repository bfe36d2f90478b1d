"""The servers as pytest fixtures. A test whose server is not installed is skipped."""

from contextlib import ExitStack

import pytest

from tests.servers import Kafka, MissingProgramError, Prometheus, RedisCluster, RedisServer


def pytest_addoption(parser):
    parser.addoption(
        "--cluster",
        action="store_true",
        help="run tests/integration on a three-node Redis Cluster, with three workers in one group",
    )


def _starter(kind, tmp_path_factory):
    def start(*arguments, **options):
        try:
            server = kind(tmp_path_factory.mktemp(kind.__name__), *arguments, **options)
        except MissingProgramError as error:
            raise pytest.skip.Exception(f"no real {kind.__name__}: {error}") from None
        return started.enter_context(server)

    with ExitStack() as started:
        yield start


@pytest.fixture
def start_kafka(tmp_path_factory):
    """Starts brokers of the test's own, with Kafka's options."""
    yield from _starter(Kafka, tmp_path_factory)


@pytest.fixture
def start_redis(tmp_path_factory):
    """Starts servers with RedisServer's options: `start_redis(password="x", maxmemory="2mb")`."""
    yield from _starter(RedisServer, tmp_path_factory)


@pytest.fixture
def start_redis_cluster(tmp_path_factory):
    """Starts clusters, with RedisServer's options for each node."""
    yield from _starter(RedisCluster, tmp_path_factory)


@pytest.fixture
def start_prometheus(tmp_path_factory):
    yield from _starter(Prometheus, tmp_path_factory)


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    """One broker for all tests, so give topics, prefixes and groups a unique_name()."""
    for start in _starter(Kafka, tmp_path_factory):
        yield start(secure=True)


@pytest.fixture(autouse=True)
def _restart_shared_kafka(request):
    """A test that stopped the shared broker and then failed does not fail the next ones."""
    if "kafka" in request.fixturenames:
        request.getfixturevalue("kafka").start()


@pytest.fixture
def redis_server(start_redis):
    """An empty server of the test's own."""
    return start_redis()


@pytest.fixture
def redis_cluster(start_redis_cluster):
    """An empty cluster of the test's own."""
    return start_redis_cluster()
