"""All the buoy's alerts: on each reading, and on each hour's forecast. No I/O."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from reefcast.alerts import observed
from reefcast.alerts.active import ActiveAlerts
from reefcast.alerts.blindness import SensorWatch, unread_oxygen, zero_alert_name
from reefcast.alerts.coral import HeatStress
from reefcast.alerts.observed import Seen
from reefcast.alerts.rules import Rule
from reefcast.core.alert import Alert, Risk, Severity
from reefcast.core.reading import Reading
from reefcast.core.times import HOUR_S, moment
from reefcast.core.variables import OXYGEN
from reefcast.quality.layout import Layout
from reefcast.quality.recent import RecentReadings

KEEPING_SHARE = 0.4  # of a rule's `probability`: a warning stands down to this, so that it does not flap
_MAX_GAP_S = 3 * HOUR_S  # after a longer one, nothing is known to have held


def _seen_lately(recent: RecentReadings, utc_s: float) -> dict[str, Seen]:
    return {name: Seen(value, recent.latest[name].unit) for name, value in recent.current_values(utc_s).items()}


def _seen_in_stress(stress: HeatStress | None) -> dict[str, Seen]:
    if stress is None or stress.hotspot is None:
        return {}
    return {"hotspot": Seen(stress.hotspot, "°C"), "dhw": Seen(stress.dhw, "°C-weeks")}


class Lookout:
    def __init__(self, alerts: ActiveAlerts, rules: Sequence[Rule], layout: Layout, period_s: float) -> None:
        self.alerts = alerts
        self.rules = rules
        self._period_s = period_s
        self._variables = layout.variables
        self._bound = observed.bind(rules, layout)
        self._sensors = {instrument: SensorWatch(instrument, layout) for instrument in layout.instruments}
        self._unread = unread_oxygen(layout, rules)

        on_oxygen = [b.name for b in self._bound if any(self._variables.get(name) in OXYGEN for name in b.channels)]
        self._oxygen_alerts = {*on_oxygen, *(f"{name}:forecast" for name in on_oxygen)}
        self._oxygen_alerts |= {zero_alert_name(name) for each in self._sensors.values() for name in each.oxygen_probes}

    def oxygen_is_low(self) -> bool:
        """Measured or foreseen."""
        return not self._oxygen_alerts.isdisjoint(self.alerts.active)

    def follow_configuration(self, now: datetime) -> None:
        """Nothing would ever clear the alert of a rule or sensor that has left the configuration."""
        possible = {bound.name + suffix for bound in self._bound for suffix in ("", ":forecast")}
        possible = possible.union(*(sensors.alert_names() for sensors in self._sensors.values()))
        severity: Severity = "watch" if set(OXYGEN) & set(self._variables.values()) else "alarm"
        for channel, problem in self._unread.items():
            possible.add(f"unread:{channel}")
            self.alerts.keep_up(Alert(f"unread:{channel}", "sensor", severity, problem, now))
        for name in [*self.alerts.active, *self.alerts.suspected]:
            if name not in possible:
                self.alerts.end(name, now, withdrawn=True)

    def judge_reading(self, reading: Reading, recent: RecentReadings, stress: HeatStress | None = None) -> bool:
        """`recent` holds the readings before this one. Returns whether to sample the instrument again at once."""
        alerts = self.alerts
        utc_s = reading.stamp.utc_s
        gap_s = recent.since_reading_s(reading.instrument, utc_s, unknown_s=self._period_s)
        elapsed_s = min(gap_s, HOUR_S)
        sensors = self._sensors[reading.instrument]
        concerned = [bound for bound in self._bound if not reading.values.keys().isdisjoint(bound.channels)]
        own_alerts = {bound.name for bound in concerned} | sensors.alert_names()
        awaited = alerts.suspected.keys() & own_alerts

        sensors.judge(alerts, reading.values, elapsed_s, moment(utc_s))
        seen = _seen_in_stress(stress) | self._seen(reading, recent)
        for bound in concerned:
            if gap_s > _MAX_GAP_S:
                alerts.timers_s.pop(f"held:{bound.name}", None)
            # A rule that spans instruments takes its time from one of them.
            own_elapsed_s = elapsed_s if bound.channels[0] in reading.values else 0
            observed.judge(alerts, bound, seen, own_elapsed_s, self._period_s, moment(utc_s))
        alerts.raise_suspected(awaited)  # this reading did not refute them
        return not own_alerts.isdisjoint(alerts.suspected)

    def _seen(self, reading: Reading, recent: RecentReadings) -> dict[str, Seen]:
        others = _seen_lately(recent, reading.stamp.utc_s)
        seen = {name: each for name, each in others.items() if name not in reading.values}
        sensors = self._sensors[reading.instrument]
        maybe_freshet = sensors.dry_alert in self.alerts.active and not sensors.has_depth
        for name, value in reading.values.items():
            variable = self._variables.get(name, name)
            if found := observed.seen_in(value, variable):
                seen[name] = found
            elif maybe_freshet and variable == "salinity" and value.is_dry and value.value is not None:
                seen[name] = Seen(value.value, value.unit, doubted=True)
        return seen

    def judge_heat_stress(self, stress: HeatStress | None, recent: RecentReadings, utc_s: float) -> None:
        """Once an hour, for the rules that begin with it. The others take their time from readings."""
        seen = _seen_in_stress(stress)
        for bound in self._bound:
            if bound.channels[0] in seen:
                observed.judge(self.alerts, bound, _seen_lately(recent, utc_s) | seen, HOUR_S, HOUR_S, moment(utc_s))

    def judge_forecast(self, risks: Mapping[str, Risk], now: datetime) -> None:
        """A warning is never an alarm. With no forecast to renew it, it lapses once its hour has passed."""
        for rule in self.rules:
            name = f"{rule.name}:forecast"
            standing = self.alerts.active.get(name)
            risk = risks.get(rule.name)
            if risk and risk.probability >= rule.probability * (KEEPING_SHARE if standing else 1):
                self.alerts.keep_up(Alert(name, "forecast", "watch", f"Forecast: {rule.message}", now, risk))
            elif risk or not (standing and standing.risk and now < (standing.risk.expected_at or now)):
                self.alerts.end(name, now)
