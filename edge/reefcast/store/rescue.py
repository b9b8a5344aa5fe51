"""Saving what a damaged database still holds, and counting what it does not."""

import sqlite3
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from reefcast.store.pages import Column, Pages
from reefcast.store.schema import PAGE_BYTES

_SPAN = "SELECT coalesce((SELECT max(sequence) FROM readings) - (SELECT min(sequence) FROM readings) + 1, 0)"


def set_aside(path: Path) -> Path:
    aside = path.with_name(f"damaged-{time.time_ns()}.db")
    for suffix in ("-wal", "-shm", ""):
        with suppress(FileNotFoundError):
            Path(f"{path}{suffix}").rename(f"{aside}{suffix}")
    return aside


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


def salvage(damaged: Path, into: sqlite3.Connection) -> int:
    """Copy every row that can still be read. Returns how many readings were saved."""
    with Pages(damaged, PAGE_BYTES) as pages, into:
        for row in pages.rows():
            if insert := _insert_for(row):
                with suppress(sqlite3.IntegrityError):  # a number garbled into NaN
                    into.execute(insert, row)
        into.execute("DELETE FROM readings WHERE sequence NOT IN (SELECT max(sequence) FROM readings GROUP BY id)")
    return readings_held(into)


def readings_held(database: sqlite3.Connection) -> int:
    """They are numbered without gaps, so this need not count them."""
    return int(database.execute(_SPAN).fetchone()[0])


class Tally:
    """How many readings the database should hold, kept beside it: SQLite drops a damaged log without a word."""

    def __init__(self, database_path: Path) -> None:
        self._path = database_path.with_suffix(".tally")
        self._count = 0
        with suppress(OSError, ValueError):
            self._count = int(self._path.read_bytes())

    def missing(self, database: sqlite3.Connection) -> int:
        return max(self._count - readings_held(database), 0)

    def update(self, database: sqlite3.Connection) -> None:
        """After a commit, so that a power cut can leave it behind but never ahead."""
        if (count := readings_held(database)) != self._count:
            self._count = count
            with suppress(OSError), self._path.open("r+b" if self._path.exists() else "wb") as file:
                file.write(b"%012d" % count)  # in place, which needs no room
