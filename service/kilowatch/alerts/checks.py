"""Whether a row's values are possible. Damage often decodes, to other values."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kilowatch.alerts.program import CANDIDATE_ROW
from kilowatch.arrays import kernel
from kilowatch.lightcurves.points import MAX_MAG

MAX_ID_LENGTH = 64
EARLIEST_JD = 2451545.0
MAX_MAG_ERR = 100

# A row's `fault` is the first check that it fails. Those before NO_DETECTION spoil the exposure;
# from there on, a history row can still be a limit or a forced flux.
SOUND, JD, FID, MAGPSF, SIGMAPSF, ISDIFFPOS, RA, DEC, CANDID, PROGRAMID, NAME = range(11)
NO_DETECTION = MAGPSF
_WANTED = {
    JD: ("jd", "between the year 2000 and tomorrow"),
    FID: ("fid", "1, 2 or 3"),
    MAGPSF: ("magpsf", f"between 0 and {MAX_MAG}"),
    SIGMAPSF: ("sigmapsf", f"between 0 and {MAX_MAG_ERR}"),
    RA: ("ra", "from 0 to 360"),
    DEC: ("dec", "from -90 to 90"),
    CANDID: ("candid", "a positive integer"),
    PROGRAMID: ("programid", "a number"),
}
_SIGNS = tuple(b"tf10")
_FIRST_LETTER, _LAST_LETTER = b"!~"


@kernel
def fault_of(row: Any, latest_jd: float) -> int:
    if not EARLIEST_JD < row.jd < latest_jd:
        return JD
    if row.fid != 1 and row.fid != 2 and row.fid != 3:
        return FID
    if not 0 < row.magpsf < MAX_MAG:
        return MAGPSF
    if not 0 < row.sigmapsf < MAX_MAG_ERR:
        return SIGMAPSF
    if row.isdiffpos not in _SIGNS:
        return ISDIFFPOS
    if row.role != CANDIDATE_ROW:
        return SOUND
    if not 0 <= row.ra <= 360:
        return RA
    if not -90 <= row.dec <= 90:
        return DEC
    if row.candid <= 0:
        return CANDID
    return SOUND if np.isfinite(row.programid) else PROGRAMID


@kernel
def copy_object_id(data: bytes, candidate: Any, letters: NDArray[np.uint32], alert: int) -> bool:
    """Fill in `letters[alert]`. Returns False for an id that is not short, printable ASCII."""
    for place in range(MAX_ID_LENGTH):
        letters[alert, place] = 0
    if not 0 < candidate.id_stop - candidate.id_start <= MAX_ID_LENGTH:
        return False
    for place in range(int(candidate.id_stop - candidate.id_start)):
        letters[alert, place] = letter = data[int(candidate.id_start) + place]
        if not _FIRST_LETTER <= letter <= _LAST_LETTER:
            return False
    return True


def describe_fault(candidate: Any) -> str:
    if candidate["fault"] == NAME:
        return f"objectId is not 1 to {MAX_ID_LENGTH} printable ASCII characters"
    if candidate["fault"] == ISDIFFPOS:
        return "candidate.isdiffpos is not t, f, 1 or 0"
    name, wanted = _WANTED[int(candidate["fault"])]
    return f"candidate.{name} is {candidate[name]:.10g}, not {wanted}"
