"""`kilowatch notify`."""

import signal
import threading
from typing import Annotated

import typer

from kilowatch.cli.options import Config

app = typer.Typer()


@app.command()
def notify(
    from_beginning: Annotated[
        bool,
        typer.Option(
            "--from-beginning",
            help="Read all that the topics still hold. What was announced is not repeated.",
        ),
    ] = False,
    test: Annotated[
        bool, typer.Option("--test", help="Send one message to each endpoint, and exit.")
    ] = False,
    config: Config = None,
) -> None:
    """Send a message when something changes. That is a threshold crossed, or a withdrawal."""
    from kilowatch.notify.endpoints import open_endpoints
    from kilowatch.notify.messages import Message
    from kilowatch.notify.notifier import run_notifier
    from kilowatch.settings import load_settings
    from kilowatch.stream.logs import configure_logging

    settings = load_settings(config)
    configure_logging(settings)
    if test:
        message = Message("Kilowatch test", "Messages from Kilowatch reach you.")
        sent = {each.name: each.send(message) for each in open_endpoints(settings.notify.urls)}
        for name, is_sent in sent.items():
            print(f"{name}: {'sent' if is_sent else 'FAILED'}")
        raise typer.Exit(0 if all(sent.values()) else 1)
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    run_notifier(settings, stop, from_beginning=from_beginning)
