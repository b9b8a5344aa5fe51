"""Deciding what to tell the person on call."""

from datetime import datetime

from msgspec.structs import replace

from reefcast.messages import Alert, AlertSet
from reefcast.times import moment
from reefcast.variables import UNITS
from reefcast_shore.archive import Announced, Archive, Notice
from reefcast_shore.fleet import SILENT_AFTER_S, Buoy


def _local(when: datetime) -> str:
    return when.astimezone().strftime("%a %d %b %H:%M %Z") if 1971 < when.year < 3000 else "at an unknown time"


def _raised(report: AlertSet, alert: Alert) -> Notice:
    text = f"{alert.message}."
    if alert.risk:
        risk = alert.risk
        expected = f", expected {_local(risk.expected_at)}" if risk.expected_at and report.time_trusted else ""
        text += f" {risk.probability:.0%} chance within 24 hours{expected};"
        text += f" worst about {risk.worst:g} {UNITS.get(risk.variable, '')}."
    return Notice(
        f"{report.buoy}: {alert.name}",
        f"{text} {_when(report)}",
        "urgent" if alert.severity == "alarm" else "high",
    )


def _when(report: AlertSet) -> str:
    # Every notice carries its time, since the webhook may only get through much later.
    return (
        f"Reported {_local(report.time)}."
        if report.time_trusted
        else "The buoy's clock is not set, so this may be old."
    )


class Announcer:
    def __init__(self, archive: Archive) -> None:
        self._archive, self._told = archive, archive.announced()

    def alerts(self, report: AlertSet, retained: bool, now_s: float) -> None:
        """A report that is not current is left unsaid. The next hour's says whatever still holds."""
        told = self._about(report.buoy)
        current = now_s - report.time.timestamp() <= SILENT_AFTER_S if report.time_trusted else not retained
        if not current or (report.series == told.series and report.sequence <= told.sequence):
            return
        active = {alert.name: alert for alert in report.active}
        new = [
            alert for name, alert in active.items() if name not in told.alerts or told.alerts[name].since != alert.since
        ]
        gone = [alert for name, alert in told.alerts.items() if name not in active]
        # A buoy that has lost its database has forgotten its alerts, which is not the same as their clearing.
        word = (
            "Cleared" if report.series == told.series else "No longer reported, after the buoy's database was replaced"
        )
        notices = [_raised(report, alert) for alert in new]
        notices += [
            Notice(f"{report.buoy}: {a.name} ended", f"{word}: {a.message}. {_when(report)}", "default") for a in gone
        ]
        self._tell(report.buoy, replace(told, series=report.series, sequence=report.sequence, alerts=active), notices)

    def silence(self, buoy: Buoy, now_s: float) -> None:
        told = self._about(buoy.name)
        if buoy.silent(now_s) and not told.silent:
            text = (
                f"Nothing heard since {_local(moment(buoy.heard_s or buoy.first_seen_s))}. Its alerts cannot reach you."
            )
            self._tell(buoy.name, replace(told, silent=True), [Notice(f"{buoy.name}: buoy silent", text, "urgent")])
        elif told.silent and buoy.heard_s and not buoy.silent(now_s):
            text = f"Heard again {_local(moment(buoy.heard_s))}."
            self._tell(
                buoy.name, replace(told, silent=False), [Notice(f"{buoy.name}: buoy silent ended", text, "default")]
            )

    def _about(self, buoy: str) -> Announced:
        if buoy not in self._told:
            self._tell(buoy, Announced(), [])
        return self._told[buoy]

    def _tell(self, buoy: str, told: Announced, notices: list[Notice]) -> None:
        """Nothing counts as told until it is on disk."""
        if notices or buoy not in self._told:
            self._archive.announce(buoy, told, notices)
        self._told[buoy] = told

    def expected(self) -> list[str]:
        return list(self._told)
