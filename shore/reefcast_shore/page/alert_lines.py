"""A buoy's standing alerts, as one line for each cause, with the worst first."""

import re
from collections import defaultdict

from msgspec import Struct

from reefcast.core.alert import Alert, Evidence, Risk, Severity
from reefcast.core.times import DAY_S, HOUR_S
from reefcast_shore.buoy import Buoy, is_measured_alarm, key_of, urgency
from reefcast_shore.notices.told import Acknowledgement, Told
from reefcast_shore.page.shore import Shore
from reefcast_shore.style import Style, aged

_OWN_OXYGEN_NAME = re.compile(r" \((do_mgl|do_percent)\)")
_CHANNEL_NAME = re.compile(r"(?<![\w'])[a-z]+(_[a-z0-9]+)+\b(?!')|\bph\b")


class Moment(Struct):
    """A figure, and its time by the shore's clock."""

    text: str
    at_s: float | None


class Foreseen(Struct):
    text: str
    percent: int
    expected_s: float | None
    likely: str
    worst_case: str | None


class AlertLine(Struct, omit_defaults=True):
    severity: Severity
    text: str
    since_s: float | None = None
    reading: Moment | None = None
    worst: Moment | None = None
    unconfirmed: bool = False
    warning: Foreseen | None = None  # the worst that is foreseen, if it is worse than what stands
    unanswered: list[str] = []  # the keys of its alarms that can be acknowledged
    acknowledged: Acknowledgement | None = None


def in_plain_words(buoy: Buoy, name: str, message: str, is_of_sensor: bool, raised_for_s: float, style: Style) -> str:
    """A sensor's alert loses its advice and its channel's code, which the technician's details keep."""
    if not is_of_sensor:
        return style.message(message, buoy.conditions_of(name))

    def label(found: re.Match[str]) -> str:
        text = style.quantity(found[0]).label
        return text if found[0] == "ph" else text.lower()

    gist = _OWN_OXYGEN_NAME.sub("", message.partition(". ")[0])
    return aged(_CHANNEL_NAME.sub(label, gist), raised_for_s)


class _Lines:
    def __init__(self, shore: Shore, buoy: Buoy, style: Style) -> None:
        self._buoy = buoy
        self._told = shore.desk.told.get(buoy.name) or Told()
        self._now_s = shore.desk.now_s()
        self._may_show = shore.may_show
        self._style = style
        newest = next(reversed(buoy.sources.values()), None)
        self._error_s = buoy.error_of_clock_s(newest is None or newest.trusted)

    def _time_s(self, clock_s: float) -> float | None:
        return None if self._error_s is None else clock_s + self._error_s

    def _since_s(self, alert: Alert) -> float | None:
        """A reboot may have moved the buoy's clock since, so the shore goes by what it first made of it."""
        return self._told.since_s.get(key_of(alert))

    def _text(self, alert: Alert) -> str:
        raised_for_s = (self._buoy.heard_s or 0) - (self._since_s(alert) or float("inf"))
        return in_plain_words(self._buoy, alert.name, alert.message, alert.basis == "sensor", raised_for_s, self._style)

    def _cause(self, alert: Alert) -> str:
        if alert.basis == "sensor":
            return self._text(alert)
        if alert.reading:
            return alert.reading.channel
        conditions = self._buoy.conditions_of(alert.name)
        return alert.risk.variable if alert.risk else conditions[0].variable if conditions else alert.name

    def _is_of_alarm(self, alert: Alert) -> bool:
        """A warning is never an alarm itself, but may foresee one."""
        return any(each.severity == "alarm" for each in self._buoy.conditions_of(alert.name))

    def _limits(self, alert: Alert) -> list[float]:
        return [each.value for each in self._buoy.conditions_of(alert.name)]

    def _moment(self, alert: Alert, evidence: Evidence | None) -> Moment | None:
        if evidence is None or not self._may_show(evidence.channel):
            return None
        text = self._style.quantity(evidence.channel, evidence.unit).fixed(evidence.value, self._limits(alert))
        at_s = self._time_s(evidence.time.timestamp())
        is_of_this_clock = at_s is not None and (self._since_s(alert) or 0) - HOUR_S <= at_s <= self._now_s + HOUR_S
        return Moment(text, at_s if is_of_this_clock else None)

    def _warning(self, alert: Alert, risk: Risk) -> Foreseen:
        quantity = self._style.quantity(risk.variable)
        return Foreseen(
            self._text(alert),
            round(100 * risk.probability),
            self._time_s(risk.expected_at.timestamp()) if risk.expected_at else None,
            quantity.fixed(risk.worst, self._limits(alert)),
            None if risk.worst_case is None else quantity.fixed(risk.worst_case, self._limits(alert)),
        )

    def _line(self, alerts: list[Alert]) -> AlertLine:
        first = alerts[0]
        line = AlertLine("watch" if first.basis == "forecast" else first.severity, self._text(first))
        standing = {alert.name for alert in alerts}
        for alert in alerts:
            is_news = alert.name.removesuffix(":forecast") not in standing - {alert.name}
            if alert.risk and is_news and line.warning is None and line.severity != "alarm":
                line.warning = self._warning(alert, alert.risk)
        if first.basis != "forecast":
            line.since_s = self._since_s(first)
            line.reading = self._moment(first, first.reading)
            if first.worst and first.reading and first.worst.value != first.reading.value:
                line.worst = self._moment(first, first.worst)
            line.unconfirmed = first.unconfirmed
            line.acknowledged = self._told.acknowledged.get(first.name)
            alarms = filter(is_measured_alarm, alerts)
            line.unanswered = [key_of(alert) for alert in alarms if alert.name not in self._told.acknowledged]
        return line

    def all(self) -> list[AlertLine]:
        warnings_have_run_out = self._now_s - (self._buoy.heard_s or self._buoy.first_seen_s) > DAY_S
        alerts = [alert for alert in self._buoy.alerts() if not (alert.basis == "forecast" and warnings_have_run_out)]
        by_cause = defaultdict(list)
        for alert in sorted(alerts, key=lambda alert: (*urgency(alert)[:3], not self._is_of_alarm(alert))):
            by_cause[self._cause(alert)].append(alert)
        return [self._line(group) for group in by_cause.values()]


def alert_lines(shore: Shore, buoy: Buoy, style: Style) -> list[AlertLine]:
    return _Lines(shore, buoy, style).all()
