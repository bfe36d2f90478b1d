"""A thread for each topic fills the ledger, and a thread for each endpoint empties it."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

import structlog

from kilowatch.classify.ranker import RECOMMENDED_THRESHOLD
from kilowatch.errors import UnavailableError
from kilowatch.notify.endpoints import Endpoint, open_endpoints
from kilowatch.notify.ledger import Ledger, Policy
from kilowatch.records import Verdict
from kilowatch.settings import OutputSettings, Settings
from kilowatch.stream.subscriber import Subscription

FIRST_RETRY_S = 1.0
LONGEST_RETRY_S = 30.0
_IDLE_S = 0.1

log = structlog.get_logger(__name__)


def state_file(settings: Settings) -> Path:
    default = settings.store.folder / "notify" / f"{settings.output.prefix}.sqlite3"
    return settings.notify.state_file or default


def run_notifier(
    settings: Settings, stop: threading.Event, *, from_beginning: bool = False
) -> None:
    """Until `stop` is set. `from_beginning` reads each topic afresh, and repeats no message."""
    wishes = settings.notify
    endpoints = open_endpoints(wishes.urls)
    threshold = RECOMMENDED_THRESHOLD if wishes.min_kn_priority is None else wishes.min_kn_priority
    policy = Policy(wishes.urls.keys(), threshold, wishes.min_gw_priority, settings.gw.admit_mock)

    def stop_all_after(job: Callable[[Ledger, threading.Event], None]) -> None:
        try:
            job(ledger, stop)
        finally:
            stop.set()

    jobs = [partial(_deliver, endpoint) for endpoint in endpoints]
    jobs += [partial(_follow, settings.output, topic, from_beginning) for topic in wishes.topics]
    with closing(Ledger(state_file(settings), policy)) as ledger:
        log.info("notifying", endpoints=list(wishes.urls), min_kn_priority=threshold)
        for name, count in ledger.waiting().items():
            if name not in wishes.urls:
                log.warning("messages wait for a name not in notify.urls", name=name, count=count)
        with ThreadPoolExecutor(len(jobs)) as threads:
            list(threads.map(stop_all_after, jobs))
        log.info("stopped", waiting=ledger.waiting())


def _follow(
    output: OutputSettings, topic: str, from_beginning: bool, ledger: Ledger, stop: threading.Event
) -> None:
    name = output.topic(topic)
    saved = {} if from_beginning else ledger.positions(name)
    while not stop.is_set():
        try:
            subscription: Subscription[Verdict] = Subscription(output, topic, saved)
        except UnavailableError as error:
            log.warning("waiting for the broker", reason=str(error))
            stop.wait(FIRST_RETRY_S)
            continue
        with subscription:
            ledger.take_in([], name, saved := dict(subscription.positions))
            log.info("following", topic=name)
            while not stop.is_set():
                records = subscription.poll(_IDLE_S)
                if subscription.positions != saved:
                    ledger.take_in(records, name, saved := dict(subscription.positions))


def _deliver(endpoint: Endpoint, ledger: Ledger, stop: threading.Event) -> None:
    retry_s = FIRST_RETRY_S
    while not stop.is_set():
        if not (found := ledger.next_message(endpoint.name)):
            stop.wait(_IDLE_S)
            continue
        number, message = found
        if endpoint.send(message):
            ledger.delivered(number)
            log.info("sent", endpoint=endpoint.name, title=message.title)
            retry_s = FIRST_RETRY_S
        else:
            ledger.failed(number)
            waiting = ledger.waiting()[endpoint.name]
            log.warning("cannot send", endpoint=endpoint.name, waiting=waiting, retry_in_s=retry_s)
            stop.wait(retry_s)
            retry_s = min(2 * retry_s, LONGEST_RETRY_S)
