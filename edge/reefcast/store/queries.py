"""Reading the record. The daemon and the commands that run beside it share these."""

import sqlite3
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import groupby
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec
import numpy as np
from msgspec.structs import replace

from reefcast.core.arrays import Array
from reefcast.core.reading import Reading, Stamp
from reefcast.core.series import HISTORY_HOURS, SUMMARY_HOURS, HourlySeries
from reefcast.core.times import HOUR_S
from reefcast.core.variables import FORECAST_VARIABLES, VARIABLE_COUNT
from reefcast.errors import UserError
from reefcast.migration import format_of
from reefcast.presence import is_present
from reefcast.quality.hourly import resample
from reefcast.quality.recent import SPAN_S, RecentReadings, series_of
from reefcast.store import schema
from reefcast.store.stored import StoredValue

State = TypeVar("State")
_CLOCK_SLACK_S = 60  # by which two boots' true times may differ
_VALUES = msgspec.json.Decoder(dict[str, StoredValue])


class _Row(NamedTuple):
    """A reading whose values are not decoded yet, which is most of the work."""

    id: str
    stamp: Stamp
    instrument: str
    values: bytes
    revision: int


def _rows(database: sqlite3.Connection, where: str, parameters: Sequence[object], order: str) -> Iterator[_Row]:
    query = f"SELECT * FROM readings WHERE {where} ORDER BY {order}"
    for _, name, boot, monotonic_s, utc_s, trusted, revision, instrument, values in database.execute(query, parameters):
        yield _Row(name, Stamp(boot, monotonic_s, utc_s, bool(trusted)), instrument, values, revision)


def _decoded(rows: Iterable[_Row]) -> Iterator[Reading]:
    for row in rows:
        with suppress(msgspec.DecodeError, UnicodeDecodeError):  # a row that the card garbled
            values = {channel: value.loaded() for channel, value in _VALUES.decode(row.values).items()}
            yield Reading(row.id, row.stamp, row.instrument, values, row.revision)


def readings(
    database: sqlite3.Connection, where: str = "1", *parameters: object, order: str = "utc_s, sequence"
) -> Iterator[Reading]:
    return _decoded(_rows(database, where, parameters, order))


def _newest_first(database: sqlite3.Connection, now: Stamp, span_s: float) -> Iterator[_Row]:
    """The readings that are known to lie in the last `span_s`: this boot's, and earlier ones with true times.

    This boot's are timed back from `now`, so that they stay in order whatever the clock did meanwhile.
    """
    for row in _rows(database, "typeof(utc_s) = 'real' AND typeof(monotonic_s) = 'real'", (), "sequence DESC"):
        stamp = row.stamp
        if stamp.boot == now.boot:
            stamp = replace(stamp, utc_s=now.utc_s - (now.monotonic_s - stamp.monotonic_s))
        elif not now.trusted:
            return
        if stamp.trusted or stamp.boot == now.boot:
            if stamp.utc_s < now.utc_s - span_s:
                return
            if stamp.utc_s <= now.utc_s + _CLOCK_SLACK_S:
                yield row._replace(stamp=stamp)


def recent(database: sqlite3.Connection, now: Stamp, span_s: float) -> list[Reading]:
    """Oldest first."""
    found = list(_decoded(_newest_first(database, now, span_s)))
    found.reverse()  # so that readings of one instant keep their order
    return sorted(found, key=lambda reading: reading.stamp.utc_s)


def weeks(database: sqlite3.Connection, now: Stamp, channels: Collection[str]) -> HourlySeries:
    """The hourly values of the last `SUMMARY_HOURS`, of the forecast variables among these channels."""
    wanted = set(channels) & set(FORECAST_VARIABLES)
    rows = _newest_first(database, now, (SUMMARY_HOURS + 1) * HOUR_S)
    by_hour = groupby(rows, key=lambda row: round(row.stamp.utc_s / HOUR_S))
    nearest = (reading for hour, group in by_hour for reading in _nearest_good(group, hour, wanted))
    series = series_of(((reading.stamp.utc_s, reading.values) for reading in nearest), wanted)
    return resample(series.in_time_order())


def _nearest_good(rows: Iterable[_Row], hour: int, channels: set[str]) -> Iterator[Reading]:
    """Outwards from the top of the hour, until each channel has had a good value. No other reading could count."""
    outwards = sorted(rows, key=lambda row: (abs(row.stamp.utc_s - hour * HOUR_S), row.stamp.utc_s))
    for reading in _decoded(outwards):
        yield reading
        channels = channels - {name for name, value in reading.values.items() if value.good is not None}
        if not channels:
            return


def state(database: sqlite3.Connection, key: str, kind: type[State]) -> State | None:
    for (value,) in database.execute("SELECT value FROM state WHERE key = ?", [key]):
        with suppress(msgspec.DecodeError, UnicodeDecodeError):
            return msgspec.msgpack.decode(value, type=kind)
    return None


def unsent(database: sqlite3.Connection) -> int:
    return int(database.execute("SELECT count(*) FROM outbox").fetchone()[0])


def bytes_used(database: sqlite3.Connection) -> int:
    pragmas = "pragma_page_count, pragma_freelist_count, pragma_page_size"
    return int(database.execute(f"SELECT (page_count - freelist_count) * page_size FROM {pragmas}").fetchone()[0])


def backlog(database: sqlite3.Connection) -> int:
    if format_of(database) == 1:  # read by a command before the daemon has migrated it
        return unsent(database)
    return unsent(database) + int(database.execute("SELECT count(*) FROM unproven").fetchone()[0])


@contextmanager
def open_read_only(folder: Path) -> Iterator[sqlite3.Connection]:
    path = folder / schema.FILE_NAME
    if not is_present(path):
        raise UserError(f"there is no {path} yet; start the daemon with `reefcast run`, or check --config")
    try:
        with closing(schema.open_for_reading(path)) as database:
            yield database
    except sqlite3.Error as error:
        raise UserError(
            f"cannot read {path} ({error}); run this with sudo, or restart the daemon to mend the file"
        ) from error


def latest_window(folder: Path) -> Array:
    """(hour, variable), up to the last reading; all NaN if there is none."""
    with suppress(UserError), open_read_only(folder) as database:
        for (utc_s,) in database.execute("SELECT utc_s FROM readings ORDER BY sequence DESC LIMIT 1"):
            last_days = RecentReadings(readings(database, "utc_s BETWEEN ? AND ?", utc_s - SPAN_S, utc_s))
            return last_days.window(round(utc_s / HOUR_S))[0].values
    return np.full((HISTORY_HOURS, VARIABLE_COUNT), np.nan)
