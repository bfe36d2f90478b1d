"""`kilowatch gw`."""

from __future__ import annotations

import sys
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from kilowatch.cli import terminal
from kilowatch.cli.live_table import CANDIDATE_COLUMNS, EVENT_COLUMNS
from kilowatch.cli.options import Config, EventId, Json, MergerTime
from kilowatch.errors import KilowatchError, UnavailableError
from kilowatch.times import utc_minute

if TYPE_CHECKING:
    from kilowatch.gw.notices import Notice
    from kilowatch.records import Event
    from kilowatch.settings import Settings

NEW_STORE = "The store is new or was emptied. A worker, or `gw add`, refills it from Kafka."

app = typer.Typer(name="gw", help="Gravitational-wave events.", no_args_is_help=True)
EventName = Annotated[str, typer.Argument(metavar="EVENT", help="As in `gw list`.")]


def _apply(name: str, notice_for: Callable[[Event | None], Notice], settings: Settings) -> None:
    """`notice_for` is given the event's revision in force, if there is one."""
    from kilowatch.gw.watch import state_at
    from kilowatch.stream.logs import configure_logging
    from kilowatch.stream.publishing import open_pipeline

    configure_logging(settings, level="warning")
    with open_pipeline(settings) as pipeline:
        pipeline.prepare()
        events = pipeline.store.events
        notice = notice_for(events.event(name))
        events.require_writable()  # a refusal here leaves nothing half done
        try:
            outcome = pipeline.apply_notice(notice)
        except UnavailableError as error:
            raise KilowatchError(
                f"{error}. The change may be half done: run this command again to finish it"
            ) from None
        event, (count,) = events.event(name), events.count_candidates([name])
        latest_jd = pipeline.store.recent.latest_jd()
    if outcome == "mock" or event is None:
        raise KilowatchError(f"{name} is a mock event: set gw.admit_mock to match it")
    if outcome == "superseded":
        print(f"Nothing changed: {name}'s {event.alert_type} of {event.time_created} is in force.")
    elif outcome == "skipped":
        print(f"{name} is not matched: {event.reason}.")
    elif event.merger_jd is None:
        print(f"{name} is retracted for good, and its candidates are withdrawn.")
    else:
        print(
            f"{name} is {state_at(event, latest_jd, settings.gw)}: merger at "
            f"{utc_minute(event.merger_jd)} UTC, {event.area90_deg2:,.1f} deg2 at 90%. "
            f"Candidates so far: {count:,}"
        )


@app.command()
def add(
    file: Annotated[
        Path,
        typer.Argument(exists=True, dir_okay=False, help="A JSON or Avro notice, or a FITS map."),
    ],
    event_id: EventId = None,
    merger_time: MergerTime = None,
    config: Config = None,
) -> None:
    """Add or update an event by hand, and match all that has been seen since its merger."""
    from kilowatch.gw.notices import as_update_of, is_notice, notice_from_skymap, parse_notice
    from kilowatch.settings import load_settings
    from kilowatch.stream.files import read_whole

    settings, data = load_settings(config), read_whole(file)
    if not is_notice(data):
        bare = notice_from_skymap(data, event_id, merger_time, datetime.now(UTC))

        def update(known: Event | None) -> Notice:
            return as_update_of(known, bare, may_move_merger=bool(merger_time)) if known else bare

        _apply(bare.event.event_id, update, settings)
    elif event_id or merger_time:
        raise KilowatchError("a notice names its own event and time: leave out those options")
    else:
        notice = parse_notice(data)
        _apply(notice.event.event_id, lambda _: notice, settings)


@app.command()
def retract(
    event: EventName,
    force: Annotated[bool, typer.Option("--force", help="Even if it is not known yet.")] = False,
    config: Config = None,
) -> None:
    """Withdraw an event and all its candidates. This cannot be undone."""
    from kilowatch.gw.notices import retraction
    from kilowatch.settings import load_settings

    def checked(known: Event | None) -> Notice:
        # A slip of one letter could otherwise block tonight's next event.
        if not known and not force:
            raise KilowatchError(f"{event!r} is not a known event: see `gw list`, or use --force")
        return retraction(event, datetime.now(UTC))

    _apply(event, checked, load_settings(config))


@app.command("list")
def list_events(json: Json = False, config: Config = None) -> None:
    """List the known events, with their state and number of candidates."""
    from types import SimpleNamespace

    from msgspec.structs import asdict

    from kilowatch.gw.watch import state_at
    from kilowatch.settings import load_settings
    from kilowatch.stream.connect import open_store

    settings = load_settings(config)
    with open_store(settings) as store:
        events, latest_jd = store.events.events(), store.recent.latest_jd()
        counts = store.events.count_candidates([event.event_id for event in events])
        is_new = store.events.state().epoch is None
    rows: list[Any] = [
        asdict(event) | {"state": state_at(event, latest_jd, settings.gw), "candidates": count}
        for event, count in zip(events, counts, strict=True)
    ]
    if json:
        terminal.print_json_lines(rows)
    elif rows:
        screen = terminal.console()
        columns = (
            *EVENT_COLUMNS,
            terminal.Column("Candidates", terminal.field("candidates"), ",d"),
        )
        shown = [SimpleNamespace(**row) for row in rows]
        screen.print(terminal.record_table(shown, columns, screen.width))
    else:
        print(NEW_STORE if is_new else "No event is known. `kilowatch gw add FILE` adds one.")


@app.command()
def candidates(
    event: EventName,
    top: Annotated[
        int | None, typer.Option(min=1, help="Only so many. Default: 50 in a table, else all.")
    ] = None,
    csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    json: Json = False,
    config: Config = None,
) -> None:
    """List an event's active candidates, in the order in which to observe them."""
    from kilowatch.gw.export import candidates_csv
    from kilowatch.settings import load_settings
    from kilowatch.stream.connect import open_store

    if csv and json:
        raise KilowatchError("choose one of --csv and --json")
    with open_store(load_settings(config)) as store:
        known, ranked = store.events.event(event), store.events.candidates(event)
        if store.events.state().epoch is None:
            raise KilowatchError(NEW_STORE)
    if known is None:
        raise KilowatchError(f"{event!r} is not a known event: see `kilowatch gw list`")
    if json:
        terminal.print_json_lines(ranked[:top])
    elif csv:
        sys.stdout.write(candidates_csv(ranked[:top]))
    elif ranked:
        screen, shown = terminal.console(), ranked[: top or 50]
        columns = (*CANDIDATE_COLUMNS[1:], terminal.VERDICT_COLUMNS[-1])
        caption = f"{len(shown):,} of {event}'s {len(ranked):,} candidates"
        screen.print(terminal.record_table(shown, columns, screen.width, caption))
    else:
        print(
            f"{event} has no candidates."
            if known.state == "active"
            else f"{event} is {known.state}."
        )
