"""`kilowatch run`."""

import signal
import threading
from datetime import UTC, datetime
from typing import Annotated

import typer

from kilowatch.cli.options import Config, iso_time

app = typer.Typer()


@app.command()
def run(
    config: Config = None,
    since: Annotated[
        datetime | None,
        typer.Option(
            parser=iso_time,
            metavar="TIME",
            help="Read the alerts again from this ISO UTC time, as after losing the store.",
        ),
    ] = None,
) -> None:
    """Run the service. Alerts and notices in, verdicts and candidates out."""
    if since and since > datetime.now(UTC):
        raise typer.BadParameter("that time is in the future", param_hint="--since")
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())

    from kilowatch.settings import load_settings
    from kilowatch.stream.connect import connect_store
    from kilowatch.stream.logs import configure_logging
    from kilowatch.stream.worker import run_worker

    settings = load_settings(config)
    configure_logging(settings)
    with connect_store(settings) as store:
        run_worker(settings, store, stop, since=since)
