"""The daemon's record and outbox. What is passed to one `commit` is stored together or not at all."""

import math
import sqlite3
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec
from msgspec.structs import replace

from reefcast.core.reading import Reading, Stamp
from reefcast.core.series import HourlySeries
from reefcast.messages import Message, Observation, topic
from reefcast.store import queries, schema
from reefcast.store.database import Database
from reefcast.store.stored import StoredValue

State = TypeVar("State")
_MEMORY_FALLBACK_BYTES = 8 << 20
_MEMORY_FALLBACK_READINGS = 3000  # two days', at one a minute
_ON_DISK = b""  # in the memory fallback, the payload of a message that was already stored
_READINGS_ALWAYS_KEPT = 200  # for the next forecast
_DROPPED_AT_A_TIME = 8
_SET_STATE = (
    "INSERT INTO state VALUES (?, ?) ON CONFLICT DO UPDATE SET value = excluded.value WHERE value != excluded.value"
)
_DROP_ORDER = {
    "superseded_forecasts": ("outbox", "NOT newest AND topic LIKE '%/forecast'"),
    "unproven_messages": ("unproven", "1"),
    "oldest_readings": ("readings", f"sequence < (SELECT max(sequence) - {_READINGS_ALWAYS_KEPT} FROM readings)"),
    "undelivered_messages": ("outbox", "NOT newest"),
}


class Outgoing(NamedTuple):
    id: str
    topic: str
    payload: bytes
    newest: bool = True  # of its topic, and so the one to retain

    @classmethod
    def of(cls, message: Message) -> "Outgoing":
        return cls(message.id, topic(message.buoy, message.kind), msgspec.json.encode(message))


def _row_of(reading: Reading) -> tuple[object, ...]:
    stamp = reading.stamp
    values = msgspec.json.encode({name: StoredValue.of(value) for name, value in reading.values.items()})
    when = stamp.boot, stamp.monotonic_s, stamp.utc_s, stamp.trusted
    return reading.id, *when, reading.revision, reading.instrument, values


def _encoded(state: Mapping[str, object]) -> list[tuple[str, bytes]]:
    return [(key, msgspec.msgpack.encode(value)) for key, value in state.items()]


