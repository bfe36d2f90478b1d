"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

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
