"""The `kilowatch` command."""

import sys

import typer

from kilowatch.cli import (
    board,
    check,
    classify,
    demo,
    explain,
    gw,
    lab,
    listen,
    notify,
    photometry,
    redrive,
    replay,
    run,
)
from kilowatch.errors import KilowatchError

app = typer.Typer(
    help="Find kilonovae in the ZTF alert stream. Start with `kilowatch demo`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # rich would double the time that help takes
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for command in (
    demo,
    run,
    check,
    replay,
    classify,
    listen,
    board,
    notify,
    explain,
    redrive,
    gw,
    photometry,
    lab,
):
    app.add_typer(command.app)


def main() -> None:
    try:
        app()
    except KilowatchError as error:
        sys.exit(f"kilowatch: {error}")
