"""`kilowatch classify`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from kilowatch.cli.options import Config, Json

app = typer.Typer()


@app.command()
def classify(
    table: Annotated[
        Path,
        typer.Argument(
            metavar="TABLE",
            help="CSV or Parquet, with the columns object_id, jd, fid, magpsf, sigmapsf and "
            "diffmaglim, or their names in an export from ALeRCE, Fink or SkyPortal.",
        ),
    ],
    json: Json = False,
    plot: Annotated[
        Path | None,
        typer.Option(metavar="DIR", file_okay=False, help="Draw each object to a PNG file here."),
    ] = None,
    top: Annotated[int, typer.Option(min=1, help="Objects to list, when there are many.")] = 30,
    config: Config = None,
) -> None:
    """Give a verdict on each detection of a photometry table."""
    from kilowatch.cli import terminal
    from kilowatch.cli.classify_summary import Summary
    from kilowatch.lightcurves.tables import read_table
    from kilowatch.settings import load_settings
    from kilowatch.stream.table_verdicts import detection_rows, table_verdicts

    settings = load_settings(config)
    photometry = read_table(table)
    batches = table_verdicts(photometry, settings)
    if plot:
        from kilowatch.classify.plot import plot_as_they_pass

        batches = plot_as_they_pass(batches, photometry, plot, settings.classifier.threshold)
    summary = Summary(top)
    total = len(detection_rows(photometry))
    lines_on_screen = json and sys.stdout.isatty()
    with terminal.progress_bar("Classifying", total, shown=not lines_on_screen) as advance:
        for verdicts in batches:
            if json:
                terminal.print_json_lines(verdicts)
            summary.add(verdicts)
            advance(len(verdicts))
    if not json:
        summary.print_table()
    # A script hears from standard error only when there is something to know.
    if sys.stderr.isatty() or photometry.left_out or summary.before_merger or not total:
        summary.print_funnel(photometry.rows_read, photometry.left_out)
