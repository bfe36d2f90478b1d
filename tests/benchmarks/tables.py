"""The cost of a photometry table by its size and shape: python -m tests.benchmarks.tables"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from kilowatch.lightcurves.tables import read_table

SHAPES = [(1, 40), (2_500, 40), (25_000, 40), (1, 5_000), (1, 50_000)]  # objects, rows of each
# A child's own peak: ru_maxrss would start from its parent's.
REPORT_PEAK = (
    "import atexit, sys; atexit.register(lambda: print(*(line.split()[1] for line in "
    "open('/proc/self/status') if 'VmHWM' in line), file=sys.stderr)); "
)
IMPORT_APP = "from kilowatch.cli.main import app; "
INTERFACES = {
    "classify --json": IMPORT_APP + "app(['classify', '--json', sys.argv[1]])",
    "classify": IMPORT_APP + "app(['classify', sys.argv[1]])",
    "classify_table": "import kilowatch; kilowatch.classify_table(sys.argv[1])",
}


def random_photometry(objects, rows_each, seed=0):
    """Fading sources seen about daily, half of the rows limits, in a random order."""
    rng = np.random.default_rng(seed)
    days = rng.uniform(0.01, 2, (objects, rows_each)).cumsum(axis=1) * min(1, 3000 / rows_each)
    mag = 18 + np.minimum(days * rng.uniform(0, 0.3, (objects, 1)), 2.5)
    count = objects * rows_each
    is_limit = rng.random(count) < 0.5
    columns = {
        "object_id": np.repeat([f"object{number}" for number in range(objects)], rows_each),
        "jd": (2461000 + days.ravel()).round(6),
        "fid": rng.integers(1, 3, count),
        "magpsf": pa.array(rng.normal(mag.ravel(), 0.1).round(3), mask=is_limit),
        "sigmapsf": pa.array(rng.uniform(0.05, 0.2, count).round(3), mask=is_limit),
        "diffmaglim": rng.normal(20.7, 0.3, count).round(3),
    }
    return pa.table(columns).take(rng.permutation(count))


def cpu_seconds(function, *arguments):
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start


def run(code, path):
    """CPU seconds and peak MB of a fresh process."""
    before = os.times()
    done = subprocess.run(
        [sys.executable, "-c", REPORT_PEAK + code, path],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        check=True,
    )
    return sum(os.times()[2:4]) - sum(before[2:4]), int(done.stderr.split()[-1]) / 1024


def main():
    with tempfile.TemporaryDirectory() as folder:
        csv, parquet = Path(folder, "table.csv"), Path(folder, "table.parquet")
        pyarrow.csv.write_csv(random_photometry(*SHAPES[0]), csv)
        read_table(csv)
        run(INTERFACES["classify"], csv)  # compiles
        for objects, rows_each in SHAPES:
            table = random_photometry(objects, rows_each)
            pyarrow.csv.write_csv(table, csv)
            pyarrow.parquet.write_table(table, parquet)
            print(f"{objects:,} objects of {rows_each:,} rows")
            bare = cpu_seconds(pyarrow.csv.read_csv, csv)
            for path in (csv, parquet):
                seconds = cpu_seconds(read_table, path)
                print(f"  read {path.suffix:12}{seconds:7.2f} s, {seconds / bare:.1f} x read_csv")
            for name, code in INTERFACES.items():
                seconds, peak_mb = run(code, csv)
                print(f"  {name:17}{seconds:7.2f} s, {peak_mb:.0f} MB", flush=True)


if __name__ == "__main__":
    main()
