"""The set of active alerts, and all that judging them must remember across a restart."""

from collections.abc import Collection
from datetime import datetime, timedelta

from msgspec import Struct, field
from msgspec.structs import replace

from reefcast.core.alert import Alert, EndedAlert
from reefcast.core.reading import new_id

# Endings are kept for a shore that missed them and has only the retained message
_ENDED_KEPT = timedelta(hours=24)
_MAX_ENDED = 8


class ActiveAlerts(Struct):
    series: str = field(default_factory=new_id)
    sequence: int = 0  # of the last message made
    active: dict[str, Alert] = {}
    suspected: dict[str, Alert] = {}  # these wait for a second sample
    ended: list[EndedAlert] = []
    timers_s: dict[str, float] = {}  # how long something has lasted, such as `held:hypoxia`
    steady_values: dict[str, float] = {}  # by channel: the value whose `steady:` timer is running

    def next_sequence(self, utc_s: float) -> int:
        """Tied to the clock, so that it does not go back when a full disk or a backup loses the saved count."""
        self.sequence = max(self.sequence + 1, int(utc_s))
        return self.sequence

    def lasted_s(self, timer: str, holds: bool, elapsed_s: float) -> float:
        """Run the timer on while something `holds`, and clear it when it does not."""
        if holds:
            self.timers_s[timer] = self.timers_s.get(timer, 0) + elapsed_s
        else:
            self.timers_s.pop(timer, None)
        return self.timers_s.get(timer, 0)

    def keep_up(self, alert: Alert) -> None:
        """Raise the alert, or bring a standing one up to date."""
        first = self.active.get(alert.name) or self.suspected.pop(alert.name, alert)
        self.active[alert.name] = replace(
            alert,
            since=first.since,
            since_error_s=first.since_error_s,
            unconfirmed=alert.unconfirmed and first.unconfirmed,
        )

    def report(self, alert: Alert) -> None:
        """Like `keep_up`, but an alert that is new and unconfirmed first waits for a second sample."""
        if alert.unconfirmed and alert.name not in self.active and alert.name not in self.suspected:
            self.suspected[alert.name] = alert
        else:
            self.keep_up(alert)

    def raise_suspected(self, names: Collection[str]) -> None:
        for name in self.suspected.keys() & names:
            self.keep_up(self.suspected[name])

    def end(self, name: str, now: datetime, withdrawn: bool = False) -> None:
        self.suspected.pop(name, None)
        alert = self.active.pop(name, None)
        if alert and alert.basis != "forecast":
            self.ended = [*self.recently_ended(now), EndedAlert(alert, now, withdrawn)][-_MAX_ENDED:]

    def recently_ended(self, now: datetime) -> list[EndedAlert]:
        return [each for each in self.ended if abs(now - each.until) < _ENDED_KEPT]

    def redate(self, wrong_from_s: float, wrong_until_s: float, step_s: float) -> None:
        """Correct the times that a wrong clock gave. `since` identifies a raising, so it is only annotated."""

        def error_s(time: datetime) -> int:
            return round(step_s) if wrong_from_s - 1 <= time.timestamp() <= wrong_until_s + 1 else 0

        def corrected(time: datetime) -> datetime:
            return time + timedelta(seconds=error_s(time))

        for alert in [*self.active.values(), *self.suspected.values(), *(each.alert for each in self.ended)]:
            alert.since_error_s = error_s(alert.since) or alert.since_error_s
            alert.reading = alert.reading and replace(alert.reading, time=corrected(alert.reading.time))
            alert.worst = alert.worst and replace(alert.worst, time=corrected(alert.worst.time))
        for each in self.ended:
            each.until = corrected(each.until)

    def gist(self) -> set[tuple[str, datetime, bool]]:
        """When this changes, the shore must hear of it at once."""
        return {(alert.name, alert.since, alert.unconfirmed) for alert in self.active.values()}
