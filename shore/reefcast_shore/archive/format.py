"""The archive's tables, as the steps that build each format from the one before.

Observations and forecasts are kept as they came over the wire, since that format only ever gains fields.
"""

import secrets
import sqlite3
from pathlib import Path

import msgspec
from msgspec import Struct

from reefcast.core.alert import Alert
from reefcast.core.reading import new_id
from reefcast.core.records import recast
from reefcast.migration import format_of, migrate, refuse_if_newer
from reefcast.store.stored import StoredAlert
from reefcast_shore.archive.stored import StoredBuoy, StoredSource, StoredTold
from reefcast_shore.buoy import key_of

FILE_NAME = "watch.db"


class _Format1Buoy(Struct):
    series: str
    sequence: int
    alerts: dict[str, StoredAlert]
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
        saved = StoredBuoy(told=StoredTold(silent=old.silent))
        if old.series:
            saved.sources[old.series] = StoredSource(old.sequence, list(old.alerts.values()))
        for alert in old.alerts.values():
            if alert.risk and alert.risk.expected_at:
                saved.told.foreseen_s[alert.name] = alert.risk.expected_at.timestamp()
            elif alert.basis != "forecast":
                key = key_of(recast(alert, Alert))
                saved.told.standing[key] = alert
                saved.told.series[key] = old.series
        database.execute("INSERT INTO buoys VALUES (?, ?)", [name, msgspec.json.encode(saved)])
    database.execute("DROP TABLE announced")


def _to_format_3(database: sqlite3.Connection) -> None:
    database.execute(
        "CREATE TABLE weather (buoy TEXT, hour INTEGER, lead_h INTEGER, value TEXT, PRIMARY KEY (buoy, hour))"
        " WITHOUT ROWID"
    )


_FORMAT_4 = """
CREATE TABLE forecasts (
    buoy TEXT, trusted INTEGER, hour INTEGER, extremes BLOB, packed BLOB, UNIQUE (buoy, trusted, hour)
);
CREATE INDEX forecasts_by_age ON forecasts (hour % 24 = 0, hour);
CREATE TABLE events (
    buoy TEXT, key TEXT, sequence INTEGER, dated INTEGER, ended INTEGER, since_s REAL, until_s REAL,
    name TEXT, basis TEXT, severity TEXT, message TEXT, worst BLOB, acknowledged_by TEXT, PRIMARY KEY (buoy, key)
) WITHOUT ROWID;
CREATE TABLE days (buoy TEXT, day INTEGER, summary BLOB, UNIQUE (buoy, day));
CREATE INDEX days_to_summarise ON days (day) WHERE summary IS NULL;
INSERT INTO days SELECT DISTINCT buoy, CAST(utc_s / 86400 AS INTEGER), NULL FROM observations;
CREATE TABLE thinning (stage TEXT PRIMARY KEY, hour INTEGER);
CREATE TABLE waiting (
    outbox TEXT, number INTEGER, title TEXT, text TEXT, priority TEXT, subjects TEXT, PRIMARY KEY (outbox, number)
);
INSERT INTO waiting SELECT 'the webhook/', sequence, title, text, priority, subjects FROM notices;
DROP TABLE notices;
CREATE TABLE outboxes (key TEXT PRIMARY KEY);
ALTER TABLE identity ADD COLUMN secret TEXT;
ALTER TABLE identity ADD COLUMN alerts_since_s REAL;
UPDATE identity SET alerts_since_s = (SELECT max(utc_s) FROM observations WHERE utc_s <= 0 + strftime('%s'))
"""


def _to_format_4(database: sqlite3.Connection) -> None:
    """The days are summarised later, so that no alarm waits for it."""
    for statement in _FORMAT_4.split(";"):
        database.execute(statement)
    database.execute("UPDATE identity SET secret = ?", [secrets.token_hex()])


STEPS = (_to_format_1, _to_format_2, _to_format_3, _to_format_4)


def open_archive(path: Path) -> sqlite3.Connection:
    database = sqlite3.connect(path, check_same_thread=False)
    try:
        refuse_if_newer(database, STEPS, path)
        if format_of(database) == 0:
            database.execute("PRAGMA auto_vacuum = INCREMENTAL")  # so that thinning gives the room back
        database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;")
        migrate(database, STEPS)
    except BaseException:
        database.close()
        raise
    return database
