"""The database file: its tables, its version, and rescuing a damaged one."""

import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

from reefcast.errors import UserError

VERSION = 1
FILE_NAME = "reefcast.db"
_TABLES = f"""
BEGIN;
CREATE TABLE readings (
    sequence INTEGER PRIMARY KEY, id TEXT NOT NULL, boot TEXT NOT NULL, monotonic_s REAL NOT NULL,
    utc_s REAL NOT NULL, trusted INTEGER NOT NULL, revision INTEGER NOT NULL, instrument TEXT NOT NULL,
    "values" BLOB NOT NULL);
CREATE INDEX readings_by_time ON readings (utc_s);
CREATE TABLE outbox (
    sequence INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, topic TEXT NOT NULL, newest INTEGER NOT NULL,
    payload BLOB NOT NULL);
CREATE INDEX newest_by_topic ON outbox (topic) WHERE newest;
CREATE TABLE state (key TEXT PRIMARY KEY, value BLOB NOT NULL);
PRAGMA user_version = {VERSION};
COMMIT;
"""


def open_for_reading(path: Path) -> sqlite3.Connection:
    database = sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)
    try:
        if (version := database.execute("PRAGMA user_version").fetchone()[0]) > VERSION:
            raise UserError(
                f"{path} is from a newer reefcast (format {version}) and was left untouched; upgrade reefcast"
            )
    except BaseException:
        database.close()
        raise
    return database


def open_for_writing(path: Path | None) -> sqlite3.Connection:
    """`None` gives one in memory."""
    if path and path.exists():
        if not path.stat().st_size:
            raise sqlite3.DatabaseError("the file is empty")
        open_for_reading(path).close()
    database = sqlite3.connect(path or ":memory:", check_same_thread=False)
    try:
        # Small pages, because an hour's commits each rewrite a few, on a card that wears out.
        database.executescript(
            "PRAGMA page_size = 2048; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -512;"
        )
        if not database.execute("PRAGMA user_version").fetchone()[0]:
            database.executescript(_TABLES)
    except BaseException:
        if path and not path.stat().st_size:  # the disk is full; do not leave what would look like damage
            path.unlink()
        database.close()
        raise
    return database


def is_damage(error: Exception) -> bool:
    return type(error) in (sqlite3.DatabaseError, sqlite3.IntegrityError) or str(error).startswith(
        ("no such", "Could not decode")
    )


def set_aside(path: Path) -> Path:
    aside = path.with_name(f"damaged-{time.time_ns()}.db")
    for suffix in ("-wal", "-shm", ""):
        with suppress(FileNotFoundError):
            Path(f"{path}{suffix}").rename(f"{aside}{suffix}")
    return aside


def salvage(damaged: Path, into: sqlite3.Connection) -> int:
    """Copy every row that can still be read, stepping over bad pages. Returns how many readings were saved."""
    with (
        suppress(sqlite3.Error),
        closing(sqlite3.connect(f"{damaged.absolute().as_uri()}?mode=ro", uri=True)) as source,
    ):
        source.execute("PRAGMA writable_schema = ON")  # which also lets a truncated file open
        for table in ("readings", "outbox", "state"):
            start, failures = 0, 0
            while failures < 2000:
                try:
                    for rowid, *row in source.execute(f"SELECT rowid, * FROM {table} WHERE rowid > ?", [start]):
                        into.execute(f"INSERT OR IGNORE INTO {table} VALUES ({', '.join('?' * len(row))})", row)
                        start, failures = rowid, 0
                    break
                except sqlite3.Error:
                    start, failures = start + 1 + failures // 20, failures + 1
    into.commit()
    return int(into.execute("SELECT count(*) FROM readings").fetchone()[0])
