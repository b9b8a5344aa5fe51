"""The latest word from one buoy, whatever order it arrives in and whatever its clock says."""

from datetime import UTC, datetime
from enum import Enum, auto
from typing import NamedTuple

from msgspec import Struct, field

from reefcast.alerts.rules import shipped_rules
from reefcast.core.alert import Alert, EndedAlert
from reefcast.core.reading import Value
from reefcast.core.records import recast
from reefcast.core.times import HOUR_S
from reefcast.messages import AlertSet, Forecast, Health, Observation, Threshold, thresholds_of
from reefcast_shore.forecast import Gist, gist_of, packed

SILENT_AFTER_S = 2.25 * HOUR_S  # two missed hours, and time for the second to have arrived
UNKNOWN_TIME = datetime.fromtimestamp(0, UTC)
Payload = Observation | Forecast | AlertSet | Health


class Arrival(Enum):
    LIVE = auto()
    QUEUED = auto()  # the broker may have held it while `watch` was away
    RETAINED = auto()


class Place(Struct, frozen=True):
    """Where a message stands in the buoy's order. A buoy of release 0.1 numbers only its alert sets."""

    sequence: int | None
    clock_s: float  # by the buoy's clock
    trusted: bool


class Latest(Struct, frozen=True):
    """One channel's newest value."""

    value: Value
    place: Place
    taken_s: float | None  # by the shore's clock; None if that cannot be known


class HeldForecast(Struct, frozen=True):
    """Packed, since a large fleet's forecasts would otherwise take most of the memory."""

    place: Place
    gist: Gist | None
    packed: bytes


class Report(NamedTuple):
    """The state of the alerts, from `alert` or from `health`."""

    series: str
    sequence: int
    time: datetime
    trusted: bool
    active: list[Alert]
    ended: list[EndedAlert] | None  # None from release 0.1
    run: str | None = None


class Source(Struct):
    """One database that reports under the buoy's name. A second is a replaced card, or a second buoy."""

    sequence: int
    active: list[Alert]
    first_clock_s: float
    clock_s: float
    trusted: bool
    arrived_s: float
    run: str | None = None


def clock_s_of(message: Payload) -> float:
    return (message.issued_at if isinstance(message, Forecast) else message.time).timestamp()


def _place(message: Payload) -> Place:
    return Place(message.sequence, clock_s_of(message), message.time_trusted)


