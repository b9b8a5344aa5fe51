"""Keeping the archive under its size cap. Only forecasts go, since nothing could bring back a reading or an alert."""

from sqlite3 import Connection
from typing import Literal

from reefcast.core.times import hour_moment
from reefcast.store.queries import bytes_used

Stage = Literal["thinned", "removed", "over"]
_KEPT_HOURS = 7 * 24  # of the newest forecasts, whatever the size
_AT_A_TIME = 200
_DROP = """
DELETE FROM forecasts WHERE rowid IN (
    SELECT rowid FROM forecasts WHERE (hour % 24 = 0) = ? AND hour < ? ORDER BY hour LIMIT ?
) RETURNING hour
"""


def thin_next(database: Connection, cap_mb: int, now_hour: int) -> bool:
    """First to one a day, from the oldest on; then those too. Returns whether any went."""
    if bytes_used(database) <= cap_mb * 1e6:
        database.execute("DELETE FROM thinning WHERE stage = 'over'")
        return False
    for stage, daily in (("thinned", False), ("removed", True)):
        if gone := database.execute(_DROP, [daily, now_hour - _KEPT_HOURS, _AT_A_TIME]).fetchall():
            note = "INSERT INTO thinning VALUES (?, ?) ON CONFLICT DO UPDATE SET hour = max(hour, excluded.hour)"
            database.execute(note, [stage, max(gone)[0]])
            return True
    database.execute("INSERT INTO thinning VALUES ('over', ?) ON CONFLICT DO NOTHING", [now_hour])
    return False


def give_back_room(database: Connection) -> None:
    database.executescript("PRAGMA incremental_vacuum")


def consequences(database: Connection, cap_mb: int) -> dict[Stage, str]:
    """In words, each stage that it has reached."""
    words = {
        "thinned": "To stay under {cap} MB, the archive keeps only one forecast a day up to {day}.",
        "removed": "To stay under {cap} MB, the archive keeps no forecasts up to {day}.",
        "over": "The archive has outgrown {cap} MB with no old forecasts left to remove. Readings and alerts are never "
        "removed, so it goes on growing. Check the free space, and raise `archive_mb`.",
    }
    reached = database.execute("SELECT stage, hour FROM thinning ORDER BY rowid")
    return {stage: words[stage].format(cap=cap_mb, day=f"{hour_moment(hour):%d %b %Y}") for stage, hour in reached}
