"""`kilowatch demo`."""

from __future__ import annotations

import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kilowatch.cli.board import DEFAULT_PORT, LOOPBACK, Port, until_stopped
from kilowatch.cli.options import Config
from kilowatch.errors import KilowatchError

if TYPE_CHECKING:
    from kilowatch.lab.night import Night
    from kilowatch.lab.rehearsal import Service

app = typer.Typer()
BANNER = "Kilowatch demo. Every alert and notice here is SIMULATED."


def _feed(night: Night, config: Path | None, pause_s: float) -> None:
    from kilowatch.lab.rehearsal import Player
    from kilowatch.settings import load_settings

    player = Player(load_settings(config))
    player.create_topics()
    for step in night.steps:
        print(step.caption, flush=True)
        player.play(step)
        time.sleep(pause_s)


def _show(night: Night, service: Service, pause_s: float) -> None:
    """What a subscriber sees: the priority topic, and the candidates once there are any."""
    from kilowatch.cli.live_table import RankedTable
    from kilowatch.cli.replay import funnel_lines
    from kilowatch.cli.terminal import console, print_funnel
    from kilowatch.records import Candidate, Verdict
    from kilowatch.stream.subscriber import Subscription

    screen, output = console(), service.settings.output
    passed, matched = RankedTable("priority", top=6), RankedTable("gw", top=8)
    with (
        Subscription[Verdict](output, "priority", {}) as priority,
        Subscription[Candidate](output, "gw", {}) as gw,
    ):
        for step in night.steps:
            screen.print(f"\n{step.caption}", style="bold")
            with screen.status("Working. A first run compiles, which takes some seconds."):
                service.play(step)
                for topic, subscription, table in (
                    ("priority", priority, passed),
                    ("gw", gw, matched),
                ):
                    while sum(subscription.positions.values()) < service.metrics.published(topic):
                        table.add(subscription.poll(0.02))
            screen.print(matched if matched.records_read else passed)
            time.sleep(pause_s)
    screen.print()
    screen.print("All alerts, as classified without the merger's time and distance:")
    print_funnel(funnel_lines(service.metrics.funnel()))
    (best,) = matched.ranked(1)
    print(f"\nOn top: {best.object_id}, which was simulated as a {night.truth[best.object_id]}.")


def _show_on_board(night: Night, port: int, pause_s: float) -> None:
    from kilowatch.board.server import listen, serve_board
    from kilowatch.lab.rehearsal import embedded_service

    listener = listen(LOOPBACK, port)
    with (
        until_stopped(),
        embedded_service() as service,
        serve_board(service.settings, service.store, listener, simulated=True) as url,
    ):
        print(f"Open the board at {url} (Ctrl-C stops it)\n", flush=True)
        for step in night.steps:
            time.sleep(pause_s)
            print(step.caption, flush=True)
            service.play(step)
        print(f"\nThe night is over. {night.kilonova_id} was simulated as a kilonova.")
        print(f"The board stays at {url} until Ctrl-C.", flush=True)
        service.worker.result()


@app.command()
def demo(
    pause: Annotated[
        float | None,
        typer.Option(
            min=0,
            help="Seconds between steps. Default: 1 on a terminal, 5 with --feed, 8 with --board.",
        ),
    ] = None,
    feed: Annotated[
        bool,
        typer.Option("--feed", help="Only send the night to the topics of your own settings."),
    ] = False,
    board: Annotated[
        bool, typer.Option("--board", help="Show the night on the web page, until Ctrl-C.")
    ] = False,
    port: Port = DEFAULT_PORT,
    config: Config = None,
) -> None:
    """Rehearse a search on simulated alerts, with no set-up."""
    if feed and board:
        raise KilowatchError(
            "choose one of --feed and --board; `kilowatch board` shows a fed night"
        )
    print(BANNER, flush=True)
    from kilowatch.lab.night import demo_night
    from kilowatch.lab.rehearsal import embedded_service

    if feed:
        _feed(demo_night(), config, 5 if pause is None else pause)
        return
    if board:
        _show_on_board(demo_night(), port, 8 if pause is None else pause)
        return
    with embedded_service() as service:
        _show(demo_night(), service, sys.stdout.isatty() if pause is None else pause)
