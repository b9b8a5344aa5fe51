"""The archive's tables, as the steps that build each format from the one before, and the records in its rows.

Observations are kept as they came over the wire, since that format only ever gains fields.
"""

import sqlite3
from pathlib import Path

import msgspec
from msgspec import Struct, field

from reefcast.core.alert import Alert
from reefcast.core.reading import new_id
from reefcast.core.records import recast
from reefcast.migration import migrate, refuse_if_newer
from reefcast.store.stored import StoredAlert, StoredEnding, StoredValue
from reefcast_shore.announcer import Told, key_of
from reefcast_shore.buoy import Buoy, Latest, Place, Source

FILE_NAME = "watch.db"


class StoredPlace(Struct):
    sequence: int | None
    clock_s: float
    trusted: bool


class StoredLatest(Struct):
    value: StoredValue
    place: StoredPlace
    taken_s: float | None


class StoredSource(Struct):
    sequence: int
    active: list[StoredAlert]
    first_clock_s: float = 0
    clock_s: float = 0
    trusted: bool = True
    arrived_s: float = 0
    run: str | None = None


class StoredTold(Struct):
    standing: dict[str, StoredAlert] = field(default_factory=dict)
    series: dict[str, str] = field(default_factory=dict)
    over: list[str] = field(default_factory=list)
    untold: dict[str, StoredEnding] = field(default_factory=dict)
    foreseen_s: dict[str, float] = field(default_factory=dict)
    silent: bool = False
    clash: bool = False
    visit: str | None = None


class StoredBuoy(Struct):
    """Enough to show a buoy, and to tell nothing twice, without the broker."""

    heard_s: float | None = None
    latest: dict[str, StoredLatest] = field(default_factory=dict)
    sources: dict[str, StoredSource] = field(default_factory=dict)
    told: StoredTold = field(default_factory=StoredTold)

    @classmethod
    def of(cls, buoy: Buoy, told: Told) -> "StoredBuoy":
        latest = {
            name: StoredLatest(StoredValue.of(each.value), recast(each.place, StoredPlace), each.taken_s)
            for name, each in buoy.latest.items()
        }
        return cls(buoy.heard_s, latest, recast(buoy.sources, dict[str, StoredSource]), recast(told, StoredTold))

    def loaded(self, name: str, now_s: float) -> tuple[Buoy, Told]:
        buoy = Buoy(name, now_s, self.heard_s, sources=recast(self.sources, dict[str, Source]), clash=self.told.clash)
        buoy.latest = {
            channel: Latest(each.value.loaded(), recast(each.place, Place), each.taken_s)
            for channel, each in self.latest.items()
        }
        return buoy, recast(self.told, Told)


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


_STEPS = (_to_format_1, _to_format_2, _to_format_3)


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
