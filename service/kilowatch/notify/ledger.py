"""What each endpoint has been told and has yet to be told, in SQLite.

One transaction takes in a batch of records, queues their messages and moves the topic's
position, so a crash at any moment neither loses a message nor queues it twice.
"""

import json
import sqlite3
import threading
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from kilowatch.errors import KilowatchError
from kilowatch.notify.messages import Message, announcement, is_mock, withdrawal
from kilowatch.records import Candidate, Verdict
from kilowatch.stream.latest import is_retraction

_TRIES_BEFORE_YIELDING = 5
_SCHEMA = """
PRAGMA locking_mode = EXCLUSIVE;
BEGIN EXCLUSIVE;
CREATE TABLE IF NOT EXISTS positions (topic TEXT PRIMARY KEY, offsets TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS orders (subject TEXT PRIMARY KEY, latest TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS retractions (event_id TEXT PRIMARY KEY);
CREATE TABLE IF NOT EXISTS announced (subject TEXT, endpoint TEXT, PRIMARY KEY (subject, endpoint));
CREATE TABLE IF NOT EXISTS outbox (
    number INTEGER PRIMARY KEY, endpoint TEXT, subject TEXT, title TEXT, body TEXT,
    failures INTEGER DEFAULT 0
);
COMMIT;
"""


@dataclass(frozen=True)
class Policy:
    """Who is told, and of what."""

    endpoints: Collection[str]
    min_kn_priority: float
    min_gw_priority: float
    admit_mock: bool

    def announces(self, record: Verdict) -> bool:
        return (
            record.kn_priority >= self.min_kn_priority
            and getattr(record, "gw_priority", 1) >= self.min_gw_priority
            and (self.admit_mock or not is_mock(record))
        )


class Ledger:
    """Threads may share it; processes may not."""

    def __init__(self, path: Path, policy: Policy) -> None:
        self._path, self._policy = path, policy
        self._lock = threading.Lock()
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch(mode=0o600)  # messages may hold private photometry
            self._db = sqlite3.connect(path, timeout=0, check_same_thread=False)
            self._db.executescript(_SCHEMA)
        except (OSError, sqlite3.Error) as error:
            raise self._failure(error) from None

    def _failure(self, error: Exception) -> KilowatchError:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
            return KilowatchError(
                f"another `kilowatch notify` is using {self._path}: "
                "stop it, or give this one its own notify.state_file"
            )
        return KilowatchError(f"cannot keep notifications in {self._path}: {error}")

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        try:
            with self._lock, self._db:
                yield
        except sqlite3.Error as error:
            raise self._failure(error) from None

    def positions(self, topic: str) -> dict[int, int] | None:
        """None for a topic that was never followed."""
        with self._transaction():
            query = "SELECT offsets FROM positions WHERE topic = ?"
            found = self._db.execute(query, (topic,)).fetchone()
        return dict(json.loads(found[0])) if found else None

    def take_in(self, records: Iterable[Verdict], topic: str, positions: Mapping[int, int]) -> None:
        with self._transaction():
            for record in records:
                if isinstance(record, Candidate):
                    self._take_candidate(record)
                else:
                    self._announce(json.dumps([record.object_id]), record)
            offsets = json.dumps(list(positions.items()))
            self._db.execute("REPLACE INTO positions VALUES (?, ?)", (topic, offsets))

    def _take_candidate(self, candidate: Candidate) -> None:
        """A subscription forgets at a restart which records are superseded; this does not."""
        subject = json.dumps([candidate.object_id, candidate.event_id])
        is_current = self._db.execute(
            "INSERT INTO orders VALUES (?, ?) ON CONFLICT (subject) "
            "DO UPDATE SET latest = excluded.latest WHERE excluded.latest > latest",
            (subject, candidate.order),
        ).rowcount
        if is_retraction(candidate):
            self._db.execute("REPLACE INTO retractions VALUES (?)", (candidate.event_id,))
            self._withdraw(subject, candidate)
        elif is_current and candidate.status == "withdrawn":
            self._withdraw(subject, candidate)
        elif is_current:
            query = "SELECT 1 FROM retractions WHERE event_id = ?"
            if not self._db.execute(query, (candidate.event_id,)).fetchone():
                self._announce(subject, candidate)

    def _announce(self, subject: str, record: Verdict) -> None:
        if self._policy.announces(record):
            for endpoint in self._policy.endpoints:
                mark = "INSERT OR IGNORE INTO announced VALUES (?, ?)"
                if self._db.execute(mark, (subject, endpoint)).rowcount:
                    self._queue(endpoint, subject, announcement(record))

    def _withdraw(self, subject: str, candidate: Candidate) -> None:
        told = self._db.execute("SELECT endpoint FROM announced WHERE subject = ?", (subject,))
        for (endpoint,) in told.fetchall():
            self._queue(endpoint, subject, withdrawal(candidate))
        self._db.execute("DELETE FROM announced WHERE subject = ?", (subject,))

    def _queue(self, endpoint: str, subject: str, message: Message) -> None:
        self._db.execute(
            "INSERT INTO outbox (endpoint, subject, title, body) VALUES (?, ?, ?, ?)",
            (endpoint, subject, message.title, message.body),
        )

    def next_message(self, endpoint: str) -> tuple[int, Message] | None:
        """The oldest, but one that keeps failing lets those about other objects go first."""
        with self._transaction():
            found = self._db.execute(
                "SELECT number, title, body FROM outbox WHERE number IN "
                "(SELECT min(number) FROM outbox WHERE endpoint = ? GROUP BY subject) "
                "ORDER BY failures / ?, number LIMIT 1",
                (endpoint, _TRIES_BEFORE_YIELDING),
            ).fetchone()
        return (found[0], Message(*found[1:])) if found else None

    def delivered(self, number: int) -> None:
        with self._transaction():
            self._db.execute("DELETE FROM outbox WHERE number = ?", (number,))

    def failed(self, number: int) -> None:
        with self._transaction():
            query = "UPDATE outbox SET failures = failures + 1 WHERE number = ?"
            self._db.execute(query, (number,))

    def waiting(self) -> dict[str, int]:
        """How many messages each endpoint has yet to get."""
        with self._transaction():
            return dict(self._db.execute("SELECT endpoint, count(*) FROM outbox GROUP BY endpoint"))

    def close(self) -> None:
        with self._lock:
            self._db.close()
