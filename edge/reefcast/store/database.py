"""A database that goes on working when its file is damaged or its disk is full."""

import logging
import sqlite3
import threading
from collections import deque
from collections.abc import Callable
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path
from typing import TypeVar

from reefcast.store import rescue, schema

log = logging.getLogger(__name__)
Result = TypeVar("Result")
Change = Callable[[sqlite3.Connection], object]
_MAX_WAITING = 8000  # changes: about a month of hourly sampling
_PER_TRANSACTION = 50  # so that a little room lets a part of them through


class Database:
    """While the disk refuses writes, changes go to a fallback in memory, so that they are still delivered,
    and wait in order to be made on the disk."""

    def __init__(
        self,
        path: Path,
        count_loss: Callable[[str, int], None],
        fill_memory_fallback: Callable[[sqlite3.Connection, sqlite3.Connection], None],
    ) -> None:
        """`count_loss` gets a negative count for what turns up again. `fill_memory_fallback` copies
        what is needed from the disk to a new memory fallback."""
        self.error: str | None = None
        self.memory_fallback: sqlite3.Connection | None = None
        self._path = path
        self._count_loss = count_loss
        self._fill_memory_fallback = fill_memory_fallback
        self._disk: sqlite3.Connection | None = None
        self._tally = rescue.Tally(path)
        self._unrescued = rescue.unrescued(path.parent)
        self._waiting: deque[Change] = deque()
        self._lock = threading.RLock()

    def read(self, query: Callable[[sqlite3.Connection], Result]) -> Result:
        """From the disk, or from the memory fallback while there is one."""
        with self._lock:
            if self.memory_fallback is None:
                try:
                    return self._on_disk(query)
                except (sqlite3.Error, OSError) as error:
                    return query(self._degrade(error))
            return query(self.memory_fallback)

    def read_disk(self, query: Callable[[sqlite3.Connection], Result]) -> Result | None:
        """A full disk can still be read. Returns None if this one cannot."""
        with self._lock, suppress(sqlite3.Error, OSError):
            if self._disk:
                return query(self._disk)
            with closing(schema.open_on_a_full_disk(self._path)) as disk:
                return query(disk)
        return None

    def write(self, change: Change) -> None:
        """In one transaction. `change` may be called again later, on the disk."""
        with self._lock:
            try:
                while batch := list(islice(self._waiting, _PER_TRANSACTION)):
                    self._on_disk(lambda disk: [each(disk) for each in batch])
                    for _ in batch:
                        self._waiting.popleft()
                self._on_disk(change)
            except (sqlite3.Error, OSError) as error:
                with self._degrade(error) as memory_fallback:
                    change(memory_fallback)
                self._waiting.append(change)
                if len(self._waiting) > _MAX_WAITING:
                    self._waiting.popleft()
                    self._count_loss("unsaved_changes", 1)
            else:
                if self.memory_fallback:
                    log.info("the store is writing to disk again")
                    self.memory_fallback.close()
                    self.memory_fallback = None
                    self.error = None

    def close(self) -> None:
        with self._lock:
            if self._disk:
                self._disk.close()
            self._disk = None

    def _on_disk(self, action: Callable[[sqlite3.Connection], Result]) -> Result:
        try:
            return self._transact(action)
        except sqlite3.Error as error:
            if not schema.is_damage(error):
                raise
            self._replace_damaged(error)
            return self._transact(action)

    def _transact(self, action: Callable[[sqlite3.Connection], Result]) -> Result:
        if self._disk is None:
            self._disk = schema.open_for_writing(self._path)
            self._count_missing(self._disk)
        self._rescue(self._disk)
        changes = self._disk.total_changes
        with self._disk:
            result = action(self._disk)
        if self._disk.total_changes != changes:
            self._tally.update(self._disk)
        return result

    def _replace_damaged(self, error: sqlite3.Error) -> None:
        self.close()
        log.error("the database is damaged (%s); it is set aside, and a new one takes what it still holds", error)
        rescue.set_aside(self._path)
        self._unrescued = rescue.unrescued(self._path.parent)
        self._count_loss("damaged_databases", 1)

    def _count_missing(self, disk: sqlite3.Connection) -> None:
        """What waits to be rescued counts as lost until it has been."""
        held = rescue.Held.by(disk)
        self._count_loss("lost_readings", max(self._tally.held.readings - held.readings, 0))
        # Only for a replaced database: after a mere power cut, the tally may be a delivery behind.
        if self._unrescued and not rescue.has_been_used(disk):
            self._count_loss("lost_messages", self._tally.held.messages)
        self._tally.update(disk)

    def _rescue(self, disk: sqlite3.Connection) -> None:
        """With no room for it, measuring goes on and the rescue waits."""
        while self._unrescued:
            damaged = self._unrescued[0]
            before = rescue.Held.by(disk)
            try:
                if not rescue.has_room_for(damaged):
                    return
                rescue.salvage(damaged, disk)
                rescue.mark_rescued(damaged)
            except (sqlite3.OperationalError, OSError) as error:
                log.error("cannot rescue %s yet (%s)", damaged, error)
                self._unrescued = []  # until the next start, since each try may fill the disk
                return
            del self._unrescued[0]
            self._tally.update(disk)
            saved_readings = self._tally.held.readings - before.readings
            log.warning("%d readings were saved from the damaged database", saved_readings)
            self._count_loss("lost_readings", -saved_readings)
            self._count_loss("lost_messages", before.messages - self._tally.held.messages)

    def _degrade(self, error: Exception) -> sqlite3.Connection:
        if schema.is_our_mistake(error):
            raise error
        if self.memory_fallback is None:
            self.error = f"cannot use {self._path} ({error}); readings are held in memory. Free some disk space"
            log.error(self.error)
            memory_fallback = schema.open_in_memory()
            self.memory_fallback = memory_fallback
            self.read_disk(lambda disk: self._fill_memory_fallback(disk, memory_fallback))
            memory_fallback.commit()
        return self.memory_fallback
