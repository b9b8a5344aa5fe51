"""What is kept ashore: every observation, the day-ahead weather, each buoy's state, and the notices that wait."""

import sqlite3
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
import numpy as np

from reefcast.core.series import HORIZON_HOURS, HourlySeries
from reefcast.core.weather import WEATHER_VARIABLES
from reefcast.errors import UserError
from reefcast.messages import Observation
from reefcast.store.schema import primary_code
from reefcast_shore.archive_format import FILE_NAME, StoredBuoy, open_archive
from reefcast_shore.notices import Notice

_SET_UP_ERRORS = (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_PERM)
_ROOM_BYTES = 256 << 10  # enough for some tens of readings
_KEEP = """
INSERT INTO observations VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE
SET revision = excluded.revision, utc_s = excluded.utc_s, payload = excluded.payload WHERE excluded.revision > revision
"""
# The last forecast that was made at least a day ahead; failing that, the first.
_KEEP_WEATHER = f"""
INSERT INTO weather VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET lead_h = excluded.lead_h, value = excluded.value
WHERE excluded.lead_h BETWEEN {HORIZON_HOURS} AND lead_h
"""


class ArchiveError(UserError):
    """The disk is full or the file is damaged."""


class Archive:
    """It opens at its first use, and again after a failure."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._path = folder / FILE_NAME
        self._lock = threading.Lock()
        self._database: sqlite3.Connection | None = None
        self._saved_notices: set[int] = set()
        self._ever_opened = False

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            try:
                self._database = self._database or open_archive(self._path)
                self._ever_opened = True
                with self._database:
                    yield self._database
            except sqlite3.Error as error:
                if primary_code(error) in _SET_UP_ERRORS and not self._ever_opened:
                    raise UserError(f"cannot use {self._path} ({error}); check its permissions") from error
                raise ArchiveError(
                    f"{self._path} cannot be used ({error}). Free some disk space, or move a damaged file aside"
                ) from error

    def close(self) -> None:
        with self._lock:
            if self._database:
                self._database.close()
            self._database = None

    def check_room(self) -> None:
        """Raises `ArchiveError` unless there is room for more than the next small write."""
        self.close()  # a damaged file may have been moved aside
        trial = self._path.with_name("room")
        try:
            trial.write_bytes(bytes(_ROOM_BYTES))
        except OSError as error:
            raise ArchiveError(f"{trial.parent} cannot be written ({error.strerror}). Free some disk space") from error
        finally:
            with suppress(OSError):
                trial.unlink()

    def client_id(self) -> str:
        """The name under which the broker keeps this client's messages while it is away."""
        with self._transaction() as database:
            return str(database.execute("SELECT client_id FROM identity").fetchone()[0])

    def note_boot(self, boot: str) -> bool:
        """Returns whether this machine has rebooted since the last call."""
        with self._transaction() as database:
            (before,) = database.execute("SELECT boot FROM identity").fetchone()
            database.execute("UPDATE identity SET boot = ?", [boot])
        return before not in (None, boot)

    def keep(self, observation: Observation) -> None:
        """A repeat changes nothing; a correction of its time replaces it."""
        row = observation.buoy, observation.reading_id, observation.revision, observation.time.timestamp()
        with self._transaction() as database:
            database.execute(_KEEP, [*row, msgspec.json.encode(observation)])

    def all_observations(self, buoy: str, since_s: float = 0, until_s: float = float("inf")) -> Iterator[Observation]:
        query = "SELECT payload FROM observations WHERE buoy = ? AND utc_s BETWEEN ? AND ? ORDER BY utc_s, rowid"
        with self._transaction() as database:
            rows = database.execute(query, [buoy, since_s, until_s]).fetchall()
        return (msgspec.json.decode(payload, type=Observation) for (payload,) in rows)

    def observations(self, buoy: str, since_s: float, until_s: float) -> Iterator[Observation]:
        """For the page and the notices, which must do without when the disk fails."""
        with suppress(ArchiveError):
            return self.all_observations(buoy, since_s, until_s)
        return iter(())

    def keep_weather(self, buoy: str, forecast: HourlySeries) -> None:
        """It was made in its first hour."""
        rows = [
            (buoy, hour, lead_h, msgspec.json.encode(dict(zip(WEATHER_VARIABLES, values))).decode())
            for lead_h, (hour, values) in enumerate(zip(forecast.hours.tolist(), forecast.values.tolist()))
            if not np.isnan(values).all()
        ]
        with self._transaction() as database:
            database.executemany(_KEEP_WEATHER, rows)

    def weather(self, buoy: str, since_hour: int = 0) -> HourlySeries:
        query = "SELECT hour, value FROM weather WHERE buoy = ? AND hour >= ? ORDER BY hour"
        with self._transaction() as database:
            rows = database.execute(query, [buoy, since_hour]).fetchall()
        by_name = (msgspec.json.decode(value) for _, value in rows)
        values = np.array([[each.get(name) for name in WEATHER_VARIABLES] for each in by_name], float)
        return HourlySeries(np.array([hour for hour, _ in rows], np.int64), values.reshape(-1, len(WEATHER_VARIABLES)))

    def buoys(self) -> dict[str, StoredBuoy]:
        with self._transaction() as database:
            rows = database.execute("SELECT name, value FROM buoys").fetchall()
        saved = {}
        for name, value in rows:
            try:
                saved[name] = msgspec.json.decode(value, type=StoredBuoy)
            except ValueError:  # garbled; its retained messages will tell the rest again
                saved[name] = StoredBuoy()
        return saved

    def notices(self) -> dict[int, Notice]:
        with self._transaction() as database:
            rows = database.execute("SELECT sequence, title, text, priority, subjects FROM notices").fetchall()
        self._saved_notices = {row[0] for row in rows}
        return {n: Notice(title, text, priority, tuple(about.split())) for n, title, text, priority, about in rows}

    def save(self, buoys: Mapping[str, StoredBuoy], notices: Mapping[int, Notice]) -> None:
        """The buoys that changed, with all the notices that wait, so that none is lost or made twice."""
        states = [(name, msgspec.json.encode(saved)) for name, saved in buoys.items()]
        new = [(n, *each[:3], " ".join(each.subjects)) for n, each in notices.items() if n not in self._saved_notices]
        sent = [(number,) for number in self._saved_notices - notices.keys()]
        with self._transaction() as database:
            database.executemany("REPLACE INTO buoys VALUES (?, ?)", states)
            database.executemany("REPLACE INTO notices VALUES (?, ?, ?, ?, ?)", new)
            database.executemany("DELETE FROM notices WHERE sequence = ?", sent)
        self._saved_notices = set(notices)
