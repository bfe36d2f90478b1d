"""CPU per alert of `replay` and of classification, beside fastavro and stock astrorapid.

python -m tests.benchmarks.replay [--alerts N] [--stock PYTHON_WITH_ASTRORAPID]
"""

import argparse
import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from itertools import islice
from pathlib import Path

import fastavro
import numpy as np
from isal import igzip

from kilowatch.classify.classifier import Classifier
from kilowatch.classify.context import Context
from kilowatch.classify.grid import make_grids
from kilowatch.classify.ranker import Ranker
from kilowatch.lightcurves.points import BAND_NAMES, R, is_positive_detection
from kilowatch.settings import ClassifierSettings
from tests.benchmarks.stream import night, notices, write_files
from tests.scenes import Scene
from tests.servers import RedisServer

SAMPLE = 1540  # each real packet twice
FLOP_PER_GRID_ROW = 181_200  # in the two GRU layers
FLOP_SPARED_IN_FIRST_ROW = 120_000  # their state is zero


def best_cpu_s(function, repeats=5):
    def once():
        start = time.process_time()
        function()
        return time.process_time() - start

    return min(once() for _ in range(repeats))


def command_cost(*arguments):
    """CPU seconds of a command and of its embedded store."""
    words = [sys.executable, "-m", "kilowatch", *map(str, arguments)]
    child = subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, words
    return usage.ru_utime + usage.ru_stime


def stored_curves(scratch, *nights):
    with RedisServer(scratch / "redis", appendonly="no") as redis, Scene(redis.url) as scene:
        for days in nights:
            scene.send(*islice(night(days), SAMPLE))
        return scene.store.curves.load([f"ZTF{number:09}" for number in range(SAMPLE)])


def stock_cpu_s(python, curves):
    """Curves with no positive g or r detection cost it nothing: a service would skip them."""
    used = (
        points[is_positive_detection(points) & (points["band"] <= R)]
        for points in map(curves.curve, range(len(curves)))
    )
    columns = [
        [
            *(each[name].tolist() for name in ("jd", "mag", "mag_err")),
            [BAND_NAMES[b] for b in each["band"]],
        ]
        for each in used
        if len(each)
    ]
    script = Path(__file__).with_name("stock.py")
    done = subprocess.run(
        [python, "-I", script], input=json.dumps(columns), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return float(done.stdout)


def classification_costs(curves):
    """CPU seconds of astrorapid and the rule, of the ranker, and the network's GFLOP/s."""
    classifier, ranker = Classifier(ClassifierSettings()), Ranker()
    batches = [curves.take(slice(start, start + 500)) for start in range(0, len(curves), 500)]

    def over_batches(function):
        return best_cpu_s(
            lambda: [function(each, Context.unknown(len(each))) for each in batches], 20
        )

    ranker_s = over_batches(ranker.rank)
    astrorapid_s = over_batches(classifier.classify) - ranker_s
    inputs = []
    predict, classifier.predict = (
        classifier.predict,
        lambda *given: inputs.append(given) or predict(*given),
    )
    classifier.classify(curves, Context.unknown(len(curves)))
    rows = make_grids(*inputs[0]).last_row + 1
    flop = rows.sum() * FLOP_PER_GRID_ROW - np.count_nonzero(rows) * FLOP_SPARED_IN_FIRST_ROW
    return astrorapid_s, ranker_s, flop / astrorapid_s / 1e9


def peak_gflops():
    square = np.ones((1536, 1536), np.float32)
    return 2 * 1536**3 / best_cpu_s(lambda: square @ square) / 1e9


def archive_of(folder):
    path = folder.with_suffix(".tar.gz")
    with igzip.open(path, "wb") as file, tarfile.open(fileobj=file, mode="w|") as archive:
        archive.add(folder, "night")
    return path


def main(scratch, count, stock_python):
    sample = list(islice(night(), SAMPLE))
    events = write_files(scratch / "events", notices(10), ".json")
    tonight = write_files(scratch / "tonight", islice(night(), count))
    last_month = write_files(scratch / "last-month", islice(night(-29), count))
    tenth = write_files(scratch / "tenth", islice(night(), count // 10))

    def replay_s(*paths):
        return min(
            command_cost("replay", events, *paths, "--out", scratch / "out") for _ in range(3)
        )

    fixed_s = replay_s(write_files(scratch / "one", sample[:1]))
    print(f"start-up and reading ten notices, some with flat maps: {fixed_s:.2f} s, left out below")
    fastavro_us = (
        best_cpu_s(lambda: [list(fastavro.reader(io.BytesIO(p))) for p in sample], 3) / SAMPLE * 1e6
    )
    peak = peak_gflops()
    print(f"fastavro.reader: {fastavro_us:.0f} us per alert; sgemm peak: {peak:.0f} GFLOP/s")
    for label, nights, seconds in (
        ("fresh store", [1], replay_s(tonight) - fixed_s),
        ("month-old store", [-29, 1], replay_s(last_month, tonight) - replay_s(last_month)),
    ):
        ours_us, curves = seconds / count * 1e6, stored_curves(scratch, *nights)
        astrorapid_s, ranker_s, gflops = classification_costs(curves)
        astrorapid_us = astrorapid_s / SAMPLE * 1e6
        print(f"{label}, {len(curves.points) / SAMPLE:.0f} points per object, per alert:")
        print(f"  replay {ours_us:.1f} us; fastavro.reader is {fastavro_us / ours_us:.1f} times it")
        print(f"  classification {astrorapid_us:.1f} us, {gflops / peak:.0%} of the peak")
        print(f"  ranker {ranker_s / SAMPLE * 1e6:.1f} us")
        if stock_python:
            stock_us = stock_cpu_s(stock_python, curves) / SAMPLE * 1e6
            print(
                f"  stock astrorapid {stock_us:.0f} us, {stock_us / astrorapid_us:.0f} times ours"
            )
            print(f"  with fastavro: {(stock_us + fastavro_us) / ours_us:.0f} times replay")
    for label, path, alerts in (
        ("a tenth of the files", tenth, count // 10),
        ("a tenth, as .tar.gz", archive_of(tenth), count // 10),
        ("all, as .tar.gz", archive_of(tonight), count),
    ):
        print(f"replay of {label}: {(replay_s(path) - fixed_s) / alerts * 1e6:.0f} us per alert")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--alerts", type=int, default=50_000)
    parser.add_argument("--stock", help="a Python 3.7 that has astrorapid 0.1.30")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder), options.alerts, options.stock)
