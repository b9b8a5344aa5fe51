"""Saving what a damaged database still holds, and counting what it does not."""

import shutil
import sqlite3
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from reefcast.store import queries
from reefcast.store.pages import Column, Pages
from reefcast.store.schema import ONLY_NEWEST, PAGE_BYTES

_SPAN = "SELECT coalesce((SELECT max(sequence) FROM readings) - (SELECT min(sequence) FROM readings) + 1, 0)"
_COPY_TO_END = (
    'INSERT INTO readings SELECT NULL, id, boot, monotonic_s, utc_s, trusted, revision, instrument, "values"'
    " FROM readings WHERE sequence <= ? ORDER BY sequence"
)


def _rename(database: Path, target: Path) -> None:
    for suffix in ("-wal", "-shm", ""):
        with suppress(FileNotFoundError):
            Path(f"{database}{suffix}").rename(f"{target}{suffix}")


def set_aside(path: Path) -> None:
    """Its name says that it is yet to be rescued, which outlasts a power cut and needs no room."""
    _rename(path, path.with_name(f"unrescued-{time.time_ns()}.db"))


def unrescued(folder: Path) -> list[Path]:
    """The newest first."""
    return sorted(folder.glob("unrescued-*.db"), reverse=True)


def has_room_for(damaged: Path) -> bool:
    """Its rows go through the log, and so are written twice."""
    return shutil.disk_usage(damaged.parent).free > 2 * damaged.stat().st_size


def mark_rescued(damaged: Path) -> None:
    _rename(damaged, damaged.with_name(damaged.name.replace("unrescued", "damaged")))


def _is_json(data: bytes) -> bool:
    with suppress(ValueError):
        msgspec.json.decode(data)
        return True
    return False


def _insert_for(row: list[Column]) -> str | None:
    """A page does not say which table it is of, but each table's rows have their own shape."""
    match row:
        case [None, str(), str(), int() | float(), int() | float(), int(), int(), str(), bytes(values)]:
            return "INSERT INTO readings VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)" if _is_json(values) else None
        case [None, str(), str(), int(), bytes(payload)]:
            return "INSERT OR IGNORE INTO outbox VALUES (?, ?, ?, ?, ?)" if _is_json(payload) else None
        case [None, str(), str(), bytes(payload)]:
            return "INSERT INTO unproven VALUES (?, ?, ?, ?)" if _is_json(payload) else None
        case [str(), bytes()]:
            return "INSERT OR IGNORE INTO state VALUES (?, ?)"
    return None


def has_been_used(database: sqlite3.Connection) -> bool:
    """Every commit writes some state."""
    return database.execute("SELECT 1 FROM state").fetchone() is not None


def salvage(damaged: Path, into: sqlite3.Connection) -> None:
    """Copy every row that can still be read. The newest reading and messages of a database in use stay the newest."""
    in_use = has_been_used(into)
    (last_reading,) = into.execute("SELECT coalesce(max(sequence), 0) FROM readings").fetchone()
    (last_message,) = into.execute("SELECT coalesce(max(sequence), 0) FROM outbox").fetchone()
    with Pages(damaged, PAGE_BYTES) as pages, into:
        for row in pages.rows():
            if insert := _insert_for(row):
                with suppress(sqlite3.IntegrityError):  # a number garbled into NaN
                    into.execute(insert, row)
        if in_use:
            into.execute(_COPY_TO_END, [last_reading])
            stale = [(last_message, f"%{ending}") for ending in ONLY_NEWEST]
            into.executemany("DELETE FROM outbox WHERE sequence > ? AND topic LIKE ?", stale)
            into.execute("UPDATE outbox SET newest = 0 WHERE sequence > ?", [last_message])
        into.execute("DELETE FROM readings WHERE sequence NOT IN (SELECT max(sequence) FROM readings GROUP BY id)")


class Held(NamedTuple):
    readings: int
    messages: int

    @classmethod
    def by(cls, database: sqlite3.Connection) -> "Held":
        """Readings are numbered without gaps, so they need not be counted."""
        return cls(database.execute(_SPAN).fetchone()[0], queries.backlog(database))


class Tally:
    """How much the database should hold, kept beside it: SQLite drops a damaged log without a word."""

    def __init__(self, database_path: Path) -> None:
        self._path = database_path.with_suffix(".tally")
        self.held = Held(0, 0)
        with suppress(OSError, ValueError):
            readings, messages = self._path.read_bytes().split()
            self.held = Held(int(readings), int(messages))

    def update(self, database: sqlite3.Connection) -> None:
        """After a commit, so that a power cut can leave it with too few readings but never too many."""
        if (held := Held.by(database)) != self.held:
            self.held = held
            with suppress(OSError), self._path.open("r+b" if self._path.exists() else "wb") as file:
                file.write(b"%012d %012d" % held)  # in place, which needs no room
