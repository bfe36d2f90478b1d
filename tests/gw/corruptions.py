"""Seeded corruptions of notices and maps. The long run: python -m tests.gw.corruptions FILE..."""

import argparse
import base64
import json
import random
import re
import resource
import time
import warnings
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import numpy as np

from kilowatch.errors import BadInputError
from kilowatch.gw.notices import Notice, is_notice, notice_from_skymap, parse_notice

NOW = datetime(2024, 1, 1, tzinfo=UTC)
ODD_JSON = [
    None,
    True,
    -1,
    1e308,
    10**400,
    float("nan"),
    "",
    "\ud800",
    "x" * 999,
    [],
    {},
    {"a": []},
]
ODD_CARDS = [b"0", b"-1", b"T", b"1E400", b"99999999999", b"''", b"'0D'", b"'9E'", b"'A'", b"(1,2)"]
ODD_WORDS = [
    np.array(x, ">f8").tobytes() for x in (np.nan, np.inf, -1e300, 1e-300, 1e30, 1e8, 1e-5)
]


def _bytes_changed(data, rng):
    data = bytearray(data)
    # Headers are a sliver of a file but hold all of its structure, so half the damage goes there.
    at = rng.randrange(min(len(data), rng.choice([12_000, len(data)])))
    cards = [found.end() for found in re.finditer(rb"[A-Z0-9 -]{8}= ", data[:12_000])]
    match rng.randrange(7):
        case 0:
            del data[at:]
        case 1:
            del data[at : at + rng.randint(1, 100)]
        case 2:
            data[at:at] = rng.randbytes(rng.randint(1, 20))
        case 3:
            data[at : at + 9] = b"\xfe" + b"\xff" * 7 + b"\x7f"  # a huge Avro length
        case 4 if cards:
            at = rng.choice(cards)
            data[at : at + 70] = rng.choice(ODD_CARDS).ljust(70)
        case 5:
            data[at & ~7 : (at & ~7) + 8] = rng.choice(ODD_WORDS)
        case _:
            data[at] ^= 1 << rng.randrange(8)
    return bytes(data)


def corrupted(data, rng):
    if not data.startswith(b"{") or rng.random() < 0.3:
        return _bytes_changed(data, rng)
    fields = json.loads(data)
    event = fields["event"] or fields
    if event.get("skymap") and rng.random() < 0.5:
        fits = _bytes_changed(base64.b64decode(event["skymap"]), rng)
        event["skymap"] = base64.b64encode(fits).decode()
    else:
        part = rng.choice([fields, event, event.get("classification") or event])
        part[rng.choice(list(part))] = rng.choice(ODD_JSON)
    return json.dumps(fields).encode()


def is_accepted(data, as_notice):
    """Whatever is accepted must be sound. Anything but BadInputError, a warning too, escapes."""
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        try:
            notice = parse_notice(data) if as_notice else notice_from_skymap(data, "S1", NOW, NOW)
        except BadInputError as error:
            assert 0 < len(str(error).encode()) < 1000
            return False
        notice = Notice.from_bytes(notice.to_bytes())
        msgspec.json.encode(notice.event)
        if skymap := notice.skymap:
            pixels = skymap.sample_pixels(20)
            found = skymap.locate(pixels)
            assert ((found.credible_level > 0) & (found.credible_level <= 1)).all()
            level_3d = skymap.credible_level_3d(pixels, found.distance_mpc)
            assert (np.isnan(level_3d) == np.isnan(found.distance_mpc)).all()
    return True


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    originals = [path.read_bytes() for path in options.files]
    outcomes, slowest_s = Counter(), 0
    for done in range(1, options.count + 1):
        rng = random.Random(seed := options.first_seed + done)
        original = rng.choice(originals)
        started = time.process_time()
        try:
            outcomes[is_accepted(corrupted(original, rng), is_notice(original))] += 1
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
        slowest_s = max(slowest_s, time.process_time() - started)
        if done % max(options.count // 5, 1) == 0:
            peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
            print(
                f"{done}: {outcomes[False]} refused, slowest {slowest_s:.2f} s, peak {peak_mb} MB"
            )


if __name__ == "__main__":
    main()
