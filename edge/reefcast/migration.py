"""Bringing an SQLite file to the current format. Its `user_version` counts the steps that it has taken."""

import sqlite3
from collections.abc import Callable, Sequence
from pathlib import Path

from reefcast.errors import UserError

Step = Callable[[sqlite3.Connection], None]


def format_of(database: sqlite3.Connection) -> int:
    return int(database.execute("PRAGMA user_version").fetchone()[0])


def refuse_if_newer(database: sqlite3.Connection, steps: Sequence[Step], path: Path) -> None:
    if (found := format_of(database)) > len(steps):
        raise UserError(f"{path} is from a newer reefcast (format {found}) and was left untouched; upgrade reefcast")


def migrate(database: sqlite3.Connection, steps: Sequence[Step]) -> None:
    """In one transaction, so that a power cut leaves the old format or the new."""
    if format_of(database) == len(steps):
        return
    with database:
        database.execute("BEGIN IMMEDIATE")
        for step in steps[format_of(database) :]:
            step(database)
        database.execute(f"PRAGMA user_version = {len(steps)}")
