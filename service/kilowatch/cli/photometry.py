"""`kilowatch photometry`."""

from pathlib import Path
from typing import Annotated

import typer

from kilowatch.cli.live_table import CANDIDATE_COLUMNS
from kilowatch.cli.options import Config
from kilowatch.cli.terminal import VERDICT_COLUMNS, console, record_table
from kilowatch.text import printable

app = typer.Typer(name="photometry", help="Follow-up photometry.", no_args_is_help=True)


Table = Annotated[Path, typer.Argument(help="A table as for `classify`, in g, r or i.")]
ObjectId = Annotated[
    str | None, typer.Option("--object", help="The ZTF name, for a table of one object.")
]


def _change(
    table: Path, origin: str | None, object_id: str | None, config: Path | None, *, remove: bool
) -> None:
    from kilowatch.lightcurves.tables import read_table
    from kilowatch.settings import load_settings
    from kilowatch.stream.follow_up import change_follow_up
    from kilowatch.stream.logs import configure_logging
    from kilowatch.stream.publishing import open_pipeline

    settings, photometry = load_settings(config), read_table(table)
    configure_logging(settings, level="warning")
    with open_pipeline(settings) as pipeline:
        outcome = change_follow_up(pipeline, photometry, origin, object_id, remove=remove)
    left_out = photometry.left_out | {"from ZTF, which the stream supplies": outcome.ztf_rows}
    for cause, count in left_out.items():
        if count:
            print(f"Rows left out, {printable(cause)}: {count}")
    if not outcome.verdicts:
        print("Nothing new: nothing was changed or published.")
        return
    print(f"Points {'removed' if remove else 'added or corrected'}: {outcome.changed_points}")
    if outcome.later_limits:
        print(f"Limits that change no priority until a detection follows: {outcome.later_limits}")
    print(f"Now published, for every reader of {settings.output.topic('*')} to see:")
    screen = console()
    screen.print(record_table(outcome.verdicts, VERDICT_COLUMNS, screen.width))
    if outcome.candidates:
        screen.print(record_table(outcome.candidates, CANDIDATE_COLUMNS, screen.width))


@app.command()
def add(
    table: Table,
    origin: Annotated[
        str | None, typer.Option(help="The telescope, for rows that do not name one.")
    ] = None,
    object_id: ObjectId = None,
    config: Config = None,
) -> None:
    """Add other telescopes' points. What follows from them is PUBLISHED."""
    _change(table, origin, object_id, config, remove=False)


@app.command()
def remove(table: Table, object_id: ObjectId = None, config: Config = None) -> None:
    """Take back the follow-up points at a table's times and bands."""
    _change(table, "removed", object_id, config, remove=True)
