"""A worker's state, and the HTTP server for /metrics, /healthz and /readyz."""

import json
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import ThreadingHTTPServer

import structlog
from prometheus_client import CollectorRegistry, MetricsHandler
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from kilowatch.errors import KilowatchError
from kilowatch.settings import MetricsSettings
from kilowatch.stream.logs import redact

OK = "ok"
STARTING = "starting"

log = structlog.get_logger(__name__)


class Health(Collector):
    """The worker's loops report here, from any thread.

    A worker that waits for a dependency is alive but not ready: restarting it would not help.
    """

    def __init__(self, dependencies: Iterable[str], stalled_after_s: float = 180) -> None:
        self._stalled_after_s = stalled_after_s
        self._lock = threading.Lock()
        self._beats: dict[str, float] = {}
        self._dependencies = dict.fromkeys(dependencies, STARTING)

    def beat(self, loop: str) -> None:
        """Call on every turn of a loop, also while it waits to retry."""
        with self._lock:
            self._beats[loop] = time.monotonic()

    def up(self, dependency: str) -> None:
        if self._set(dependency, OK) != OK:
            log.info("dependency is up", dependency=dependency)

    def down(self, dependency: str, reason: object) -> None:
        state = f"down: {redact(str(reason))}"
        if self._set(dependency, state) in (OK, STARTING):
            log.warning("dependency is down", dependency=dependency, reason=reason)

    def _set(self, dependency: str, state: str) -> str:
        with self._lock:
            before = self._dependencies.get(dependency, STARTING)
            self._dependencies[dependency] = state
        return before

    def loops(self) -> dict[str, str]:
        with self._lock:
            idle_s = {loop: time.monotonic() - beat for loop, beat in self._beats.items()}
        return {
            loop: OK if seconds < self._stalled_after_s else f"stalled for {seconds:.0f} s"
            for loop, seconds in idle_s.items()
        }

    def dependencies(self) -> dict[str, str]:
        with self._lock:
            return dict(self._dependencies)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        for label, meaning, states in (
            ("dependency", "1 if the worker can use it.", self.dependencies()),
            ("loop", "1 unless it has stalled.", self.loops()),
        ):
            family = GaugeMetricFamily(f"kilowatch_{label}_up", meaning, labels=[label])
            for name, state in states.items():
                family.add_metric([name], state == OK)
            yield family


@contextmanager
def serve(settings: MetricsSettings, registry: CollectorRegistry, health: Health) -> Iterator[int]:
    """Answer from a background thread. Yields the port, which is a free one if the setting is 0."""

    class Handler(MetricsHandler):
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path == "/metrics":
                super().do_GET()
            elif path == "/healthz":
                self.report(loops=health.loops())
            elif path == "/readyz":
                self.report(loops=health.loops(), dependencies=health.dependencies())
            else:
                self.send_error(HTTPStatus.NOT_FOUND, "Try /metrics, /healthz or /readyz")

        def report(self, **groups: dict[str, str]) -> None:
            ok = all(state == OK for group in groups.values() for state in group.values())
            self.send_response(HTTPStatus.OK if ok else HTTPStatus.SERVICE_UNAVAILABLE)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"ok": ok, **groups}).encode() + b"\n")

    Handler.registry = registry
    try:
        server = ThreadingHTTPServer((settings.host, settings.port), Handler)
    except OSError as error:
        raise KilowatchError(
            f"cannot serve metrics on {settings.host}:{settings.port}: {error.strerror}. "
            "Give each worker its own metrics.port (KILOWATCH_METRICS__PORT), or 0 for a free one."
        ) from None
    registry.register(health)
    threading.Thread(target=server.serve_forever, args=(0.1,), name="http", daemon=True).start()
    log.info("serving metrics", host=settings.host, port=server.server_port)
    try:
        yield server.server_port
    finally:
        server.shutdown()
        server.server_close()
        registry.unregister(health)
