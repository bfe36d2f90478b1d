"""Candidates as CSV."""

import csv
import io
from collections.abc import Iterable
from typing import Any

from kilowatch.records import Candidate

COLUMNS = (
    *("event_id", "object_id", "gw_priority", "kn_priority", "preferred_class", "ra", "dec"),
    *("jd", "band", "magpsf", "sigmapsf", "color_g_r_mag", "fade_rate_mag_per_day"),
    *("fade_rate_err_mag_per_day", "n_detections", "days_since_merger", "credible_level"),
    *("credible_level_3d", "distance_mpc", "distance_err_mpc", "absolute_mag", "host", "flags"),
)


def _cell(value: Any) -> Any:
    """A spreadsheet runs text that starts like a formula."""
    is_risky = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_risky else value


def candidates_csv(candidates: Iterable[Candidate]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(("rank", *COLUMNS))
    for rank, each in enumerate(candidates, 1):
        flat = {"host": each.host and each.host.name, "flags": " ".join(each.flags)}
        writer.writerow((rank, *(_cell(flat.get(name, getattr(each, name))) for name in COLUMNS)))
    return text.getvalue()