class Store:
    def __init__(self, folder: Path, buoy: str, max_bytes: int) -> None:
        self._buoy = buoy
        self._max_bytes = max_bytes
        self.drops: Counter[str] = Counter()
        self._memory_fallback_bytes = _MEMORY_FALLBACK_BYTES
        self.database = Database(folder / schema.FILE_NAME, self._count_loss, self._fill_memory_fallback)
        saved = Counter(self.state("drops", dict[str, int]))
        self.drops += saved  # which leaves out what has come to nothing

    def _count_loss(self, loss: str, count: int) -> None:
        self.drops[loss] += count
        if not self.drops[loss]:
            del self.drops[loss]

    def _fill_memory_fallback(self, disk: sqlite3.Connection, memory_fallback: sqlite3.Connection) -> None:
        """The backlog's payloads stay on the disk, since they may not fit in memory."""
        backlog = disk.execute("SELECT sequence, id, topic, newest, ? FROM outbox", [_ON_DISK])
        memory_fallback.executemany("INSERT INTO outbox VALUES (?, ?, ?, ?, ?)", backlog)
        unproven = disk.execute("SELECT sequence, id, topic, ? FROM unproven", [_ON_DISK])
        memory_fallback.executemany("INSERT INTO unproven VALUES (?, ?, ?, ?)", unproven)
        memory_fallback.executemany("INSERT INTO state VALUES (?, ?)", disk.execute("SELECT * FROM state"))
        recent = disk.execute("SELECT * FROM readings ORDER BY sequence DESC LIMIT ?", [_MEMORY_FALLBACK_READINGS])
        memory_fallback.executemany("INSERT INTO readings VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", recent)
        self._memory_fallback_bytes = _MEMORY_FALLBACK_BYTES + queries.bytes_used(memory_fallback)

    def commit(
        self,
        reading: Reading | None = None,
        messages: Sequence[Outgoing] = (),
        state: Mapping[str, object] = {},
    ) -> None:
        encoded = _encoded(state)

        def change(database: sqlite3.Connection) -> None:
            if reading:
                database.execute("INSERT INTO readings VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", _row_of(reading))
            for message in messages:
                self._enqueue(database, message)
            self._make_room(database)
            drops = [("drops", msgspec.msgpack.encode(dict(+self.drops)))]
            database.executemany(_SET_STATE, encoded + drops)

        self.database.write(change)

    def redate(self, now: Stamp, tolerance_s: float, sequence: int, state: Mapping[str, object]) -> None:
        """Give this boot's untrusted or misdated readings their true time, and publish them again."""
        encoded = _encoded(state)
        offset_s = now.utc_s - now.monotonic_s
        misdated = "boot = ? AND (NOT trusted OR abs(utc_s - monotonic_s - ?) > ?)"
        parameters = [now.boot, offset_s, tolerance_s]

        def change(database: sqlite3.Connection) -> None:
            for reading in queries.readings(database, misdated, *parameters, order="sequence"):
                stamp = replace(reading.stamp, utc_s=reading.stamp.monotonic_s + offset_s, trusted=True)
                revised = replace(reading, stamp=stamp, revision=reading.revision + 1)
                self._enqueue(database, Outgoing.of(Observation.of(revised, self._buoy, sequence)))
            update = "UPDATE readings SET utc_s = monotonic_s + ?, trusted = 1, revision = revision + 1"
            database.execute(f"{update} WHERE {misdated}", [offset_s, *parameters])
            database.executemany(_SET_STATE, encoded)

        self.database.write(change)

    def recent(self, now: Stamp, span_s: float) -> list[Reading]:
        """Those of the last `span_s`, oldest first."""
        return self.database.read(lambda database: queries.recent(database, now, span_s))

    def weeks(self, now: Stamp, channels: Collection[str]) -> HourlySeries:
        return self.database.read(lambda database: queries.weeks(database, now, channels))

    def state(self, key: str, kind: type[State]) -> State | None:
        return self.database.read(lambda database: queries.state(database, key, kind))

    def backlog(self) -> int:
        """All that is not known to have been taken."""
        return self.database.read(queries.backlog)

    def unsent(self) -> int:
        return self.database.read(queries.unsent)

    def waiting(self, count: int, but_topics: Collection[str], max_bytes: float = math.inf) -> list[Outgoing]:
        """The newest message of each topic, alerts first; then up to `count` of the rest, oldest first."""
        fits = "AND length(payload) <= ?"

        def query(database: sqlite3.Connection) -> list[Outgoing]:
            newest = self._messages(database, but_topics, f"{fits} AND newest ORDER BY topic", max_bytes)
            in_order = f"{fits} AND NOT newest ORDER BY sequence LIMIT ?"
            return newest + self._messages(database, but_topics, in_order, max_bytes, count)

        return self.database.read(query)

    def smallest_waiting(self, but_topics: Collection[str]) -> list[Outgoing]:
        """One message, or none."""
        smallest = "ORDER BY length(payload) LIMIT 1"
        return self.database.read(lambda database: self._messages(database, but_topics, smallest))

    def _messages(
        self, database: sqlite3.Connection, but_topics: Collection[str], clauses: str, *parameters: object
    ) -> list[Outgoing]:
        topics = ", ".join("?" * len(but_topics))
        select = f"SELECT id, topic, payload, newest FROM outbox WHERE topic NOT IN ({topics}) {clauses}"
        rows = database.execute(select, [*but_topics, *parameters]).fetchall()
        batch = [self._with_payload(Outgoing(*row)) for row in rows]
        unreadable = [[message.id] for message in batch if not message.payload]
        if unreadable:  # only ever in the memory fallback; they stay on the disk
            database.executemany("DELETE FROM outbox WHERE id = ?", unreadable)
        return [message for message in batch if message.payload]

    def _with_payload(self, message: Outgoing) -> Outgoing:
        if message.payload != _ON_DISK:
            return message
        select = "SELECT payload FROM outbox WHERE id = ?"
        row = self.database.read_disk(lambda disk: disk.execute(select, [message.id]).fetchone())
        return message._replace(payload=row[0]) if row else message

    def delivered(self, ids: Collection[str]) -> None:
        rows = [[each] for each in ids]
        self.database.write(lambda database: database.executemany("DELETE FROM outbox WHERE id = ?", rows))

    def settle_unproven(
        self,
        taken: Sequence[Outgoing],
        unproven: Sequence[Outgoing],
        retry_bytes: Mapping[str, float],
        state: Mapping[str, object],
    ) -> None:
        """Put the `unproven` aside. On each topic of `retry_bytes`, queue again those up to that size."""
        encoded = _encoded(state)
        kept = [message[:3] for message in unproven if not message.topic.endswith(schema.ONLY_NEWEST)]
        retries = list(retry_bytes.items())
        to_retry = "FROM unproven WHERE topic = ? AND length(payload) <= ?"
        release = f"INSERT OR IGNORE INTO outbox SELECT NULL, id, topic, 0, payload {to_retry}"

        def change(database: sqlite3.Connection) -> None:
            database.executemany("DELETE FROM outbox WHERE id = ?", [[message.id] for message in [*taken, *unproven]])
            database.executemany("INSERT INTO unproven VALUES (NULL, ?, ?, ?)", kept)
            database.executemany(release, retries)
            database.executemany(f"DELETE {to_retry}", retries)
            database.executemany(_SET_STATE, encoded)

        self.database.write(change)

    def _enqueue(self, database: sqlite3.Connection, message: Outgoing) -> None:
        if message.topic.endswith(schema.ONLY_NEWEST):
            gone = database.execute("DELETE FROM outbox WHERE topic = ? AND newest", [message.topic]).rowcount
            self.drops += Counter(superseded_health=gone if message.topic.endswith("/health") else 0)
        database.execute("UPDATE outbox SET newest = 0 WHERE topic = ? AND newest", [message.topic])
        database.execute("INSERT OR REPLACE INTO outbox VALUES (NULL, ?, ?, 1, ?)", [*message[:3]])

    def _make_room(self, database: sqlite3.Connection) -> None:
        limit = self._memory_fallback_bytes if database is self.database.memory_fallback else self._max_bytes
        for loss, (table, where) in _DROP_ORDER.items():
            chosen = f"SELECT sequence FROM {table} WHERE {where} LIMIT {_DROPPED_AT_A_TIME}"
            oldest = f"DELETE FROM {table} WHERE sequence IN ({chosen})"
            while queries.bytes_used(database) > limit and (gone := database.execute(oldest).rowcount):
                self.drops[loss] += gone
