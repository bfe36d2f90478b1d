"""Sky maps: the cost of each step, the memory of fifty, and a crossmatch beside ligo.skymap's.

    python -m tests.benchmarks.crossmatch MAP... [--ligo-python PATH] [--galaxies TABLE]

ligo.skymap is under the GPL, so it lives in an interpreter of its own. Times are CPU times.
"""

import argparse
import io
import itertools
import subprocess
import time
import tracemalloc
from pathlib import Path

import numpy as np

from kilowatch.gw.fits import read_skymap
from kilowatch.gw.hosts import HostCatalogue
from kilowatch.gw.skymap import SkyMap, pixels_at
from kilowatch.settings import HostSettings

BATCH = 500
LIGO_SCRIPT = """
import io, sys, time
import numpy as np
from astropy.coordinates import SkyCoord
from ligo.skymap.io import read_sky_map
from ligo.skymap.postprocess import crossmatch

ra, dec, mpc = np.load(io.BytesIO(sys.stdin.buffer.read()))
targets = SkyCoord(ra, dec, mpc, unit=("deg", "deg", "Mpc"))
started = time.process_time()
skymap = read_sky_map(sys.argv[1], moc=True)
read = time.process_time()
found = crossmatch(skymap, targets)
seconds = [read - started, time.process_time() - read]
answer = np.hstack([seconds, found.searched_prob, found.searched_prob_vol])
sys.stdout.buffer.write(answer.tobytes())
"""


def cpu_seconds(function, repeats=20):
    function()
    started = time.process_time()
    for _ in range(repeats):
        function()
    return (time.process_time() - started) / repeats


def targets(skymap, count):
    """Positions and distances drawn from the map itself."""
    rng = np.random.default_rng(0)
    ra, dec = rng.permutation(skymap.sample_positions(count), axis=1)
    found = skymap.locate(pixels_at(ra, dec))
    mpc = np.abs(rng.normal(found.distance_mpc, found.distance_err_mpc))
    return ra, dec, np.nan_to_num(mpc, nan=skymap.distance_mpc)


def report_operations(path):
    data = path.read_bytes()
    skymap = read_skymap(data).skymap
    stored = skymap.to_bytes()
    ra, dec, _ = targets(skymap, BATCH)
    pixels = pixels_at(ra, dec)
    print(
        f"{path.name}: read {cpu_seconds(lambda: read_skymap(data), 1) * 1e3:.0f} ms, "
        f"holds {skymap.size_bytes / 1e6:.2f} MB, "
        f"load {cpu_seconds(lambda: SkyMap.from_bytes(stored)) * 1e3:.2f} ms, per position: "
        f"pixels_at {cpu_seconds(lambda: pixels_at(ra, dec)) / BATCH * 1e6:.2f} us, "
        f"locate {cpu_seconds(lambda: skymap.locate(pixels)) / BATCH * 1e6:.2f} us"
    )
    return skymap


def report_against_ligo(path, skymap, interpreter, count):
    ra, dec, mpc = targets(skymap, count)
    request = io.BytesIO()
    np.save(request, [ra, dec, mpc])
    command = [interpreter, "-c", LIGO_SCRIPT, path]
    answer = subprocess.run(command, input=request.getvalue(), stdout=subprocess.PIPE, check=True)
    (read_s, match_s), levels, levels_3d = np.split(np.frombuffer(answer.stdout), [2, 2 + count])

    def crossmatch():
        """From the file, with every table still to be made."""
        fresh, pixels = read_skymap(path.read_bytes()).skymap, pixels_at(ra, dec)
        return fresh.locate(pixels).credible_level, fresh.credible_level_3d(pixels, mpc)

    ours_s, (ours, ours_3d) = cpu_seconds(crossmatch, 3), crossmatch()
    print(
        f"    {count} targets in 3D, from the file: {ours_s:.3f} s; ligo.skymap {read_s:.2f} s to "
        f"read and {match_s:.2f} s to match: {(read_s + match_s) / ours_s:.0f} times as long. "
        f"Largest difference {np.abs(ours - levels).max():.1e} in 2D, "
        f"{np.nanmax(np.abs(ours_3d - levels_3d)):.1e} in 3D"
    )


def report_memory(skymaps):
    stored = [skymap.to_bytes() for skymap in skymaps]
    tracemalloc.start()
    held = [SkyMap.from_bytes(data) for data in itertools.islice(itertools.cycle(stored), 50)]
    print(f"{len(held)} maps hold {tracemalloc.get_traced_memory()[0] / 1e6:.1f} MB")
    tracemalloc.stop()


def report_hosts(path):
    started = time.process_time()
    catalogue = HostCatalogue.load(HostSettings(catalogue=path))
    load_s = time.process_time() - started
    rng = np.random.default_rng(0)
    ra, sin_dec = rng.uniform(0, 360, (101, BATCH)), rng.uniform(-1, 1, (101, BATCH))
    batches = zip(ra, np.degrees(np.arcsin(sin_dec)), strict=True)
    match_s = cpu_seconds(lambda: catalogue.match(*next(batches)), 100)
    print(f"{len(catalogue)} hosts: load {load_s:.2f} s, {match_s / BATCH * 1e6:.2f} us a position")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("maps", nargs="+", type=Path)
    parser.add_argument("--ligo-python", type=Path, help="an interpreter that has ligo.skymap")
    parser.add_argument("--galaxies", type=Path, help="a galaxy catalogue")
    parser.add_argument("--targets", type=int, default=10_000)
    options = parser.parse_args()
    skymaps = []
    for path in options.maps:
        skymaps.append(report_operations(path))
        if options.ligo_python and np.isfinite(skymaps[-1].distance_mpc):
            report_against_ligo(path, skymaps[-1], options.ligo_python, options.targets)
    report_memory(skymaps)
    if options.galaxies:
        report_hosts(options.galaxies)


if __name__ == "__main__":
    main()
