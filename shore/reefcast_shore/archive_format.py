"""The archive's tables, as the steps that build each format from the one before."""

import sqlite3
from pathlib import Path

import msgspec
from msgspec import Struct, field

from reefcast.messages import Alert, new_id
from reefcast.migration import migrate, refuse_if_newer
from reefcast_shore.announcer import Told, key_of
from reefcast_shore.buoy import Latest, Source

FILE_NAME = "watch.db"


class SavedBuoy(Struct):
    """Enough to show a buoy, and to tell nothing twice, without the broker."""

    heard_s: float | None = None
    latest: dict[str, Latest] = field(default_factory=dict)
    sources: dict[str, Source] = field(default_factory=dict)
    told: Told = field(default_factory=Told)


class _Format1Buoy(Struct):
    series: str
    sequence: int
    alerts: dict[str, Alert]
    silent: bool


def _to_format_1(database: sqlite3.Connection) -> None:
    database.execute(
        "CREATE TABLE observations"
        " (buoy TEXT, reading_id TEXT, revision INTEGER, utc_s REAL, payload BLOB, PRIMARY KEY (buoy, reading_id))"
    )
    database.execute("CREATE INDEX observations_by_time ON observations (buoy, utc_s)")
    database.execute("CREATE TABLE announced (buoy TEXT PRIMARY KEY, value BLOB)")
    database.execute("CREATE TABLE notices (sequence INTEGER PRIMARY KEY, title TEXT, text TEXT, priority TEXT)")
    database.execute("CREATE TABLE identity AS SELECT ? AS client_id", [f"reefcast-watch-{new_id()[:8]}"])


def _to_format_2(database: sqlite3.Connection) -> None:
    database.execute("ALTER TABLE notices ADD COLUMN subjects TEXT NOT NULL DEFAULT ''")
    database.execute("ALTER TABLE identity ADD COLUMN boot TEXT")
    database.execute("CREATE TABLE buoys (name TEXT PRIMARY KEY, value BLOB)")
    for name, value in database.execute("SELECT buoy, value FROM announced").fetchall():
        old = msgspec.json.decode(value, type=_Format1Buoy)
        saved = SavedBuoy(told=Told(silent=old.silent))
        if old.series:
            saved.sources[old.series] = Source(old.sequence, list(old.alerts.values()), 0, 0, True, 0)
        for alert in old.alerts.values():
            if alert.risk and alert.risk.expected_at:
                saved.told.foreseen_s[alert.name] = alert.risk.expected_at.timestamp()
            elif alert.basis != "forecast":
                saved.told.standing[key_of(alert)] = alert
                saved.told.series[key_of(alert)] = old.series
        database.execute("INSERT INTO buoys VALUES (?, ?)", [name, msgspec.json.encode(saved)])
    database.execute("DROP TABLE announced")


_STEPS = (_to_format_1, _to_format_2)


def open_archive(path: Path) -> sqlite3.Connection:
    database = sqlite3.connect(path, check_same_thread=False)
    try:
        refuse_if_newer(database, _STEPS, path)
        database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;")
        migrate(database, _STEPS)
    except BaseException:
        database.close()
        raise
    return database
