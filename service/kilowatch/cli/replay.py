"""`kilowatch replay`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kilowatch.cli.live_table import CANDIDATE_COLUMNS
from kilowatch.cli.options import Config, EventId, MergerTime
from kilowatch.cli.terminal import console, print_funnel, progress_bar, record_table
from kilowatch.errors import KilowatchError

if TYPE_CHECKING:
    from kilowatch.stream.metrics import Funnel
    from kilowatch.stream.replay import ReplayResult

MAP_SUFFIXES = (".fits", ".fit", ".fits.gz")

app = typer.Typer()


def funnel_lines(funnel: Funnel) -> dict[str, int]:
    causes = {
        f"left out: programid {programid}; the setting alerts.programids admits it": count
        for programid, count in sorted(funnel.left_out.items())
    }
    causes["dead-lettered"] = funnel.dead_lettered
    causes |= {f"vetoed: {cause}": count for cause, count in funnel.vetoed.items()}
    return (
        {"alerts read": funnel.read}
        | {label: count for label, count in causes.items() if count}
        | {"passed vetting": funnel.passed}
        | {
            f"classified {name} ({funnel.passed_classes[name]:,} passed vetting)": count
            for name, count in funnel.classes.items()
        }
    )


def _other_lines(result: ReplayResult) -> dict[str, int]:
    labels = {"mock": "mock, left out; the setting gw.admit_mock admits them"}
    lines = {f"notices: {labels.get(name, name)}": n for name, n in result.notices.items()}
    if result.notices:
        lines["candidates active at the end"] = len(result.candidates)
    if result.rows_left_out:
        lines["history rows left out by alerts.programids"] = result.rows_left_out
    return lines


@app.command()
def replay(
    paths: Annotated[
        list[Path],
        typer.Argument(
            exists=True,
            metavar="PATH...",
            help="Avro packets, notices, folders of them, and nightly .tar.gz archives.",
        ),
    ],
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", file_okay=False, help="Write each topic here, as JSON lines."),
    ] = None,
    skymap: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="A FITS sky map, as an event to match."),
    ] = None,
    event_id: EventId = None,
    merger_time: MergerTime = None,
    publish: Annotated[
        bool,
        typer.Option("--publish", help="Use the service's own store and topics, to fill a gap."),
    ] = False,
    config: Config = None,
) -> None:
    """Run the pipeline over files, in a fresh store of its own."""
    from kilowatch.gw.notices import notice_from_skymap
    from kilowatch.settings import load_settings
    from kilowatch.stream import replay as replaying
    from kilowatch.stream.files import list_files, read_whole
    from kilowatch.stream.logs import configure_logging
    from kilowatch.stream.publishing import open_pipeline

    settings = load_settings(config)
    configure_logging(settings, level="warning")
    if publish and out:
        raise KilowatchError("choose one of --publish and --out")
    if not skymap and (event_id or merger_time):
        raise KilowatchError("--event-id and --merger-time describe a map: give it with --skymap")
    first = notice_from_skymap(read_whole(skymap), event_id, merger_time, None) if skymap else None
    files = [name for path in paths for name in list_files(path)]
    if fits := next((name for name in files if name.lower().endswith(MAP_SUFFIXES)), None):
        raise KilowatchError(f"{fits} is a sky map: give it with --skymap")
    if not files:
        raise KilowatchError(f"no .avro, .json or .tar.gz file is in {', '.join(map(str, paths))}")
    shown = sys.stderr.isatty()
    total_bytes = sum(Path(name).lstat().st_size for name in files) if shown else 0
    opening = open_pipeline(settings) if publish else replaying.temporary_pipeline(settings, out)
    try:
        with opening as pipeline, progress_bar("Replaying", total_bytes, shown=shown) as advance:
            result = replaying.replay(pipeline, files, first, advance)
    except KeyboardInterrupt:
        print("kilowatch: stopped before the end, so the results are partial", file=sys.stderr)
        raise
    if result.candidates:
        screen, best = console(), result.candidates[:10]
        screen.print(record_table(best, CANDIDATE_COLUMNS, screen.width, "The best candidates"))
    print_funnel(funnel_lines(result.funnel) | _other_lines(result))
    if not out and not publish:
        print("Nothing was saved: --out DIR writes the verdicts.", file=sys.stderr)
