"""A database that goes on working when its file is damaged or its disk is full."""

import logging
import sqlite3
import threading
from collections import deque
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import TypeVar

from reefcast.store import schema

log = logging.getLogger(__name__)
Result = TypeVar("Result")
Change = Callable[[sqlite3.Connection], object]
_MOST_WAITING, _PER_TRANSACTION = 4000, 50


class Database:
    """While the disk refuses writes, changes go to a stand-in in memory, so that they are still delivered,
    and wait in order to be made on the disk."""

    def __init__(self, path: Path, count_loss: Callable[[str], None]) -> None:
        self.error: str | None = None
        self._path, self._count_loss = path, count_loss
        self._disk: sqlite3.Connection | None = None
        self.stand_in: sqlite3.Connection | None = None
        self._waiting: deque[Change] = deque()
        self._lock = threading.RLock()

    def read(self, query: Callable[[sqlite3.Connection], Result]) -> Result:
        with self._lock:
            if self.stand_in is None:
                try:
                    return self._on_disk(query)
                except (sqlite3.Error, OSError) as error:
                    return query(self._degrade(error))
            return query(self.stand_in)

    def write(self, change: Change) -> None:
        with self._lock:
            try:
                while batch := list(islice(self._waiting, _PER_TRANSACTION)):
                    self._on_disk(lambda disk: [each(disk) for each in batch])
                    for _ in batch:
                        self._waiting.popleft()
                self._on_disk(change)
            except (sqlite3.Error, OSError) as error:
                with self._degrade(error) as stand_in:
                    change(stand_in)
                self._waiting.append(change)
                if len(self._waiting) > _MOST_WAITING:
                    self._waiting.popleft()
                    self._count_loss("unsaved_changes")
            else:
                if self.stand_in:
                    log.info("the store is writing to disk again")
                    self.stand_in.close()
                    self.stand_in = self.error = None

    def close(self) -> None:
        with self._lock:
            if self._disk:
                self._disk.close()
            self._disk = None

    def _on_disk(self, action: Callable[[sqlite3.Connection], Result]) -> Result:
        try:
            self._disk = self._disk or schema.open_for_writing(self._path)
            with self._disk:
                return action(self._disk)
        except sqlite3.Error as error:
            if not schema.is_damage(error):
                raise
            self.close()
            aside = schema.set_aside(self._path)
            self._count_loss("damaged_databases")
            self._disk = schema.open_for_writing(self._path)
            saved = schema.salvage(aside, self._disk)
            log.error("the database was damaged (%s); it is now %s, and %d readings were saved", error, aside, saved)
            with self._disk:
                return action(self._disk)

    def _degrade(self, error: Exception) -> sqlite3.Connection:
        if self.stand_in is None:
            self.error = f"cannot use {self._path} ({error}); readings are held in memory. Free some disk space"
            log.error(self.error)
            self.stand_in = schema.open_for_writing(None)
        return self.stand_in
