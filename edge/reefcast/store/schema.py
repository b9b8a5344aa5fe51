"""The database file: its tables, as the steps that build each format from the one before, and opening it."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import msgspec

from reefcast.migration import format_of, migrate, refuse_if_newer
from reefcast.presence import is_present

FILE_NAME = "reefcast.db"
PAGE_BYTES = 2048  # small, because an hour's commits each rewrite a few, on a card that wears out
# The ends of topics on which an old message is of no use, and would draw false history in Home Assistant.
ONLY_NEWEST = ("/health", "/config", "/downlink")
_LAYOUT = (
    "SELECT tables.name, columns.name FROM sqlite_schema AS tables, pragma_table_info(tables.name) AS columns"
    " WHERE tables.type = 'table'"
)


class DamageError(sqlite3.DatabaseError):
    """Damage that SQLite does not call so."""

    sqlite_errorcode = sqlite3.SQLITE_CORRUPT


def _to_format_1(database: sqlite3.Connection) -> None:
    database.execute(
        "CREATE TABLE readings (sequence INTEGER PRIMARY KEY, id TEXT NOT NULL, boot TEXT NOT NULL,"
        " monotonic_s REAL NOT NULL, utc_s REAL NOT NULL, trusted INTEGER NOT NULL, revision INTEGER NOT NULL,"
        ' instrument TEXT NOT NULL, "values" BLOB NOT NULL)'
    )
    database.execute("CREATE INDEX readings_by_time ON readings (utc_s)")
    database.execute(
        "CREATE TABLE outbox (sequence INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, topic TEXT NOT NULL,"
        " newest INTEGER NOT NULL, payload BLOB NOT NULL)"
    )
    database.execute("CREATE INDEX newest_by_topic ON outbox (topic) WHERE newest")
    database.execute("CREATE TABLE state (key TEXT PRIMARY KEY, value BLOB NOT NULL)")


class _Format1Memory(msgspec.Struct):
    model: str | None


def _to_format_2(database: sqlite3.Connection) -> None:
    # Messages that an MQTT 3.1.1 broker acknowledged, and may have thrown away.
    database.execute(
        "CREATE TABLE unproven (sequence INTEGER PRIMARY KEY, id TEXT NOT NULL, topic TEXT NOT NULL,"
        " payload BLOB NOT NULL)"
    )
    database.execute("CREATE INDEX unproven_by_topic ON unproven (topic)")
    # There was one calibration of the bands, which belongs to the model of the last forecast.
    for (memory,) in database.execute("SELECT value FROM state WHERE key = 'memory'").fetchall():
        with suppress(ValueError):  # garbled
            if model := msgspec.msgpack.decode(memory, type=_Format1Memory).model:
                database.execute("INSERT INTO state VALUES ('bands', ?)", [msgspec.msgpack.encode([model])])
    database.execute("UPDATE state SET key = replace(key, 'tracker:', 'bands:0:')")


STEPS = (_to_format_1, _to_format_2)


def _connect(address: str) -> sqlite3.Connection:
    database = sqlite3.connect(address, uri=True, check_same_thread=False)
    database.text_factory = lambda data: data.decode(errors="replace")  # a row that the card garbled
    return database


def open_for_reading(path: Path) -> sqlite3.Connection:
    database = _connect(f"{path.absolute().as_uri()}?mode=ro")
    try:
        refuse_if_newer(database, STEPS, path)
    except BaseException:
        database.close()
        raise
    return database


def open_on_a_full_disk(path: Path) -> sqlite3.Connection:
    """For reading. With an exclusive lock, SQLite needs no room for its shared-memory file."""
    database = _connect(f"{path.absolute().as_uri()}?mode=rw")
    database.execute("PRAGMA locking_mode = EXCLUSIVE")
    return database


def open_in_memory(file_format: int = len(STEPS)) -> sqlite3.Connection:
    database = _connect("file::memory:")
    migrate(database, STEPS[:file_format])
    return database


def open_for_writing(path: Path) -> sqlite3.Connection:
    if is_present(path):
        _check_layout(path)
    database = _connect(path.absolute().as_uri())
    try:
        # Deleted rows are overwritten, so that a rescue does not bring them back.
        database.executescript(
            f"PRAGMA page_size = {PAGE_BYTES}; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
            "PRAGMA cache_size = -512; PRAGMA secure_delete = ON;"
        )
        migrate(database, STEPS)
    except BaseException:
        if not path.stat().st_size:  # the disk is full; do not leave what would look like damage
            path.unlink()
        database.close()
        raise
    return database


def _check_layout(path: Path) -> None:
    """So that any later complaint about a table or a column is a mistake of ours, and not damage."""
    if not path.stat().st_size:
        raise DamageError("the file is empty")
    try:
        with closing(open_for_reading(path)) as database, closing(open_in_memory(format_of(database))) as model:
            intact = set(model.execute(_LAYOUT)) <= set(database.execute(_LAYOUT))
            if not intact or (format_of(database) <= 0 and database.execute(_LAYOUT).fetchone()):
                raise DamageError("its tables are not those of its format")
    except sqlite3.Error as error:
        if primary_code(error) == sqlite3.SQLITE_ERROR:  # as for a garbled header
            raise DamageError(str(error)) from error
        raise


def primary_code(error: sqlite3.Error) -> int:
    """Errors that Python's module raises by itself have no code, and are misuse."""
    return getattr(error, "sqlite_errorcode", sqlite3.SQLITE_MISUSE) & 0xFF


def is_damage(error: sqlite3.Error) -> bool:
    return primary_code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def is_our_mistake(error: Exception) -> bool:
    """Neither damage nor a failing disk, so that trying again elsewhere would not help."""
    mistakes = sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CONSTRAINT, sqlite3.SQLITE_MISUSE, sqlite3.SQLITE_MISMATCH
    return isinstance(error, sqlite3.Error) and primary_code(error) in mistakes
