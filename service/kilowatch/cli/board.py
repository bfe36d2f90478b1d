"""`kilowatch board`."""

import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Annotated

import typer

from kilowatch.cli.options import Config

app = typer.Typer()

LOOPBACK, DEFAULT_PORT = "127.0.0.1", 8470
Port = Annotated[int, typer.Option(min=0, max=65535, help="The board's port; 0 takes a free one.")]


@contextmanager
def until_stopped() -> Iterator[None]:
    """Ctrl-C or SIGTERM ends the block, cleanly and with success."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        yield


@app.command()
def board(
    host: Annotated[
        str, typer.Option(help="The address to listen on. The board has no login.")
    ] = LOOPBACK,
    port: Port = DEFAULT_PORT,
    allow_host: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A DNS name by which the board is reached. Repeatable."),
    ] = None,
    config: Config = None,
) -> None:
    """Serve a web page of events, candidates and light curves."""
    from kilowatch.board.server import is_loopback, listen, serve_board
    from kilowatch.settings import load_settings
    from kilowatch.stream.connect import connect_store
    from kilowatch.stream.logs import configure_logging

    settings = load_settings(config)
    configure_logging(settings)
    listener = listen(host, port)
    if not is_loopback(listener):
        print("The board has no login: whoever reaches this port can read it.", file=sys.stderr)
    with (
        until_stopped(),
        connect_store(settings) as store,
        serve_board(settings, store, listener, [host, *(allow_host or ())]) as url,
    ):
        print(f"The board is at {url} (Ctrl-C stops it)", flush=True)
        while True:
            time.sleep(60)
