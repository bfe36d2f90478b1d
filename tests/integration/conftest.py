"""The store under test: one Redis for one worker or, with --cluster, three nodes for three."""

import pytest


@pytest.fixture
def on_cluster(request):
    return request.config.getoption("--cluster")


@pytest.fixture
def start_store(on_cluster, start_redis, start_redis_cluster):
    """Starts stores with RedisServer's options."""
    return start_redis_cluster if on_cluster else start_redis


@pytest.fixture
def store(start_store):
    return start_store()


@pytest.fixture
def embedded_store(on_cluster):
    if on_cluster:
        pytest.skip("an embedded store is one worker's own, and never a cluster")
