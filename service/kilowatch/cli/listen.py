"""`kilowatch listen`."""

import signal
import sys
from collections.abc import Iterator
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

from kilowatch.cli.options import Config, Json

if TYPE_CHECKING:
    from kilowatch.cli.live_table import Filters, RankedTable
    from kilowatch.stream.subscriber import Subscription

app = typer.Typer()
_REFRESH_S = 0.25


class PreferredClass(StrEnum):
    KN = "KN"
    SN = "SN"
    OTHERS = "Others"
    INDISTINGUISHABLE = "Indistinguishable"


@app.command()
def listen(
    topic: Annotated[
        str | None,
        typer.Argument(
            metavar="[TOPIC]",
            help="priority, classified, gw, events or dead-letter. "
            "By default priority, or gw with a filter that needs it.",
        ),
    ] = None,
    json: Json = False,
    from_beginning: Annotated[
        bool, typer.Option("--from-beginning", help="Start with all that the topic still holds.")
    ] = False,
    min_priority: Annotated[float, typer.Option(min=0, max=1, help="The least kn_priority.")] = 0,
    min_gw_priority: Annotated[
        float, typer.Option(min=0, max=1, help="The least gw_priority.")
    ] = 0,
    classes: Annotated[
        list[PreferredClass] | None,
        typer.Option("--class", case_sensitive=False, help="Only this class. May be repeated."),
    ] = None,
    events: Annotated[
        list[str] | None,
        typer.Option("--event", metavar="ID", help="Only this event. May be repeated."),
    ] = None,
    top: Annotated[int, typer.Option(min=1, help="Rows of the live table.")] = 20,
    idle_timeout: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", min=0, help="Exit once nothing has arrived for so long."),
    ] = None,
    config: Config = None,
) -> None:
    """Follow an output topic, as a live table or as JSON lines."""
    from kilowatch.cli import terminal
    from kilowatch.cli.live_table import Filters, RankedTable
    from kilowatch.settings import load_settings
    from kilowatch.stream.logs import configure_logging
    from kilowatch.stream.subscriber import Subscription, topic_name

    settings = load_settings(config)
    configure_logging(settings)
    name = topic_name(settings.output, topic or ("gw" if events or min_gw_priority else "priority"))
    filters = Filters(min_priority, min_gw_priority, classes or (), events or ())
    _refuse_idle_filters(name, filters)
    subscription: Subscription[Any] = Subscription(
        settings.output,
        name,
        {} if from_beginning else None,
        late_verdicts=json,  # a log has room for the verdict on every detection
        idle_timeout_s=idle_timeout,
    )
    with subscription:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: subscription.stop())
        table = RankedTable(name, filters, top)
        if sys.stdout.isatty() and not json:
            _show_live(subscription, table)
            return
        for records in _batches(subscription):
            admitted = list(filter(filters.admit, records))
            if json:
                terminal.print_json_lines(admitted)
            else:
                terminal.print_plain_lines(admitted, table.columns)


def _refuse_idle_filters(topic: str, filters: "Filters") -> None:
    from kilowatch.records import TOPIC_RECORDS

    for option, is_given, field in (
        ("--min-priority", filters.min_kn_priority, "kn_priority"),
        ("--min-gw-priority", filters.min_gw_priority, "gw_priority"),
        ("--class", filters.classes, "preferred_class"),
        ("--event", filters.event_ids, "event_id"),
    ):
        if is_given and field not in TOPIC_RECORDS[topic].__struct_fields__:
            raise typer.BadParameter(f"the records of {topic} have no {field}", param_hint=option)


def _batches(subscription: "Subscription[Any]") -> Iterator[list[Any]]:
    while not subscription.stopped:
        yield subscription.poll(_REFRESH_S)


def _show_live(subscription: "Subscription[Any]", table: "RankedTable") -> None:
    from time import monotonic

    from rich.live import Live

    from kilowatch.cli import terminal

    drawn = 0.0
    with Live(table, console=terminal.console(), auto_refresh=False) as live:
        for records in _batches(subscription):
            table.add(records)
            state = "Ctrl-C ends." if subscription.connected else "THE BROKER IS AWAY; retrying."
            table.caption = f"{subscription.topic}: {table.records_read:,} records. {state}"
            if monotonic() - drawn >= _REFRESH_S:
                live.refresh()
                drawn = monotonic()
