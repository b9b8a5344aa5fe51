"""Reading the record. The daemon and the commands that run beside it share these."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from reefcast.core.reading import Reading, Stamp
from reefcast.errors import UserError
from reefcast.migration import format_of
from reefcast.store import schema
from reefcast.store.stored import StoredValue

State = TypeVar("State")
_CLOCK_SLACK_S = 60  # by which two boots' true times may differ
_VALUES = msgspec.json.Decoder(dict[str, StoredValue])


def readings(
    database: sqlite3.Connection, where: str = "1", *parameters: object, order: str = "utc_s, sequence"
) -> Iterator[Reading]:
    query = f"SELECT * FROM readings WHERE {where} ORDER BY {order}"
    for _, name, boot, monotonic_s, utc_s, trusted, revision, instrument, values in database.execute(query, parameters):
        with suppress(msgspec.DecodeError, UnicodeDecodeError):  # a row that the card garbled
            stamp = Stamp(boot, monotonic_s, utc_s, bool(trusted))
            loaded = {channel: value.loaded() for channel, value in _VALUES.decode(values).items()}
            yield Reading(name, stamp, instrument, loaded, revision)


def recent(database: sqlite3.Connection, now: Stamp, span_s: float) -> list[Reading]:
    """The readings that are known to lie in the last `span_s`: this boot's, and earlier ones with true times.

    This boot's are timed back from `now`, so that they stay in order whatever the clock did meanwhile.
    """
    found = []
    for reading in readings(database, order="sequence DESC"):
        stamp = reading.stamp
        if stamp.boot == now.boot:
            stamp = replace(stamp, utc_s=now.utc_s - (now.monotonic_s - stamp.monotonic_s))
        elif not now.trusted:
            break
        if stamp.utc_s < now.utc_s - span_s and (stamp.trusted or stamp.boot == now.boot):
            break
        if (stamp.trusted or stamp.boot == now.boot) and stamp.utc_s <= now.utc_s + _CLOCK_SLACK_S:
            found.append(replace(reading, stamp=stamp))
    found.reverse()  # so that readings of one instant keep their order
    return sorted(found, key=lambda reading: reading.stamp.utc_s)


def state(database: sqlite3.Connection, key: str, kind: type[State]) -> State | None:
    for (value,) in database.execute("SELECT value FROM state WHERE key = ?", [key]):
        with suppress(msgspec.DecodeError, UnicodeDecodeError):
            return msgspec.msgpack.decode(value, type=kind)
    return None


def unsent(database: sqlite3.Connection) -> int:
    return int(database.execute("SELECT count(*) FROM outbox").fetchone()[0])


def backlog(database: sqlite3.Connection) -> int:
    if format_of(database) == 1:  # read by a command before the daemon has migrated it
        return unsent(database)
    return unsent(database) + int(database.execute("SELECT count(*) FROM unproven").fetchone()[0])


@contextmanager
def open_read_only(folder: Path) -> Iterator[sqlite3.Connection]:
    path = folder / schema.FILE_NAME
    if not path.exists():
        raise UserError(f"there is no {path} yet; start the daemon with `reefcast run`, or check --config")
    try:
        with closing(schema.open_for_reading(path)) as database:
            yield database
    except sqlite3.Error as error:
        raise UserError(
            f"cannot read {path} ({error}); run this with sudo, or restart the daemon to mend the file"
        ) from error
