"""`kilowatch lab`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from operator import itemgetter
from pathlib import Path
from typing import Annotated

import typer

from kilowatch.cli.options import Config, Json
from kilowatch.errors import KilowatchError

LAB_MODULES = ("h5py", "matplotlib", "pandas", "scipy", "sncosmo")
MAX_EXPOSURES = 20_000_000

app = typer.Typer()
lab = typer.Typer(help="Simulate, train the ranker, and measure it.", no_args_is_help=True)
app.add_typer(lab, name="lab")

Data = Annotated[
    Path,
    typer.Option(
        metavar="FOLDER",
        exists=True,
        file_okay=False,
        help="Model files and real light curves, laid out as in docs/lab.md.",
    ),
]
Seed = Annotated[int, typer.Option(min=0, help="The same seed gives the same result.")]


@contextmanager
def _lab_command(*output_folders: Path | None) -> Iterator[None]:
    """Check for the extra, and make the folders, before any long work."""
    if missing := [name for name in LAB_MODULES if not find_spec(name)]:
        raise KilowatchError(
            f'the lab needs {", ".join(missing)}: in a checkout, pip install ".[lab]"'
        )
    try:
        for folder in filter(None, output_folders):
            folder.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        if not error.filename:
            raise
        raise KilowatchError(f"{error.filename}: {error.strerror}") from None


def _print_table(headings: Sequence[str], rows: Sequence[Sequence[object]], caption: str) -> None:
    """Numbers are printed to one decimal."""
    from kilowatch.cli import terminal

    columns = [
        terminal.Column(heading, itemgetter(place), "" if isinstance(cell, str) else ".1f")
        for place, (heading, cell) in enumerate(zip(headings, rows[0], strict=True))
    ]
    console = terminal.console()
    console.print(caption)
    console.print(terminal.record_table(rows, columns, console.width))


def _print_json(results: Sequence[object]) -> None:
    import msgspec

    for result in results:
        print(msgspec.json.encode(result).decode())


@lab.command()
def train(
    data: Data,
    out: Annotated[Path, typer.Option(dir_okay=False, help="The weights.")] = Path("ranker.npz"),
    seed: Seed = 0,
    rounds: Annotated[
        int, typer.Option(min=1, help="Each has a fresh simulation. A tenth as many are blind.")
    ] = 250,
    count: Annotated[
        int, typer.Option(min=500, max=100_000, help="Kilonovae in each simulation.")
    ] = 20_000,
) -> None:
    """Train and calibrate the ranker. The defaults gave the weights that ship."""
    with _lab_command(out.parent):
        from kilowatch.classify.ranker import Ranker
        from kilowatch.cli.terminal import progress_bar
        from kilowatch.lab import training

        total = sum(training.rounds_of_each(rounds))
        with progress_bar("Training", total, shown=True) as advance:
            weights = training.train(data, seed, rounds, count, lambda: advance(1))
        weights.save(out)
        print(f"Wrote {Ranker(weights).name} to {out}")


@lab.command()
def paper(
    data: Data,
    plots: Annotated[
        Path | None, typer.Option(metavar="DIR", file_okay=False, help="Draw four PNG files here.")
    ] = None,
    count: Annotated[int, typer.Option(min=50, max=20_000, help="Injections in each set.")] = 1000,
    seed: Seed = 0,
    json: Json = False,
    config: Config = None,
) -> None:
    """Repeat the experiments of Stachie et al. (2020), beside their figures."""
    with _lab_command(plots):
        from kilowatch.lab.paper import reproduce, results
        from kilowatch.settings import load_settings

        found = reproduce(data, load_settings(config).classifier, count, seed)
        if json:
            _print_json(results(found))
        else:
            rows = [
                (row.quantity, row.unit, row.paper, row.without_redshift, row.with_redshift)
                for row in results(found)
            ]
            headings = ("Quantity", "Unit", "Paper", "No redshift", "Redshift")
            _print_table(headings, rows, "Stachie et al. (2020), and this classifier")
        if plots:
            from kilowatch.lab.plots import plot_paper

            plot_paper(found, plots)


def _filters(given: str) -> str:
    letters = re.sub(r"[,\s-]", "", given.lower())
    if not re.fullmatch("[gri]{1,12}", letters):
        raise typer.BadParameter("give up to 12 of the letters g, r and i, such as grg")
    return letters


def _finite(value: float) -> float:
    if value != value:
        raise typer.BadParameter("is not a number")
    return value


@lab.command()
def evaluate(
    data: Data,
    filters: Annotated[
        str, typer.Option(callback=_filters, help="A night's exposures in order, such as grg.")
    ] = "gr",
    depth: Annotated[
        float, typer.Option(min=17, max=25, callback=_finite, help="5-sigma limit, AB mag.")
    ] = 21.5,
    every_days: Annotated[
        float, typer.Option(min=0.25, max=10, callback=_finite, help="From one visit to the next.")
    ] = 1,
    span_days: Annotated[
        float, typer.Option(min=0.5, max=30, callback=_finite, help="Length of the search.")
    ] = 5,
    gap_hours: Annotated[
        float, typer.Option(min=0.01, max=6, callback=_finite, help="Between a night's exposures.")
    ] = 1.5,
    clear_share: Annotated[
        float, typer.Option(min=0.05, max=1, callback=_finite, help="Of the nights.")
    ] = 0.75,
    blind: Annotated[
        bool, typer.Option("--blind", help="A standing survey, with no merger time or distance.")
    ] = False,
    real_logs: Annotated[
        bool,
        typer.Option("--real-logs", help="Blind, on real supernovae's logs instead of a cadence."),
    ] = False,
    count: Annotated[int, typer.Option(min=100, max=200_000, help="Kilonovae to draw.")] = 20_000,
    seed: Seed = 0,
    weights: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="From `lab train`; else those that ship."),
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="DIR", file_okay=False, help="Draw recall.png here.")
    ] = None,
    save: Annotated[
        Path | None,
        typer.Option(metavar="DIR", file_okay=False, help="Write the simulated tables here."),
    ] = None,
    json: Json = False,
    config: Config = None,
) -> None:
    """Measure recall against false alarms on a simulated search."""
    with _lab_command(plot, save):
        from kilowatch.classify.ranker import SHIPPED_WEIGHTS, Ranker, Weights
        from kilowatch.lab import evaluation
        from kilowatch.lab.export import write_sample
        from kilowatch.lab.logs import Cadence
        from kilowatch.lab.plots import plot_recall
        from kilowatch.settings import load_settings

        settings = load_settings(config).classifier
        ranker = Ranker(Weights.load(weights or SHIPPED_WEIGHTS))
        cadence = Cadence(
            filters, depth, every_days, span_days, gap_hours / 24, clear_share, triggered=not blind
        )
        if real_logs and cadence not in (Cadence(), Cadence(triggered=False)):
            raise KilowatchError("--real-logs have their own filters, depths and dates: give none")
        if count * len(filters) * (span_days + cadence.history_days) / every_days > MAX_EXPOSURES:
            raise KilowatchError(f"that is over {MAX_EXPOSURES:,} exposures: lower --count")
        search = evaluation.simulate_search(data, None if real_logs else cadence, count, seed)
        methods = evaluation.evaluate(search, ranker, settings)
        if save:
            write_sample(search.sample, save)
        if plot:
            plot_recall(methods, plot / "recall.png")
        if json:
            _print_json(
                [vars(each) | {"detected_share": search.detected_share} for each in methods]
            )
            return

    labels = search.sample.labels.tolist()
    if search.detected_share is not None:
        print(f"{search.detected_share:.1%} of {count:,} kilonovae are detected twice.")
    print(
        f"Shares below are of {labels.count('KN'):,} kilonovae, {labels.count('SN'):,} supernovae "
        f"and {labels.count('impostor'):,} impostors. A kilonova must pass within "
        f"{evaluation.EARLY_DAYS[search.localized]:g} days of its first detection."
    )
    _print_table(
        ["Method", *(f"{share:.1%}" for share in methods[0].recall), "Impostors at 1%"],
        [
            [each.name, *(100 * x for x in each.recall.values()), 100 * each.impostors[0.01]]
            for each in methods
        ],
        "Kilonovae found (%), by the share of supernovae that pass",
    )
    _print_table(
        ["Class or family", *(f"{each.name}: {each.rule}" for each in methods)],
        [[name, *(100 * each.passing[name] for each in methods)] for name in methods[0].passing],
        "Passing (%) at each method's own setting",
    )


@lab.command()
def pack_kasen(
    source: Annotated[
        Path,
        typer.Argument(
            metavar="SOURCE",
            exists=True,
            file_okay=False,
            help="The published folder systematic_kilonova_model_grid.",
        ),
    ],
    data: Data,
) -> None:
    """Bin the kilonova models of Kasen et al. (2017) into the data folder."""
    with _lab_command():
        from kilowatch.lab.folder import KASEN_GRID
        from kilowatch.lab.kasen import pack_grid

        target = data / KASEN_GRID
        target.parent.mkdir(exist_ok=True)
        print(f"Wrote {pack_grid(source, target)} models to {target}")
