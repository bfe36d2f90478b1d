"""One line of `kilowatch check`."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    """With a problem, the service cannot run or could lose data. A warning is a lesser risk."""

    level: Literal["ok", "warning", "problem"]
    text: str
    cure: str = ""
