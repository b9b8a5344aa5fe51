"""The set of active alerts. Each check raises, clears, or lacks the data to do either."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime

import numpy as np
from msgspec import Struct, field

from reefcast.alerts.rules import Rule, Series
from reefcast.messages import Alert, Risk, Severity, Threshold, new_id
from reefcast.quality.ring import Ring
from reefcast.sensors.settings import Serial
from reefcast.variables import HOUR_S, WINDOW

SILENT_AFTER_S = 3 * HOUR_S - 600
Verdict = tuple[str, Alert | None]  # an alert to raise or keep under this name, or None to clear it


class Board(Struct):
    series: str = field(default_factory=new_id)
    sequence: int = 0
    active: dict[str, Alert] = {}

    def apply(self, verdicts: Iterator[Verdict]) -> None:
        for name, alert in verdicts:
            if alert is None:
                self.active.pop(name, None)
            else:
                alert.since = self.active.get(name, alert).since
                self.active[name] = alert

    def forget_all_but(self, rules: Sequence[Rule], instruments: Sequence[Serial]) -> None:
        """Nothing would ever clear the alert of a rule or sensor that has left the configuration."""
        names = {rule.name + suffix for rule in rules for suffix in ("", ":forecast")} | {"zero_oxygen"}
        names |= {f"silent:{name}" for each in instruments for name in (each.name, *(c.name for c in each.channels))}
        self.active = {name: alert for name, alert in self.active.items() if name in names}


def thresholds(rules: Sequence[Rule]) -> list[Threshold]:
    return [Threshold(rule.name, rule.severity, c.variable, c.threshold) for rule in rules for c in rule.when]


def observed(rules: Sequence[Rule], series: Series, now: datetime) -> Iterator[Verdict]:
    for rule in rules:
        known = {c.variable: series.get(c.variable, np.full(WINDOW, np.nan)) for c in rule.when}
        if rule.fires(known)[-1]:
            yield rule.name, Alert(rule.name, "observed", rule.severity, rule.message, now)
        elif rule.recovered(known):
            yield rule.name, None


def forecast(
    rules: Sequence[Rule], risks: Mapping[str, Risk], active: Mapping[str, Alert], now: datetime
) -> Iterator[Verdict]:
    for rule in rules:
        if risk := risks.get(rule.name):
            name = f"{rule.name}:forecast"
            bar = rule.probability / 2 if name in active else rule.probability
            alert = Alert(name, "forecast", rule.severity, f"Forecast: {rule.message}", now, risk)
            yield name, alert if risk.probability >= bar else None


def sensors(instruments: Sequence[Serial], ring: Ring, started_s: float, now: datetime) -> Iterator[Verdict]:
    """One alert for an instrument that is wholly silent; otherwise one for each silent channel."""
    for instrument in instruments:
        good_at = {c.name: ring.last_good.get(c.name, (None,))[0] for c in instrument.channels}
        silent = [name for name, when in good_at.items() if now.timestamp() - (when or started_s) > SILENT_AFTER_S]
        working = [name for name, when in good_at.items() if when and name not in silent]
        yield from ((f"silent:{name}", None) for name in [*working, *[instrument.name] * bool(working)])
        for name in [instrument.name] if silent and not working else silent:
            severity: Severity = "alarm" if name.startswith("do_") or not working else "watch"
            yield (
                f"silent:{name}",
                Alert(f"silent:{name}", "sensor", severity, f"No usable reading from {name} for 3 hours", now),
            )
    oxygen = [ring.latest[name] for name in ("do_mgl", "do_percent") if name in ring.latest]
    if any("sensor_fault_or_anoxia" in value.reasons for value in oxygen):
        message = "Oxygen fell straight to 0.0: sensor fault or anoxia. Someone should look now"
        yield "zero_oxygen", Alert("zero_oxygen", "sensor", "alarm", message, now)
    elif any(value.good is not None for value in oxygen):
        yield "zero_oxygen", None
