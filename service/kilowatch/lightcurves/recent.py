"""Where alerts came from, by Julian day: for looking back when a sky map arrives."""

import math
from collections.abc import Sequence

import numpy as np

from kilowatch.arrays import Bools, Floats, Ints, Records
from kilowatch.lightcurves.database import Command, Database, seconds
from kilowatch.lightcurves.points import PASSED, positions_deg
from kilowatch.settings import StoreSettings

POSITION = np.dtype([("ra_steps", "<u4"), ("dec_steps", "<i4")])


def _cells(ra_deg: Floats, dec_deg: Floats) -> Ints:
    """Boxes of one degree in each coordinate."""
    return ((dec_deg + 90).astype(np.int64) * 360 + ra_deg.astype(np.int64) % 360).astype(np.int64)


def _days(start_jd: float, stop_jd: float) -> range:
    return range(math.floor(start_jd), math.floor(stop_jd) + 1)


class RecentAlerts:
    def __init__(self, database: Database, settings: StoreSettings) -> None:
        self._database = database
        self._lifetime_s = seconds(settings.look_back_days)
        self._clock_key = f"{database.prefix}:clock"

    def _passed_key(self, day: int) -> str:
        """A set with the position and object of each alert that had no veto."""
        return f"{self._database.prefix}:passed:{day}"

    def _seen_key(self, day: int) -> str:
        """A sorted set of sky cells, each scored by the jd of its latest alert."""
        return f"{self._database.prefix}:seen:{day}"

    def add(self, object_ids: Sequence[str], detections: Records) -> None:
        if not len(detections):
            return
        jd = detections["jd"]
        days, cells = jd.astype(np.int64), _cells(*positions_deg(detections))
        places = detections[list(POSITION.names or ())].astype(POSITION).view("V8").tolist()
        passed = detections["flags"] >= PASSED
        commands: list[Command] = [("ZADD", self._clock_key, "GT", float(jd.max()), "jd")]
        for day in np.unique(days).tolist():
            (alerts,) = np.nonzero(days == day)
            alerts = alerts[np.argsort(jd[alerts])]
            latest = dict(zip(cells[alerts].tolist(), jd[alerts].tolist(), strict=True))
            scored = (part for cell, score in latest.items() for part in (score, cell))
            commands.append(("ZADD", self._seen_key(day), "GT", *scored))
            commands.append(("EXPIRE", self._seen_key(day), self._lifetime_s))
            members = [places[n] + object_ids[n].encode() for n in alerts[passed[alerts]].tolist()]
            if members:
                commands.append(("SADD", self._passed_key(day), *members))
                commands.append(("EXPIRE", self._passed_key(day), self._lifetime_s))
        self._database.run(commands)

    def passed(self, start_jd: float, stop_jd: float) -> tuple[list[bytes], Floats, Floats]:
        """Object ids and positions of the alerts without a veto, in the whole days concerned."""
        members = [
            member
            for day in _days(start_jd, stop_jd)
            for member in self._database.call("SMEMBERS", self._passed_key(day))
        ]
        size = POSITION.itemsize
        places = np.frombuffer(b"".join([member[:size] for member in members]), POSITION)
        return [member[size:] for member in members], *positions_deg(places)

    def covered(self, ra_deg: Floats, dec_deg: Floats, start_jd: float, stop_jd: float) -> Bools:
        """Whether any alert, vetoed or not, came after `start_jd` from each position's cell."""
        replies = self._database.run(
            [
                ("ZRANGEBYSCORE", self._seen_key(day), f"({start_jd!r}", "+inf")
                for day in _days(start_jd, stop_jd)
            ]
        )
        return np.isin(_cells(ra_deg, dec_deg), [int(cell) for reply in replies for cell in reply])

    def latest_jd(self) -> float | None:
        """The stream's own clock: the date of the newest alert."""
        latest: float | None = self._database.call("ZSCORE", self._clock_key, "jd")
        return latest
