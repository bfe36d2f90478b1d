import json
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest

from kilowatch.errors import KilowatchError
from kilowatch.settings import MetricsSettings
from kilowatch.stream.health import Health, serve
from kilowatch.stream.metrics import Metrics


def get(port, path):
    try:
        with urlopen(f"http://127.0.0.1:{port}{path}", timeout=10) as answer:
            return answer.status, answer.read().decode()
    except HTTPError as error:
        return error.code, error.read().decode()


def serving(health, port=0):
    return serve(MetricsSettings(port=port), Metrics().registry, health)


def test_a_worker_without_its_store_is_alive_but_not_ready():
    health = Health(["store", "output"])
    health.beat("alerts")
    with serving(health) as port:
        assert get(port, "/readyz")[0] == 503
        health.up("store")
        health.up("output")
        assert get(port, "/readyz")[0] == 200
        health.down("store", OSError("refused"))
        status, body = get(port, "/readyz")
        assert status == 503
        assert json.loads(body)["dependencies"] == {"store": "down: refused", "output": "ok"}
        assert get(port, "/healthz")[0] == 200
        assert 'kilowatch_dependency_up{dependency="store"} 0.0' in get(port, "/metrics")[1]
        assert get(port, "/other")[0] == 404


def test_a_stalled_loop_fails_both_probes():
    health = Health([], stalled_after_s=0)
    health.beat("notices")
    with serving(health) as port:
        for path in ("/healthz", "/readyz"):
            status, body = get(port, path)
            assert status == 503
            assert json.loads(body)["loops"]["notices"].startswith("stalled")


def test_a_port_in_use_names_the_setting():
    with (
        serving(Health([])) as port,
        pytest.raises(KilowatchError, match=r"metrics\.port"),
        serving(Health([]), port),
    ):
        pass
