"""What is kept ashore: every observation, what has been announced, and notices that wait for the webhook."""

import sqlite3
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from reefcast.errors import UserError
from reefcast.messages import Alert, Observation, new_id

_VERSION = 1
_TABLES = f"""
BEGIN;
CREATE TABLE observations (
    buoy TEXT, reading_id TEXT, revision INTEGER, utc_s REAL, payload BLOB, PRIMARY KEY (buoy, reading_id));
CREATE INDEX observations_by_time ON observations (buoy, utc_s);
CREATE TABLE announced (buoy TEXT PRIMARY KEY, value BLOB);
CREATE TABLE notices (sequence INTEGER PRIMARY KEY, title TEXT, text TEXT, priority TEXT);
CREATE TABLE identity AS SELECT ? AS client_id;
PRAGMA user_version = {_VERSION};
COMMIT;
"""
_MOST_NOTICES = 10_000


class Notice(NamedTuple):
    title: str
    text: str
    priority: str  # ntfy's: default, high or urgent


class Announced(msgspec.Struct):
    """What the person on call has been told about one buoy."""

    series: str = ""
    sequence: int = 0
    alerts: dict[str, Alert] = {}
    silent: bool = False


class Archive:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._lock, path = threading.Lock(), folder / "watch.db"
        try:
            self._database = sqlite3.connect(path, check_same_thread=False)
            version = self._database.execute("PRAGMA user_version").fetchone()[0]
            if version > _VERSION:
                raise UserError(f"{path} is from a newer reefcast and was left untouched; upgrade reefcast")
            self._database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;")
            if not version:
                self._database.executescript(_TABLES.replace("?", f"'reefcast-watch-{new_id()[:8]}'"))
            # The broker keeps this client's messages while it is away, under this name.
            self.client_id: str = self._database.execute("SELECT client_id FROM identity").fetchone()[0]
        except sqlite3.Error as error:
            raise UserError(f"cannot use {path} ({error}); check its permissions, or move it aside") from error

    def keep(self, observation: Observation) -> None:
        """A repeat changes nothing; a correction of its time replaces it."""
        row = observation.buoy, observation.reading_id, observation.revision, observation.time.timestamp()
        with self._lock, self._database:
            self._database.execute(
                "INSERT INTO observations VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET revision = "
                "excluded.revision, "
                "utc_s = excluded.utc_s, payload = excluded.payload WHERE excluded.revision > revision",
                [*row, msgspec.json.encode(observation)],
            )

    def observations(self, buoy: str, since_s: float = 0) -> Iterator[Observation]:
        with self._lock:
            query = "SELECT payload FROM observations WHERE buoy = ? AND utc_s >= ? ORDER BY utc_s"
            rows = self._database.execute(query, [buoy, since_s]).fetchall()
        return (msgspec.json.decode(payload, type=Observation) for (payload,) in rows)

    def announced(self) -> dict[str, Announced]:
        with self._lock:
            rows = self._database.execute("SELECT buoy, value FROM announced").fetchall()
        return {buoy: msgspec.json.decode(value, type=Announced) for buoy, value in rows}

    def announce(self, buoy: str, announced: Announced, notices: Sequence[Notice]) -> None:
        with self._lock, self._database:
            self._database.execute("REPLACE INTO announced VALUES (?, ?)", [buoy, msgspec.json.encode(announced)])
            self._database.executemany("INSERT INTO notices VALUES (NULL, ?, ?, ?)", notices)
            self._database.execute(
                "DELETE FROM notices WHERE sequence <= (SELECT max(sequence) FROM notices) - ?",
                [_MOST_NOTICES],
            )

    def next_notice(self) -> tuple[int, Notice] | None:
        with self._lock:
            row = self._database.execute("SELECT * FROM notices ORDER BY sequence LIMIT 1").fetchone()
        return (row[0], Notice(*row[1:])) if row else None

    def sent(self, sequence: int) -> None:
        with self._lock, self._database:
            self._database.execute("DELETE FROM notices WHERE sequence = ?", [sequence])
