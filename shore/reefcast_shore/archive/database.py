"""The archive's file: one connection that writes, and one for each reader, so that no page holds up an alarm."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from reefcast.errors import UserError
from reefcast.store.schema import primary_code
from reefcast_shore.archive.format import FILE_NAME, open_archive

_SET_UP_ERRORS = (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_PERM)
_ROOM_BYTES = 256 << 10  # enough for some tens of readings


class ArchiveError(UserError):
    """The disk is full or the file is damaged."""


class Archive:
    """It opens at its first use, and again after a failure."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._path = folder.resolve() / FILE_NAME
        self._lock = threading.Lock()
        self._database: sqlite3.Connection | None = None
        self._ever_opened = False

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """One transaction."""
        with self._lock, self._explained():
            self._database = self._database or open_archive(self._path)
            self._ever_opened = True
            with self._database:
                yield self._database

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        if not self._ever_opened:
            with self.writing():  # which migrates it
                pass
        with self._explained(), closing(sqlite3.connect(f"{self._path.as_uri()}?mode=ro", uri=True)) as database:
            yield database

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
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
