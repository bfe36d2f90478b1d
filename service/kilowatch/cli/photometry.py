"""`kilowatch photometry`."""

from pathlib import Path
from typing import Annotated

import typer

from kilowatch.cli.options import Config
from kilowatch.text import printable

app = typer.Typer(name="photometry", help="Follow-up photometry.", no_args_is_help=True)


@app.command()
def add(
    table: Annotated[Path, typer.Argument(help="A table as for `classify`, in g, r or i.")],
    origin: Annotated[
        str | None, typer.Option(help="The telescope, for rows that do not name one.")
    ] = None,
    object_id: Annotated[
        str | None, typer.Option("--object", help="The ZTF name, for a table of one object.")
    ] = None,
    config: Config = None,
) -> None:
    """Join other telescopes' points to their objects' curves, and PUBLISH the new verdicts."""
    from kilowatch.lightcurves.tables import read_table
    from kilowatch.settings import load_settings
    from kilowatch.stream.follow_up import add_follow_up
    from kilowatch.stream.publishing import open_pipeline

    settings, photometry = load_settings(config), read_table(table)
    with open_pipeline(settings) as pipeline:
        added = add_follow_up(pipeline, photometry, origin, object_id)
    left_out = photometry.left_out | {"from ZTF, which the stream supplies": added.ztf_rows}
    for cause, count in left_out.items():
        if count:
            print(f"Rows left out, {printable(cause)}: {count}")
    if not added.published:
        print("Nothing new: nothing was added or published.")
        return
    print(f"Points added to {printable(', '.join(added.published))}: {added.new_points}")
    print(f"They are published: every reader of {settings.output.topic('*')} can see them.")