class Buoy(Struct):
    """The page's threads read this, so its tables are replaced and never changed in place."""

    name: str
    first_seen_s: float
    heard_s: float | None = None
    status: str | None = None
    observation: Observation | None = None
    forecast: HeldForecast | None = None
    alert: AlertSet | None = None
    health: Health | None = None
    latest: dict[str, Latest] = field(default_factory=dict)
    sources: dict[str, Source] = field(default_factory=dict)  # by series
    clash: bool = False  # two buoys have this name
    clock_error_s: float | None = None  # to add to the times of an untrusted clock, once it has been heard live

    def silent(self, now_s: float) -> bool:
        return now_s - (self.heard_s or self.first_seen_s) > SILENT_AFTER_S

    def alerts(self) -> list[Alert]:
        """What stands at any source, the worst first."""
        active = [alert for source in self.sources.values() for alert in source.active]
        return sorted([*active, *self._listed_only_in_health(active)], key=urgency)

    def follow_shore_clock(self, step_s: float) -> None:
        """The shore's own clock has been corrected, which says nothing of the buoy."""
        self.first_seen_s += step_s
        self.heard_s = self.heard_s and self.heard_s + step_s
        self.clock_error_s = None if self.clock_error_s is None else self.clock_error_s + step_s

    def thresholds(self) -> list[Threshold]:
        return self.alert.thresholds if self.alert else []

    def conditions_of(self, alert_name: str) -> list[Threshold]:
        """Those of the alert's rule, as the buoy has it or else as it is shipped."""
        rule = alert_name.partition(":")[0]
        own = [each for each in self.thresholds() if each.rule == rule]
        return own or thresholds_of(filter(None, [shipped_rules().get(rule)]))

    def error_of_clock_s(self, trusted: bool) -> float | None:
        """What to add to a time that the buoy gave; None if that is not known."""
        return 0 if trusted else self.clock_error_s

    def take(self, message: Payload, arrival: Arrival, now_s: float) -> Report | None:
        """Returns what the message says about alerts, current or not."""
        report = _report_in(message)
        if report and self._take_report(report, arrival, now_s):
            if arrival is Arrival.RETAINED and not message.time_trusted:
                self.heard_s = None  # at some time since it was last heard
            if isinstance(message, AlertSet):
                self.alert = message
        if isinstance(message, AlertSet) and self.alert is None:  # not news after a restart, but it has the thresholds
            self.alert = message
        if isinstance(message, Health):
            self._take_health(message, arrival, now_s)
        elif isinstance(message, Observation):
            self._take_observation(message, arrival, now_s)
        elif isinstance(message, Forecast) and self._follows(_place(message), self.forecast):
            self.forecast = HeldForecast(_place(message), gist_of(message), packed(message))
        if message.time_trusted and arrival is not Arrival.LIVE:
            self.heard_s = max(self.heard_s or 0, min(clock_s_of(message), now_s))
        elif arrival is not Arrival.RETAINED:
            self.heard_s = now_s
        return report

    def _take_report(self, report: Report, arrival: Arrival, now_s: float) -> bool:
        """Returns whether it is the newest of its source."""
        known = self.sources.get(report.series)
        # A buoy never replays old health. So a lower count from a new start was lost to a full disk or a backup.
        restarted = known and report.run not in (None, known.run) and arrival is Arrival.LIVE
        if known and report.sequence <= known.sequence and not restarted:
            return False
        if (known and report.sequence <= known.sequence) or (self.sources and not known):
            self._forget_order()
        clock_s = report.time.timestamp()
        first_clock_s = known.first_clock_s if known else clock_s
        run = report.run or (known.run if known else None)
        source = Source(report.sequence, report.active, first_clock_s, clock_s, report.trusted, now_s, run)
        order = list(self.sources)
        others = {
            series: other
            for series, other in self.sources.items()
            if series != report.series and now_s - other.arrived_s <= SILENT_AFTER_S
        }
        took_turns = known is not None and order[-1] != report.series
        if took_turns and any(_may_coexist(source, other) for other in others.values()):
            self.clash = True
        elif not others:
            self.clash = False
        self.sources = dict(list(others.items())[-3:]) | {report.series: source}  # the last heard comes last
        return True

    def _forget_order(self) -> None:
        self.latest = {}
        self.observation = None
        self.forecast = None

    def _take_health(self, health: Health, arrival: Arrival, now_s: float) -> None:
        self.health = health  # old health is never replayed
        if health.time_trusted:
            self.clock_error_s = None
        elif arrival is Arrival.LIVE:
            self.clock_error_s = now_s - clock_s_of(health)
        unnumbered_news = health.sequence is None and arrival is not Arrival.RETAINED
        latest = {name: each for name, each in self.latest.items() if name in health.sensors}
        for name, sensor in health.sensors.items():
            if sensor.latest is None:
                continue
            value = sensor.latest.received()
            age_s = (sensor.good_age_s or 0) if value.good is not None else 0
            place = Place(health.sequence, clock_s_of(health) - age_s, health.time_trusted)
            if name not in latest or unnumbered_news or self._follows(place, latest[name].place):
                sent_s = _sent_s(health, arrival, now_s)
                latest[name] = Latest(value, place, None if sent_s is None else sent_s - age_s)
        self.latest = latest
        if unnumbered_news and self.observation and clock_s_of(self.observation) > clock_s_of(health) + HOUR_S:
            self.observation = None  # the clock went back
            self.forecast = None

    def _take_observation(self, observation: Observation, arrival: Arrival, now_s: float) -> None:
        place = _place(observation)
        if self._follows(place, self.observation):
            self.observation = observation
        self.latest = self.latest | {
            name: Latest(value, place, _sent_s(observation, arrival, now_s))
            for name, value in observation.received_values().items()
            if name not in self.latest or self._follows(place, self.latest[name].place)
        }

    def _follows(self, new: Place, before: Place | Payload | HeldForecast | None) -> bool:
        if before is None:
            return True
        if isinstance(before, HeldForecast):
            before = before.place
        old = before if isinstance(before, Place) else _place(before)
        if new.sequence is not None and old.sequence is not None:
            return (new.sequence, new.clock_s) > (old.sequence, old.clock_s)
        if new.trusted == old.trusted:
            return new.clock_s >= old.clock_s
        return self.health is None or new.trusted == self.health.time_trusted

    def _listed_only_in_health(self, active: list[Alert]) -> list[Alert]:
        """Release 0.1 gives only names in `health`, which must do when its `alert` topic does not arrive."""
        health = self.health
        if health is None or health.active is not None or (self.alert and self.alert.time >= health.time):
            return []
        alerts = []
        for name in set(health.alerts) - {alert.name for alert in active}:
            if not name.endswith(":forecast"):
                rule = shipped_rules().get(name)
                severity, message = (rule.severity, rule.message) if rule else ("alarm", f"The alert {name} is raised")
                alerts.append(Alert(name, "observed", severity, message, UNKNOWN_TIME))
        return alerts


def key_of(alert: Alert) -> str:
    """It identifies one raising."""
    return f"{alert.name}@{alert.since.timestamp():.0f}"


def is_measured_alarm(alert: Alert) -> bool:
    return alert.severity == "alarm" and alert.basis != "forecast"


def urgency(alert: Alert) -> tuple[bool, bool, bool, str]:
    """Sorts measured alarms first and forecasts last."""
    return alert.basis == "forecast", alert.severity != "alarm", alert.basis != "observed", alert.name


def _report_in(message: Payload) -> Report | None:
    if isinstance(message, AlertSet):
        active = recast(message.active, list[Alert])
        ended = None if message.ended is None else recast(message.ended, list[EndedAlert])
        return Report(message.series, message.sequence, message.time, message.time_trusted, active, ended)
    if isinstance(message, Health) and message.series and message.sequence and message.active is not None:
        active = recast(message.active, list[Alert])
        return Report(message.series, message.sequence, message.time, message.time_trusted, active, [], message.run)
    return None


def _may_coexist(one: Source, other: Source) -> bool:
    """The backlog of a damaged database also takes turns with its successor, but lies wholly before it."""
    overlap = one.clock_s >= other.first_clock_s and other.clock_s >= one.first_clock_s
    return overlap or not (one.trusted and other.trusted)


def _sent_s(message: Payload, arrival: Arrival, now_s: float) -> float | None:
    if message.time_trusted:
        return min(clock_s_of(message), now_s)
    return now_s if arrival is Arrival.LIVE else None
