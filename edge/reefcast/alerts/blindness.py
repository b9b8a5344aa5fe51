"""Alerts about the sensors themselves: silent, dry, stuck, at zero, or read by no rule."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from reefcast.alerts.active import ActiveAlerts
from reefcast.alerts.observed import JITTER_S, RECOVERY_S
from reefcast.alerts.rules import Rule
from reefcast.core.alert import Alert, Evidence, Severity
from reefcast.core.flags import Reason
from reefcast.core.reading import Value
from reefcast.core.times import HOUR_S
from reefcast.core.variables import CHECKS, OXYGEN
from reefcast.quality.dry import could_be_air
from reefcast.quality.layout import Layout
from reefcast.quality.recent import series_of

_SILENT_HOURS = 3
_DRY_HOURS = 13  # a whole tide is 12.4
_STUCK_HOURS = 11  # so that it is told within 12
_MAX_ANOXIC = {"do_mgl": 0.3, "do_percent": 4.0}  # anoxic water does hold still


def _fell_to_zero(value: Value) -> bool:
    return bool(value.reasons & Reason.SENSOR_FAULT_OR_ANOXIA)


def _could_be_air(station: Mapping[str, str], values: Mapping[str, Value]) -> bool:
    by_variable = {variable: values[name] for variable, name in station.items()}
    return bool(could_be_air(series_of([(0, by_variable)], by_variable))[0])


def zero_alert_name(channel: str) -> str:
    return "zero_oxygen" if channel in OXYGEN else f"zero_oxygen:{channel}"


class SensorWatch:
    """For one instrument."""

    def __init__(self, instrument: str, layout: Layout) -> None:
        channels = layout.instruments[instrument]
        stations = layout.stations[instrument]
        self._name = instrument
        self._salinity_stations = [station.channels for station in stations if "salinity" in station.channels]
        self._measured_oxygen = {c.name: c.variable for c in channels if c.variable in OXYGEN}
        probes = (station.channels.get("do_mgl") or station.channels.get("do_percent") for station in stations)
        self.oxygen_probes = list(filter(None, probes))  # one channel for each
        self._channels = list(dict.fromkeys([*(channel.name for channel in channels), *self.oxygen_probes]))
        self._oxygen = {*self._measured_oxygen, *self.oxygen_probes}
        self.has_depth = any(channel.variable in ("depth", "tide") for channel in channels)
        self.dry_alert = f"dry:{instrument}"

    def alert_names(self) -> set[str]:
        names = {self.dry_alert, *map(zero_alert_name, self.oxygen_probes)}
        names |= {f"silent:{name}" for name in [self._name, *self._channels]}
        return names | {f"stuck:{name}" for name in self._measured_oxygen}

    def judge(self, alerts: ActiveAlerts, values: Mapping[str, Value], elapsed_s: float, now: datetime) -> None:
        self._judge_dryness(alerts, values, elapsed_s, now)
        self._judge_silence(alerts, values, elapsed_s, now)
        for name, variable in self._measured_oxygen.items():
            _judge_steadiness(alerts, name, variable, values[name], elapsed_s, now)
        for name in self.oxygen_probes:
            _judge_zero(alerts, name, values[name], elapsed_s, now)

    def _judge_dryness(
        self, alerts: ActiveAlerts, values: Mapping[str, Value], elapsed_s: float, now: datetime
    ) -> None:
        stations = [each for each in self._salinity_stations if values[each["salinity"]].value is not None]
        if not stations:
            return
        dry = any(values[each["salinity"]].is_dry for each in stations)
        if self.dry_alert in alerts.timers_s:  # a reboot can lose the readings that showed it leaving the water
            dry = dry or any(_could_be_air(each, values) for each in stations)
        if alerts.lasted_s(self.dry_alert, dry, elapsed_s) >= _DRY_HOURS * HOUR_S + JITTER_S:
            where = "out of the water" if self.has_depth else "out of the water, or in fresh water,"
            message = f"The instrument {self._name!r} has been {where} for over {_DRY_HOURS} hours"
            alerts.keep_up(Alert(self.dry_alert, "sensor", "alarm", message, now))
        elif not dry:
            alerts.end(self.dry_alert, now)

    def _judge_silence(
        self, alerts: ActiveAlerts, values: Mapping[str, Value], elapsed_s: float, now: datetime
    ) -> None:
        """One alert for an instrument that is wholly silent; otherwise one for each silent channel."""
        silent = []
        answering = []
        for name in self._channels:
            value = values[name]
            works = value.good is not None or _fell_to_zero(value)  # which has an alarm of its own
            if works or value.is_dry:
                answering.append(name)
            if value.is_dry:
                continue
            if alerts.lasted_s(f"silent:{name}", not works, elapsed_s) >= _SILENT_HOURS * HOUR_S - JITTER_S:
                silent.append(name)
            elif works:
                alerts.end(f"silent:{name}", now)
        if silent == self._channels:
            alerts.keep_up(_silence(self._name, f"the instrument {self._name!r}", "alarm", now))
            return
        if answering and self._name not in self._channels:
            alerts.end(f"silent:{self._name}", now)
        for name in silent:
            if name in self._oxygen:
                alerts.keep_up(_silence(name, f"the oxygen sensor ({name})", "alarm", now))
            else:
                alerts.keep_up(_silence(name, f"the {name} sensor", "watch", now))


def _silence(name: str, subject: str, severity: Severity, now: datetime) -> Alert:
    message = f"No usable reading from {subject} for {_SILENT_HOURS} hours"
    return Alert(f"silent:{name}", "sensor", severity, message, now)


def _judge_steadiness(
    alerts: ActiveAlerts, name: str, variable: str, value: Value, elapsed_s: float, now: datetime
) -> None:
    if value.good is None:
        return
    tolerance = CHECKS[variable].flat
    steady = abs(value.good - alerts.steady_values.get(name, float("inf"))) < tolerance
    if not steady:
        alerts.steady_values[name] = value.good
        alerts.end(f"stuck:{name}", now)
    steady_s = alerts.lasted_s(f"steady:{name}", steady and value.good > _MAX_ANOXIC[variable], elapsed_s)
    if steady_s >= _STUCK_HOURS * HOUR_S - JITTER_S:
        message = f"The oxygen sensor ({name}) seems stuck: it has not changed for {_STUCK_HOURS} hours"
        reading = Evidence(name, value.good, value.unit, now)
        alerts.keep_up(Alert(f"stuck:{name}", "sensor", "alarm", message, now, reading=reading))


def _judge_zero(alerts: ActiveAlerts, name: str, value: Value, elapsed_s: float, now: datetime) -> None:
    alert = zero_alert_name(name)
    if _fell_to_zero(value):
        subject = "Oxygen" if name in OXYGEN else f"Oxygen ({name})"
        message = f"{subject} fell straight to 0.0: sensor fault or anoxia. Someone should look now"
        reading = Evidence(name, 0.0, value.unit, now)
        alerts.report(Alert(alert, "sensor", "alarm", message, now, reading=reading, unconfirmed=True))
    elif value.good is not None:
        alerts.suspected.pop(alert, None)
    else:
        return
    recovering = alert in alerts.active and value.good is not None
    if alerts.lasted_s(f"recovered:{alert}", recovering, elapsed_s) >= RECOVERY_S - JITTER_S:
        alerts.end(alert, now)


def unread_oxygen(layout: Layout, rules: Sequence[Rule]) -> dict[str, str]:
    """By channel, what to mend about each one that seems to be oxygen and that no rule reads."""
    read = {condition.variable for rule in rules for condition in rule.when}
    problems = {}
    for name, channel in layout.measured.items():
        if (variable := channel.resembles) and name not in read:
            remedy = f'Give it `variable = "{variable}"`' if variable in layout.measured else f"Name it {variable}"
            problems[name] = (
                f"No alert rule reads the oxygen channel {name!r}. {remedy}, "
                'or set its `variable = "none"` if it is not oxygen'
            )
    return problems
