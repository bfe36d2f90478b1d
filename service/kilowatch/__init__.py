"""Kilowatch finds kilonovae in a telescope's alert stream."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = [
    "BadInputError",
    "Candidate",
    "DeadLetter",
    "Event",
    "KilowatchError",
    "Settings",
    "Subscription",
    "UnavailableError",
    "Verdict",
    "classify_table",
    "subscribe",
]

if TYPE_CHECKING:
    from kilowatch.api import classify_table, subscribe
    from kilowatch.errors import BadInputError, KilowatchError, UnavailableError
    from kilowatch.records import Candidate, DeadLetter, Event, Verdict
    from kilowatch.settings import Settings
    from kilowatch.stream.subscriber import Subscription
else:
    # Each name is imported on first use, so that `kilowatch --help` is quick.
    def __getattr__(name: str) -> object:
        if name in __all__:
            for module in ("errors", "api", "stream.subscriber"):
                if found := vars(import_module(f"kilowatch.{module}")).get(name):
                    return found
        raise AttributeError(f"module 'kilowatch' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
