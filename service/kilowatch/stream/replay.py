"""The pipeline over files, in a store of its own."""

import gc
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import cast

from kilowatch.gw.notices import Notice, is_notice
from kilowatch.settings import Settings
from kilowatch.stream.connect import connect_store
from kilowatch.stream.files import Unreadable, read_files
from kilowatch.stream.metrics import Funnel, Metrics
from kilowatch.stream.packets import Packet
from kilowatch.stream.pipeline import NoticeOutcome, Pipeline
from kilowatch.stream.science import Science
from kilowatch.stream.sinks import FileSink


@dataclass(frozen=True)
class ReplayResult:
    funnel: Funnel
    rows_left_out: int
    notices: Counter[NoticeOutcome]
    candidates: int  # active at the end


def _is_alert(item: Packet | Unreadable) -> bool:
    if isinstance(item, Unreadable):
        return False
    return not (item.origin.endswith(".json") or is_notice(item.payload))


def replay(
    files: Iterable[str],
    settings: Settings,
    out: Path | None,
    first: Notice | None = None,
    advance: Callable[[int], None] = lambda _: None,
) -> ReplayResult:
    """Each notice takes effect at its place among the alerts; `first` comes before them all."""
    metrics, science, notices = Metrics(), Science.load(settings), Counter[NoticeOutcome]()
    with connect_store(settings, temporary=True) as store, FileSink(out) as sink:
        pipeline = Pipeline(settings, science, store, sink, metrics, refill=lambda: None)
        gc.freeze()  # what was imported lives for ever: spare the collector the visits
        if first:
            notices[pipeline.apply_notice(first)] += 1
        for are_alerts, group in groupby(read_files(files, advance), _is_alert):
            if are_alerts:
                pipeline.process_alerts(cast(Iterable[Packet], group))
                continue
            for item in group:
                if isinstance(item, Unreadable):
                    pipeline.reject("alert", Packet(b"", item.origin), item.reason)
                else:
                    notices[pipeline.process_notice(item)] += 1
        event_ids = [event.event_id for event in store.events.events()]
        candidates = sum(store.events.count_candidates(event_ids))
    return ReplayResult(metrics.funnel(), pipeline.rows_left_out, notices, candidates)
