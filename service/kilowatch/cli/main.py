"""The `kilowatch` command."""

import importlib
import pkgutil
import sys

import typer

from kilowatch import cli
from kilowatch.errors import KilowatchError

app = typer.Typer(
    help="Find kilonovae in the ZTF alert stream.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for found in pkgutil.iter_modules(cli.__path__):
    if found.name not in ("main", "options"):
        module = importlib.import_module(f"kilowatch.cli.{found.name}")
        if hasattr(module, "app"):
            app.add_typer(module.app)


def main() -> None:
    try:
        app()
    except KilowatchError as error:
        sys.exit(f"kilowatch: {error}")
