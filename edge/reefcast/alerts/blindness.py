"""Alerts about the sensors themselves: silent, dry, stuck, at zero, or read by no rule."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime

import numpy as np

from reefcast.alerts.board import Board
from reefcast.alerts.observed import JITTER_S, RECOVERY_S
from reefcast.messages import Alert, Evidence, Severity, Value
from reefcast.quality.checks import LIMITS
from reefcast.quality.dry import could_be_air
from reefcast.quality.stations import Station, likely_oxygen_variable, measured_names
from reefcast.sensors.settings import Serial
from reefcast.variables import HOUR_S, OXYGEN, VARIABLES

_SILENT_HOURS = 3
_DRY_HOURS = 13  # a whole tide is 12.4
_STUCK_HOURS = 11  # so that it is told within 12
_MAX_ANOXIC = {"do_mgl": 0.3, "do_percent": 4.0}  # anoxic water does hold still


def is_dry(value: Value) -> bool:
    return "out_of_water" in value.reasons


def _fell_to_zero(value: Value) -> bool:
    return "sensor_fault_or_anoxia" in value.reasons


def _could_be_air(station: Mapping[str, str], values: Mapping[str, Value]) -> bool:
    names = [*(station.get(variable, "") for variable in VARIABLES), station.get("tide", "depth")]
    row = np.array([[values[name].value if name in values else None for name in names]], float)
    return bool(could_be_air(row[:, :-1], row[:, -1])[0])


def zero_alert_name(channel: str) -> str:
    return "zero_oxygen" if channel in OXYGEN else f"zero_oxygen:{channel}"


class SensorWatch:
    """For one instrument."""

    def __init__(self, instrument: Serial, stations: Sequence[Station]) -> None:
        self._name = instrument.name
        self._salinity_stations = [station.channels for station in stations if "salinity" in station.channels]
        self._measured_oxygen = {c.name: c.measures for c in instrument.channels if c.measures in OXYGEN}
        probes = (station.channels.get("do_mgl") or station.channels.get("do_percent") for station in stations)
        self.oxygen_probes = list(filter(None, probes))  # one channel for each
        self._channels = list(dict.fromkeys([*(channel.name for channel in instrument.channels), *self.oxygen_probes]))
        self._oxygen = {*self._measured_oxygen, *self.oxygen_probes}
        self.has_depth = any(channel.measures in ("depth", "tide") for channel in instrument.channels)
        self.dry_alert = f"dry:{instrument.name}"

    def alert_names(self) -> set[str]:
        names = {self.dry_alert, *map(zero_alert_name, self.oxygen_probes)}
        names |= {f"silent:{name}" for name in [self._name, *self._channels]}
        return names | {f"stuck:{name}" for name in self._measured_oxygen}

    def judge(self, board: Board, values: Mapping[str, Value], elapsed_s: float, now: datetime) -> None:
        self._judge_dryness(board, values, elapsed_s, now)
        self._judge_silence(board, values, elapsed_s, now)
        for name, variable in self._measured_oxygen.items():
            _judge_steadiness(board, name, variable, values[name], elapsed_s, now)
        for name in self.oxygen_probes:
            _judge_zero(board, name, values[name], elapsed_s, now)

    def _judge_dryness(self, board: Board, values: Mapping[str, Value], elapsed_s: float, now: datetime) -> None:
        stations = [each for each in self._salinity_stations if values[each["salinity"]].value is not None]
        if not stations:
            return
        dry = any(is_dry(values[each["salinity"]]) for each in stations)
        if self.dry_alert in board.timers_s:  # a reboot can lose the readings that showed it leaving the water
            dry = dry or any(_could_be_air(each, values) for each in stations)
        if board.lasted_s(self.dry_alert, dry, elapsed_s) >= _DRY_HOURS * HOUR_S + JITTER_S:
            where = "out of the water" if self.has_depth else "out of the water, or in fresh water,"
            message = f"The instrument {self._name!r} has been {where} for over {_DRY_HOURS} hours"
            board.keep_up(Alert(self.dry_alert, "sensor", "alarm", message, now))
        elif not dry:
            board.end(self.dry_alert, now)

    def _judge_silence(self, board: Board, values: Mapping[str, Value], elapsed_s: float, now: datetime) -> None:
        """One alert for an instrument that is wholly silent; otherwise one for each silent channel."""
        silent = []
        answering = []
        for name in self._channels:
            value = values[name]
            works = value.good is not None or _fell_to_zero(value)  # which has an alarm of its own
            if works or is_dry(value):
                answering.append(name)
            if is_dry(value):
                continue
            if board.lasted_s(f"silent:{name}", not works, elapsed_s) >= _SILENT_HOURS * HOUR_S - JITTER_S:
                silent.append(name)
            elif works:
                board.end(f"silent:{name}", now)
        if silent == self._channels:
            board.keep_up(_silence(self._name, f"the instrument {self._name!r}", "alarm", now))
            return
        if answering and self._name not in self._channels:
            board.end(f"silent:{self._name}", now)
        for name in silent:
            if name in self._oxygen:
                board.keep_up(_silence(name, f"the oxygen sensor ({name})", "alarm", now))
            else:
                board.keep_up(_silence(name, f"the {name} sensor", "watch", now))


def _silence(name: str, subject: str, severity: Severity, now: datetime) -> Alert:
    message = f"No usable reading from {subject} for {_SILENT_HOURS} hours"
    return Alert(f"silent:{name}", "sensor", severity, message, now)


def _judge_steadiness(board: Board, name: str, variable: str, value: Value, elapsed_s: float, now: datetime) -> None:
    if value.good is None:
        return
    tolerance = LIMITS[VARIABLES.index(variable)].flat
    steady = abs(value.good - board.steady_values.get(name, float("inf"))) < tolerance
    if not steady:
        board.steady_values[name] = value.good
        board.end(f"stuck:{name}", now)
    steady_s = board.lasted_s(f"steady:{name}", steady and value.good > _MAX_ANOXIC[variable], elapsed_s)
    if steady_s >= _STUCK_HOURS * HOUR_S - JITTER_S:
        message = f"The oxygen sensor ({name}) seems stuck: it has not changed for {_STUCK_HOURS} hours"
        reading = Evidence(name, value.good, value.unit, now)
        board.keep_up(Alert(f"stuck:{name}", "sensor", "alarm", message, now, reading=reading))


def _judge_zero(board: Board, name: str, value: Value, elapsed_s: float, now: datetime) -> None:
    alert = zero_alert_name(name)
    if _fell_to_zero(value):
        subject = "Oxygen" if name in OXYGEN else f"Oxygen ({name})"
        message = f"{subject} fell straight to 0.0: sensor fault or anoxia. Someone should look now"
        reading = Evidence(name, 0.0, value.unit, now)
        board.report(Alert(alert, "sensor", "alarm", message, now, reading=reading, unconfirmed=True))
    elif value.good is not None:
        board.suspected.pop(alert, None)
    else:
        return
    recovering = alert in board.active and value.good is not None
    if board.lasted_s(f"recovered:{alert}", recovering, elapsed_s) >= RECOVERY_S - JITTER_S:
        board.end(alert, now)


def unread_oxygen(instruments: Sequence[Serial], read_by_rules: Collection[str]) -> dict[str, str]:
    """By channel, what to mend about each one that seems to be oxygen and that no rule reads."""
    measured = measured_names(instruments)
    problems = {}
    for instrument in instruments:
        for channel in instrument.channels:
            variable = likely_oxygen_variable(instrument, channel)
            if variable and channel.name not in read_by_rules:
                remedy = f'Give it `variable = "{variable}"`' if variable in measured else f"Name it {variable}"
                problems[channel.name] = (
                    f"No alert rule reads the oxygen channel {channel.name!r}. {remedy}, "
                    'or set its `variable = "none"` if it is not oxygen'
                )
    return problems
