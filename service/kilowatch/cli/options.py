"""Options that several commands share."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from kilowatch.times import assume_utc

Config = Annotated[
    Path | None,
    typer.Option(
        "--config",
        envvar="KILOWATCH_CONFIG",
        exists=True,
        dir_okay=False,
        help="Settings in TOML. KILOWATCH_* variables override them.",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON lines.")]
EventId = Annotated[
    str | None, typer.Option(help="Name of a bare map's event. Default: its header's OBJECT.")
]


def iso_time(text: str) -> datetime:
    try:
        return assume_utc(datetime.fromisoformat(text))
    except ValueError:
        raise typer.BadParameter(
            f"{text!r} is not an ISO time, such as 2017-08-17T12:41:04"
        ) from None


MergerTime = Annotated[
    datetime | None,
    typer.Option(
        parser=iso_time,
        metavar="TIME",
        help="Of a bare map's event, in ISO UTC. Default: its header's DATE-OBS.",
    ),
]
