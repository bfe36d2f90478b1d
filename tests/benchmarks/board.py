"""How long the board's pages take, over HTTP: python -m tests.benchmarks.board

The first request of an event draws its map. CPU time is the board's and the client's together.
"""

import os
import statistics
import subprocess
import sys
import time

import numpy as np

from kilowatch.board.priorities import BACKLOG_RECORDS, BestVerdicts
from kilowatch.lab.notices import Blob
from kilowatch.records import Verdict
from kilowatch.settings import settings_from
from kilowatch.stream.codec import decode_record, encode_records
from kilowatch.stream.embedded_broker import embedded_broker
from kilowatch.stream.latest import NewsFilter
from kilowatch.stream.logs import configure_logging
from tests.board.shift import MERGER_JD, alert, fetch, open_shift
from tests.made_records import verdict

PAGE_TARGET_S, HELP_TARGET_S = 0.5, 0.3
SMALL, MEDIUM, HUGE = Blob(197, -23, 1.5, 0.75), Blob(20, 10, 12, 5), Blob(200, 40, 60, 38)


def time_page(shift, label, page="", **query):
    """Returns the slowest wall time."""
    walls, cpus = [], []
    for _ in range(6):
        wall, cpu = time.perf_counter(), time.process_time()
        reply = fetch(shift.address(page, **query))
        walls.append(time.perf_counter() - wall)
        cpus.append(time.process_time() - cpu)
        assert reply.status == 200
    figures = walls[0], cpus[0], statistics.median(walls[1:]), statistics.median(cpus[1:])
    print(f"{label:52}", *(f"{each:9.3f}" for each in figures), f"{len(reply.text) / 1e3:7.0f}")
    return max(walls)


def add_event(shift, name, blob, candidates):
    notice = shift.announce(name, blob)
    ra, dec = notice.skymap.sample_positions(round(candidates / 0.95))
    places = enumerate(zip(ra.tolist(), dec.tolist(), strict=True))
    letters = str.maketrans("0123456789", "abcdefghij")
    shift.send(*(alert("ZTF24" + f"{n:07}".translate(letters), 0.3, *place) for n, place in places))
    (count,) = shift.store.events.count_candidates([name])
    return f"{notice.event.area90_deg2:,.0f} deg2, {count:,} candidates"


def time_event(kafka, blob, candidates):
    with open_shift(kafka, output={"prefix": f"board-{candidates}"}) as shift:
        label = add_event(shift, "S1", blob, candidates)
        slowest_s = max(
            time_page(shift, f"event: {label}", "event", id="S1"),
            time_page(shift, "  with up to 1,000 rows", "event", id="S1", rows=1000),
        )
        time_page(shift, "  CSV", "candidates.csv", id="S1")
        time_page(shift, "  overview")
        return slowest_s


def time_busy_weeks(kafka):
    rng = np.random.default_rng(0)
    with open_shift(kafka, output={"prefix": "board-weeks"}) as shift:
        for night in range(5):
            places = enumerate(rng.uniform((0, -30), (360, 60), (6000, 2)).tolist())
            shift.send(*(alert(f"{night}/{n}", night + 0.3, *place) for n, place in places))
        for number in range(40):
            shift.announce(f"S{number}", Blob(9 * number, 20, 10, 5))
        count = sum(shift.store.events.count_candidates([f"S{number}" for number in range(40)]))
        time_page(shift, f"overview: 40 events, {count:,} candidates")


def time_objects(kafka):
    rng = np.random.default_rng(0)
    with open_shift(kafka, output={"prefix": "board-objects"}) as shift:
        for count in (20, 2000):
            rows = zip(np.arange(-count, 0) / 2, rng.normal(19, 0.3, count), strict=True)
            name, bands = f"points{count}", rng.integers(1, 3, count).tolist()
            limit = {"jd": MERGER_JD - count / 2 - 1, "fid": 1, "diffmaglim": 20.5}
            shift.send(alert(name, -count / 2, history=[limit]))
            shift.send(*(alert(name, day, magpsf=mag, fid=bands.pop()) for day, mag in rows))
            stored = len(shift.store.curves.load([name]).points)
            time_page(shift, f"object: {stored:,} points, nearly all alerts", "object", id=name)


def time_backlog():
    """The follower's own work at start-up, without the broker's."""
    best, news, cpu_s = BestVerdicts(), NewsFilter(), 0.0
    priorities = iter(np.random.default_rng(0).uniform(size=BACKLOG_RECORDS).tolist())
    for start in range(0, BACKLOG_RECORDS, 1000):
        made = (verdict(f"o{start + n}", 1, next(priorities)) for n in range(1000))
        payloads, cpu = encode_records(made, "json"), time.process_time()
        best.add(filter(news.is_news, [decode_record(each, Verdict) for each in payloads]))
        cpu_s += time.process_time() - cpu
    print(f"\nranking a backlog of {BACKLOG_RECORDS:,} verdicts: {cpu_s:.1f} s of CPU")


def time_command(*words):
    """The median wall time, and the mean CPU time."""
    walls, before = [], os.times()
    for _ in range(10):
        start = time.perf_counter()
        subprocess.run([sys.executable, *words], check=True, stdout=subprocess.DEVNULL)
        walls.append(time.perf_counter() - start)
    return statistics.median(walls), (sum(os.times()[2:4]) - sum(before[2:4])) / len(walls)


def main():
    configure_logging(settings_from({"log": {"level": "error"}}))
    print(f"{'seconds':52} {'first':>9} {'its CPU':>9} {'later':>9} {'its CPU':>9} {'kB':>7}")
    with embedded_broker() as kafka:
        time_event(kafka, SMALL, 10)
        page_s = time_event(kafka, MEDIUM, 1000)
        time_event(kafka, HUGE, 10_000)
        time_busy_weeks(kafka)
        time_objects(kafka)
    time_backlog()
    help_s, help_cpu_s = time_command("-m", "kilowatch", "--help")
    print(f"slowest page with 1,000 candidates: {page_s:.3f} s (target {PAGE_TARGET_S})")
    print(f"kilowatch --help: {help_s:.3f} s (target {HELP_TARGET_S}), {help_cpu_s:.3f} s of CPU")
    sys.exit(page_s >= PAGE_TARGET_S or help_s >= HELP_TARGET_S)


if __name__ == "__main__":
    main()
