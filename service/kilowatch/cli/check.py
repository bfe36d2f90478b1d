"""`kilowatch check`."""

import typer

from kilowatch.cli.options import Config, Json

app = typer.Typer()

COLOURS = {"ok": "green", "warning": "yellow", "problem": "red"}
MAX_LINE = 600


@app.command()
def check(config: Config = None, json: Json = False) -> None:
    """Test the settings, Kafka and Redis. Says how to mend each problem, and exits 1 on one."""
    from json import dumps

    from kilowatch.settings import load_settings
    from kilowatch.stream.check import check_all
    from kilowatch.stream.logs import configure_logging, redact
    from kilowatch.text import printable

    settings = load_settings(config)
    configure_logging(settings)
    problems = 0
    for part, findings in check_all(settings):
        for level, text, cure in findings:
            problems += level == "problem"
            text, cure = (printable(redact(words), MAX_LINE) for words in (text, cure))
            if json:
                typer.echo(dumps({"part": part, "level": level, "text": text, "cure": cure}))
                continue
            typer.echo(f"{typer.style(f'{level:8}', COLOURS[level])} {part:9} {text}")
            if cure:
                typer.echo(f"{'':18} To mend: {cure}")
    raise typer.Exit(1 if problems else 0)
