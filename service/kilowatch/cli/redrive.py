"""`kilowatch redrive`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from kilowatch.cli.options import Config
from kilowatch.text import printable

app = typer.Typer()


@app.command()
def redrive(
    file: Annotated[
        Path | None,
        typer.Argument(
            exists=True,
            dir_okay=False,
            help="Dead letters as JSON lines, from replay or listen. Default: the whole topic.",
        ),
    ] = None,
    config: Config = None,
) -> None:
    """Read dead-lettered input again. What now succeeds is published."""
    from kilowatch.settings import load_settings
    from kilowatch.stream import redrive as redriving
    from kilowatch.stream.logs import configure_logging
    from kilowatch.stream.publishing import open_pipeline

    settings = load_settings(config)
    configure_logging(settings, level="error")  # each dead letter gets a line of its own
    outcomes = Counter[str]()
    with open_pipeline(settings) as pipeline:
        letters = redriving.letters_in_file(file) if file else redriving.letters_in_topic(settings)
        for letter, outcome in redriving.redrive(letters, settings, pipeline):
            print(f"{printable(letter.origin)}: {outcome}")
            outcomes[outcome] += 1
    print(", ".join(f"{n} {outcome}" for outcome, n in outcomes.items()) or "No dead letters.")
