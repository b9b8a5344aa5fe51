"""All the buoy's alerts: on each reading, and on each hour's forecast. No I/O."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from reefcast.alerts import observed
from reefcast.alerts.blindness import SensorWatch, is_dry, unread_oxygen, zero_alert_name
from reefcast.alerts.board import Board
from reefcast.alerts.observed import Seen
from reefcast.alerts.rules import Rule
from reefcast.messages import Alert, HeatStress, Risk, Severity, Threshold
from reefcast.quality.ring import Ring
from reefcast.quality.stations import measured_names, stations_of
from reefcast.reading import Reading
from reefcast.sensors.settings import Serial
from reefcast.times import moment
from reefcast.variables import HOUR_S, OXYGEN

_MAX_GAP_S = 3 * HOUR_S  # after a longer one, nothing is known to have held


def channels_read(rules: Sequence[Rule]) -> set[str]:
    return {condition.variable for rule in rules for condition in rule.when}


def _seen_lately(ring: Ring, utc_s: float) -> dict[str, Seen]:
    return {name: Seen(value, ring.latest[name].unit) for name, value in ring.water(utc_s).items()}


def _seen_in_stress(stress: HeatStress | None) -> dict[str, Seen]:
    if stress is None or stress.hotspot is None:
        return {}
    return {"hotspot": Seen(stress.hotspot, "°C"), "dhw": Seen(stress.dhw, "°C-weeks")}


class Lookout:
    def __init__(self, board: Board, rules: Sequence[Rule], instruments: Sequence[Serial], period_s: float) -> None:
        self.board = board
        self._rules = rules
        self._period_s = period_s
        measured = measured_names(instruments)
        stations = {each.name: stations_of(each, measured) for each in instruments}
        every_station = [station for own in stations.values() for station in own]
        self._variables = {name: variable for station in every_station for variable, name in station.channels.items()}
        more_channels = ["hotspot", "dhw", "vertical_velocity"] if "tide" in measured else ["hotspot", "dhw"]
        self._bound = observed.bind(rules, every_station, more_channels)
        self._sensors = {each.name: SensorWatch(each, stations[each.name]) for each in instruments}
        self._unread = unread_oxygen(instruments, channels_read(rules))

        on_oxygen = [b.name for b in self._bound if any(self._variables.get(name) in OXYGEN for name in b.channels)]
        self._oxygen_alerts = {*on_oxygen, *(f"{name}:forecast" for name in on_oxygen)}
        self._oxygen_alerts |= {zero_alert_name(name) for each in self._sensors.values() for name in each.oxygen_probes}

    def thresholds(self) -> list[Threshold]:
        return [Threshold(r.name, r.severity, c.variable, c.threshold) for r in self._rules for c in r.when]

    def oxygen_is_low(self) -> bool:
        """Measured or foreseen."""
        return not self._oxygen_alerts.isdisjoint(self.board.active)

    def follow_configuration(self, now: datetime) -> None:
        """Nothing would ever clear the alert of a rule or sensor that has left the configuration."""
        possible = {bound.name + suffix for bound in self._bound for suffix in ("", ":forecast")}
        possible = possible.union(*(sensors.alert_names() for sensors in self._sensors.values()))
        severity: Severity = "watch" if set(OXYGEN) & set(self._variables.values()) else "alarm"
        for channel, problem in self._unread.items():
            possible.add(f"unread:{channel}")
            self.board.keep_up(Alert(f"unread:{channel}", "sensor", severity, problem, now))
        for name in [*self.board.active, *self.board.suspected]:
            if name not in possible:
                self.board.end(name, now, withdrawn=True)

    def judge_reading(self, reading: Reading, ring: Ring, stress: HeatStress | None = None) -> bool:
        """`ring` holds the readings before this one. Returns whether to sample the instrument again at once."""
        board = self.board
        utc_s = reading.stamp.utc_s
        gap_s = ring.since_reading_s(reading.instrument, utc_s, unknown_s=self._period_s)
        elapsed_s = min(gap_s, HOUR_S)
        sensors = self._sensors[reading.instrument]
        concerned = [bound for bound in self._bound if not reading.values.keys().isdisjoint(bound.channels)]
        own_alerts = {bound.name for bound in concerned} | sensors.alert_names()
        awaited = board.suspected.keys() & own_alerts

        sensors.judge(board, reading.values, elapsed_s, moment(utc_s))
        seen = _seen_in_stress(stress) | self._seen(reading, ring)
        for bound in concerned:
            if gap_s > _MAX_GAP_S:
                board.timers_s.pop(f"held:{bound.name}", None)
            # A rule that spans instruments takes its time from one of them.
            own_elapsed_s = elapsed_s if bound.channels[0] in reading.values else 0
            observed.judge(board, bound, seen, own_elapsed_s, self._period_s, moment(utc_s))
        board.raise_suspected(awaited)  # this reading did not refute them
        return not own_alerts.isdisjoint(board.suspected)

    def _seen(self, reading: Reading, ring: Ring) -> dict[str, Seen]:
        others = _seen_lately(ring, reading.stamp.utc_s)
        seen = {name: each for name, each in others.items() if name not in reading.values}
        sensors = self._sensors[reading.instrument]
        maybe_freshet = sensors.dry_alert in self.board.active and not sensors.has_depth
        for name, value in reading.values.items():
            variable = self._variables.get(name, name)
            if found := observed.seen_in(value, variable):
                seen[name] = found
            elif maybe_freshet and variable == "salinity" and is_dry(value) and value.value is not None:
                seen[name] = Seen(value.value, value.unit, doubted=True)
        return seen

    def judge_heat_stress(self, stress: HeatStress | None, ring: Ring, utc_s: float) -> None:
        """Once an hour, for the rules that begin with it. The others take their time from readings."""
        seen = _seen_in_stress(stress)
        for bound in self._bound:
            if bound.channels[0] in seen:
                observed.judge(self.board, bound, _seen_lately(ring, utc_s) | seen, HOUR_S, HOUR_S, moment(utc_s))

    def judge_forecast(self, risks: Mapping[str, Risk], now: datetime) -> None:
        """A warning is never an alarm. With no forecast to renew it, it lapses once its hour has passed."""
        for rule in self._rules:
            name = f"{rule.name}:forecast"
            standing = self.board.active.get(name)
            risk = risks.get(rule.name)
            if risk and risk.probability >= (rule.probability / 2 if standing else rule.probability):
                self.board.keep_up(Alert(name, "forecast", "watch", f"Forecast: {rule.message}", now, risk))
            elif risk or not (standing and standing.risk and now < (standing.risk.expected_at or now)):
                self.board.end(name, now)
