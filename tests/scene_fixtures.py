from contextlib import ExitStack

import pytest

from tests.scenes import Scene
from tests.servers import RedisServer


@pytest.fixture(scope="session")
def shared_redis(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis"), appendonly="no") as server:
        yield server


@pytest.fixture
def new_scene(shared_redis):
    """Pipelines on one store, emptied unless `keep` is given. Keywords are settings sections."""

    def make(*, keep=False, **sections):
        if not keep:
            shared_redis.client.flushall()
        return made.enter_context(Scene(shared_redis.url, **sections))

    with ExitStack() as made:
        yield make


@pytest.fixture
def scene(new_scene):
    return new_scene()


@pytest.fixture(scope="session")
def real_files(test_data):
    return sorted((test_data / "data/ztf_alerts").rglob("*.avro"))


@pytest.fixture(scope="session")
def real_packets(real_files):
    """Those in ZTF's wire form."""
    return [path.read_bytes() for path in real_files if "variants" not in path.parts]
