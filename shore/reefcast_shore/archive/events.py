"""What happened to a buoy: each raising of an alert, each service visit and each silence."""

from collections.abc import Iterable
from sqlite3 import Connection
from typing import Literal, NamedTuple

import msgspec

from reefcast.core.alert import Alert, Basis, Severity
from reefcast.core.times import HOUR_S
from reefcast.messages import WireEvidence
from reefcast_shore.buoy import Report, key_of

_VISIT_GAP_S = 1.25 * HOUR_S  # a buoy reports at least hourly
# A raising keeps the start that it was first given, unless the buoy has corrected it.
_KEEP_ALERT = """
INSERT INTO events VALUES (
    :buoy, :key, :sequence, :dated, :ended, :since_s, :until_s, :name, :basis, :severity, :message, :worst, NULL
) ON CONFLICT DO UPDATE SET
    since_s = iif(dated AND NOT :corrected, since_s, excluded.since_s), until_s = excluded.until_s,
    sequence = excluded.sequence, dated = excluded.dated, ended = excluded.ended, worst = excluded.worst
WHERE excluded.sequence > sequence AND excluded.dated >= dated AND NOT (ended AND dated)
"""


class Event(NamedTuple):
    key: str
    dated: bool  # false if its times are those of a clock whose error is unknown
    since_s: float
    until_s: float  # its end, or the last time that it was known to stand
    name: str
    basis: Basis | Literal["service", "silence"]
    severity: Severity
    message: str
    packed_worst: bytes | None = None
    acknowledged_by: str | None = None

    @property
    def worst(self) -> WireEvidence | None:
        return msgspec.json.decode(self.packed_worst, type=WireEvidence) if self.packed_worst else None


def keep_report(database: Connection, buoy: str, report: Report, clock_error_s: float | None) -> None:
    """In any order. `clock_error_s` is to be added to the report's times; None if it is not known."""
    spells = [(alert, report.time, False) for alert in report.active]
    spells += [(each.alert, each.until, True) for each in report.ended or []]
    for alert, until, ended in spells:
        row = {
            "buoy": buoy,
            "key": key_of(alert),
            "sequence": float(report.sequence),
            "dated": clock_error_s is not None,
            "ended": ended,
            "corrected": alert.since_error_s != 0,
            "since_s": min(max(alert.since.timestamp() + alert.since_error_s, 0), until.timestamp())
            + (clock_error_s or 0),
            "until_s": until.timestamp() + (clock_error_s or 0),
            "name": alert.name,
            "basis": alert.basis,
            "severity": alert.severity,
            "message": alert.message,
            "worst": msgspec.json.encode(alert.worst) if alert.worst else None,
        }
        database.execute(_KEEP_ALERT, row)


def note_acknowledgement(database: Connection, buoy: str, alerts: Iterable[Alert], by: str) -> None:
    rows = [(by, buoy, key_of(alert)) for alert in alerts]
    database.executemany("UPDATE events SET acknowledged_by = ? WHERE buoy = ? AND key = ?", rows)


def note_visit(database: Connection, buoy: str, at_s: float) -> None:
    """A moment of a visit. It lengthens one that is near, or else begins one."""
    lengthen = """
        UPDATE events SET since_s = min(since_s, :at_s), until_s = max(until_s, :at_s)
        WHERE buoy = :buoy AND key GLOB 'service @*' AND :at_s BETWEEN since_s - :gap_s AND until_s + :gap_s
    """
    if not database.execute(lengthen, {"buoy": buoy, "at_s": at_s, "gap_s": _VISIT_GAP_S}).rowcount:
        keep(
            database,
            buoy,
            Event(f"service @{at_s:.0f}", True, at_s, at_s, "service", "service", "watch", "Service visit"),
        )


def silence(since_s: float, until_s: float) -> Event:
    return Event(f"silence @{since_s:.0f}", True, since_s, until_s, "silence", "silence", "alarm", "Nothing heard")


def keep(database: Connection, buoy: str, event: Event) -> None:
    """For one that is not an alert."""
    database.execute("INSERT OR IGNORE INTO events VALUES (?, ?, 0, ?, 0, ?, ?, ?, ?, ?, ?, ?, ?)", [buoy, *event])


def between(database: Connection, buoy: str, start_s: float, end_s: float) -> list[Event]:
    """Those that overlap the period, in order."""
    query = """
        SELECT key, dated, since_s, max(since_s, until_s), name, basis, severity, message, worst, acknowledged_by
        FROM events WHERE buoy = ? AND until_s >= ? AND since_s < ? ORDER BY since_s
    """
    return [Event(*row) for row in database.execute(query, [buoy, start_s, end_s])]
