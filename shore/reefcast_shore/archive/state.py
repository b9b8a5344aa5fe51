"""What `watch` needs to go on after a restart: its identity, each buoy's state, and the notices that wait."""

from collections import defaultdict
from collections.abc import Mapping
from sqlite3 import Connection

import msgspec

from reefcast_shore.archive.stored import StoredBuoy
from reefcast_shore.notices.notice import Notice
from reefcast_shore.notices.post import Waiting


def client_id(database: Connection) -> str:
    """The name under which the broker keeps this client's messages while it is away."""
    return str(database.execute("SELECT client_id FROM identity").fetchone()[0])


def secret(database: Connection) -> str:
    """It signs logins, which so outlast a restart."""
    return str(database.execute("SELECT secret FROM identity").fetchone()[0])


def alerts_kept_since_s(database: Connection) -> float | None:
    """An archive that has been migrated holds readings from before that, but no alerts."""
    since_s: float | None = database.execute("SELECT alerts_since_s FROM identity").fetchone()[0]
    return since_s


def note_boot(database: Connection, boot: str) -> bool:
    """Returns whether this machine has rebooted since the last call."""
    (before,) = database.execute("SELECT boot FROM identity").fetchone()
    database.execute("UPDATE identity SET boot = ?", [boot])
    return before not in (None, boot)


def buoys(database: Connection) -> dict[str, StoredBuoy]:
    saved = {}
    for name, value in database.execute("SELECT name, value FROM buoys"):
        try:
            saved[name] = msgspec.json.decode(value, type=StoredBuoy)
        except ValueError:  # garbled; its retained messages will tell the rest again
            saved[name] = StoredBuoy()
    return saved


def save_buoy(database: Connection, name: str, saved: StoredBuoy) -> None:
    database.execute("REPLACE INTO buoys VALUES (?, ?)", [name, msgspec.json.encode(saved)])


def waiting(database: Connection) -> Waiting:
    """An outbox that is empty is there too."""
    found = defaultdict[str, dict[int, Notice]](
        dict, {key: {} for (key,) in database.execute("SELECT * FROM outboxes")}
    )
    for outbox, number, title, text, priority, subjects in database.execute("SELECT * FROM waiting"):
        found[outbox][number] = Notice(title, text, priority, tuple(subjects.split()))
    return found


def save_waiting(database: Connection, now_waiting: Waiting) -> None:
    saved = set(database.execute("SELECT outbox, number FROM waiting"))
    notices: Mapping[tuple[str, int], Notice] = {
        (outbox, number): notice for outbox, own in now_waiting.items() for number, notice in own.items()
    }
    new = [(*key, *each[:3], " ".join(each.subjects)) for key, each in notices.items() if key not in saved]
    database.executemany("INSERT INTO waiting VALUES (?, ?, ?, ?, ?, ?)", new)
    database.executemany("DELETE FROM waiting WHERE outbox = ? AND number = ?", saved - notices.keys())
    if {key for (key,) in database.execute("SELECT * FROM outboxes")} != now_waiting.keys():
        database.execute("DELETE FROM outboxes")
        database.executemany("INSERT INTO outboxes VALUES (?)", [[key] for key in now_waiting])
