"""The Python interface: classify a table, and follow a topic."""

import os
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack, overload

from kilowatch.records import Candidate, DeadLetter, Event, Verdict
from kilowatch.settings import ENV_PREFIX, Settings, load_settings

if TYPE_CHECKING:
    from kilowatch.stream.subscriber import Subscription

SettingsSource = Settings | str | os.PathLike[str] | None


def _settings(source: SettingsSource) -> Settings:
    """As a command would find them."""
    if isinstance(source, Settings):
        return source
    path = source or os.environ.get(f"{ENV_PREFIX}CONFIG")
    return load_settings(Path(path) if path else None)


def classify_table(table: Any, settings: SettingsSource = None) -> list[Verdict]:
    """A verdict for each detection, by object and then by time.

    `table` is the path of a file, a data frame, an astropy or Arrow table, or a dict of
    columns. Raises BadInputError, naming the row and column, where it is ambiguous.
    """
    from kilowatch.lightcurves.tables import read_table
    from kilowatch.stream.table_verdicts import table_verdicts

    photometry = read_table(table)
    for cause, rows in photometry.left_out.items():
        warnings.warn(f"left out {rows} row(s) {cause}", stacklevel=2)
    batches = table_verdicts(photometry, _settings(settings))
    return [verdict for batch in batches for verdict in batch]


class _Options(TypedDict, total=False):
    from_beginning: bool
    idle_timeout_s: float | None
    late_verdicts: bool


@overload
def subscribe(
    topic: Literal["priority", "classified"] = ...,
    settings: SettingsSource = ...,
    **options: Unpack[_Options],
) -> "Subscription[Verdict]": ...
@overload
def subscribe(
    topic: Literal["gw"], settings: SettingsSource = ..., **options: Unpack[_Options]
) -> "Subscription[Candidate]": ...
@overload
def subscribe(
    topic: Literal["events"], settings: SettingsSource = ..., **options: Unpack[_Options]
) -> "Subscription[Event]": ...
@overload
def subscribe(
    topic: Literal["dead-letter"], settings: SettingsSource = ..., **options: Unpack[_Options]
) -> "Subscription[DeadLetter]": ...
@overload
def subscribe(
    topic: str, settings: SettingsSource = ..., **options: Unpack[_Options]
) -> "Subscription[Any]": ...
def subscribe(
    topic: str = "priority",
    settings: SettingsSource = None,
    *,
    from_beginning: bool = False,
    idle_timeout_s: float | None = None,
    late_verdicts: bool = False,
) -> "Subscription[Any]":
    """Follow an output topic, without its duplicates and superseded records.

    Use the result in a `with` block, and iterate over it or `poll` it. It starts with what is
    published from now on, or `from_beginning`. It ends at `stop()`, or once nothing has arrived
    for `idle_timeout_s`. `late_verdicts` keeps verdicts that a later one has superseded.
    """
    from kilowatch.stream.subscriber import Subscription

    return Subscription(
        _settings(settings).output,
        topic,
        {} if from_beginning else None,
        late_verdicts=late_verdicts,
        idle_timeout_s=idle_timeout_s,
    )
