"""Serving the board from background threads."""

import gc
import socket
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from ipaddress import ip_address

import uvicorn

from kilowatch.board.app import make_app
from kilowatch.board.pages import Pages
from kilowatch.board.priorities import PriorityFollower
from kilowatch.errors import KilowatchError
from kilowatch.gw.skymap import pixels_at
from kilowatch.settings import Settings
from kilowatch.stream.connect import Store


def listen(host: str, port: int) -> socket.socket:
    """Port 0 takes a free one."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        raise KilowatchError(
            f"cannot serve the board on {host}, port {port}: {error.strerror}. "
            "Choose another --port, or 0 for a free one."
        ) from None


def is_loopback(listener: socket.socket) -> bool:
    return ip_address(listener.getsockname()[0]).is_loopback


def _url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    if ip_address(host).is_unspecified:
        host = "::1" if ":" in host else "127.0.0.1"
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"


@contextmanager
def serve_board(
    settings: Settings,
    store: Store,
    listener: socket.socket,
    host_names: Collection[str] = (),
    *,
    simulated: bool = False,
) -> Iterator[str]:
    """Yields the board's address. Neither the store nor the broker has to be there yet."""
    pixels_at(0, 0)  # imports astropy now, not while someone waits for a map
    with listener, PriorityFollower(settings.output) as follower:
        app = make_app(Pages(settings, store, follower, simulated=simulated), host_names)
        config = uvicorn.Config(
            app,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_graceful_shutdown=2,
        )
        server = uvicorn.Server(config)
        gc.freeze()  # or a page now and then waits while the collector visits every module
        thread = threading.Thread(target=server.run, args=([listener],), name="board", daemon=True)
        thread.start()
        try:
            yield _url(listener)
        finally:
            server.should_exit = True
            thread.join()
