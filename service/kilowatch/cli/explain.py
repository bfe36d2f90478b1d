"""`kilowatch explain`."""

from typing import Annotated

import typer

from kilowatch.cli.options import Config, Json
from kilowatch.cli.terminal import VERDICT_COLUMNS, Column, console, field, record_table
from kilowatch.text import printable

app = typer.Typer()

POINT_COLUMNS = (
    Column("JD", field("jd"), ".5f"),
    Column("Band", field("band")),
    Column("Kind", field("kind")),
    Column("Mag", field("mag"), ".3f"),
    Column("Error", field("mag_err"), ".3f"),
    Column("Limit", field("limit_mag"), ".2f"),
    Column("Origin", field("origin")),
    Column("Vetoes", lambda point: " ".join(point.vetoes)),
)


@app.command()
def explain(
    object_id: Annotated[str, typer.Argument(metavar="OBJECT", help="Its ZTF name.")],
    points: Annotated[int, typer.Option(min=1, help="How many of the latest to list.")] = 40,
    json: Json = False,
    config: Config = None,
) -> None:
    """Say why an object is, or is not, a candidate. Shows its curve and its verdict too."""
    import msgspec

    from kilowatch.settings import load_settings
    from kilowatch.stream import explain as explaining
    from kilowatch.stream.connect import open_store
    from kilowatch.stream.science import Science

    settings = load_settings(config)
    with open_store(settings) as store:
        found = explaining.explain(object_id, settings, Science.load(settings), store)
    if json:
        print(msgspec.json.encode(found).decode())
        return
    screen, shown = console(), found.points[-points:]
    screen.print(f"{printable(object_id)}: the latest {len(shown)} of {len(found.points)} points")
    screen.print(record_table(shown, POINT_COLUMNS, screen.width))
    screen.print("\nLatest verdict")
    screen.print(record_table(found.verdicts[-1:], VERDICT_COLUMNS[:-2], screen.width))
    for verdict in found.verdicts[-1:]:
        screen.print(f"Flags: {' '.join(verdict.flags) or 'none'}")
    for name, cause in found.vetoes.items():
        screen.print(f"Veto {name} of the latest alert: {cause}")
    if not found.vetoes:
        screen.print("The latest alert has no veto.")
    screen.print("\nEvents" if found.events else "\nNo event is known.")
    for standing in found.events:
        verb = "a candidate" if standing.is_candidate else "not a candidate"
        screen.print(f"{standing.event_id}: {verb}: {standing.reason}")
