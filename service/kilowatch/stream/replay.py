"""The pipeline over files."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import cast

from kilowatch.gw.notices import Notice, is_notice
from kilowatch.records import Candidate
from kilowatch.settings import Settings
from kilowatch.stream.connect import connect_store
from kilowatch.stream.files import Unreadable, read_files
from kilowatch.stream.memory import settle_memory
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
    candidates: list[Candidate]  # active at the end, the most urgent first


def _is_alert(item: Packet | Unreadable) -> bool:
    if isinstance(item, Unreadable):
        return False
    return not (item.origin.endswith(".json") or is_notice(item.payload))


@contextmanager
def temporary_pipeline(settings: Settings, out: Path | None) -> Iterator[Pipeline]:
    """With an empty store of its own, writing files."""
    science = Science.load(settings)
    with connect_store(settings, temporary=True) as store, FileSink(out) as sink:
        yield Pipeline(settings, science, store, sink, Metrics(), refill=lambda: None)


def play(pipeline: Pipeline, items: Iterable[Packet | Unreadable]) -> Counter[NoticeOutcome]:
    """Each notice takes effect at its place among the alerts."""
    notices = Counter[NoticeOutcome]()
    for are_alerts, group in groupby(items, _is_alert):
        if are_alerts:
            pipeline.process_alerts(cast(Iterable[Packet], group))
            continue
        for item in group:
            if isinstance(item, Unreadable):
                pipeline.reject("alert", Packet(b"", item.origin), item.reason)
            else:
                notices[pipeline.process_notice(item)] += 1
    return notices


def replay(
    pipeline: Pipeline, files: Iterable[str], first: Notice | None, advance: Callable[[int], None]
) -> ReplayResult:
    """`first` comes before all the files. `advance` is told of the bytes read."""
    settle_memory()
    notices = Counter([pipeline.apply_notice(first)] if first else [])
    notices += play(pipeline, read_files(files, advance))
    events = pipeline.store.events
    candidates = [each for event in events.events() for each in events.candidates(event.event_id)]
    candidates.sort(key=lambda candidate: -candidate.gw_priority)
    return ReplayResult(pipeline.metrics.funnel(), pipeline.rows_left_out, notices, candidates)
