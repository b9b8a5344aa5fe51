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

_SILENT_HOURS, _THIS_HOUR_S = 3, HOUR_S - 120
Verdict = tuple[str, Alert | None]  # an alert to raise or keep under this name, or None to clear it


class Board(Struct):
    series: str = field(default_factory=new_id)
    sequence: int = 0
    active: dict[str, Alert] = {}
    missed: dict[str, int] = {}  # by channel: hours in a row with no good reading, across restarts

    def apply(self, verdicts: Iterator[Verdict]) -> None:
        for name, alert in verdicts:
            if alert is None:
                self.active.pop(name, None)
            else:
                alert.since = self.active.get(name, alert).since
                self.active[name] = alert

    def forget_all_but(self, rules: Sequence[Rule], instruments: Sequence[Serial]) -> None:
        """Nothing would ever clear the alert of a rule or sensor that has left the configuration."""
        names = {rule.name + suffix for rule in rules for suffix in ("", ":forecast")} | {
            "zero_oxygen",
            "silent:do_mgl",
        }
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


def sensors(instruments: Sequence[Serial], ring: Ring, missed: dict[str, int], now: datetime) -> Iterator[Verdict]:
    """One alert for an instrument that is wholly silent; otherwise one for each silent channel. Updates `missed`."""
    for instrument in instruments:
        names = [channel.name for channel in instrument.channels]
        if "do_percent" in names and "do_mgl" in ring.latest and ring.latest["do_mgl"].derived:
            names.append("do_mgl")  # the oxygen rules read it, and it fails with the salinity too
        working = [name for name in names if now.timestamp() - ring.last_good.get(name, (0,))[0] < _THIS_HOUR_S]
        missed |= {name: 0 if name in working else missed.get(name, 0) + 1 for name in names}
        silent = [name for name in names if missed[name] >= _SILENT_HOURS]
        yield from ((f"silent:{name}", None) for name in [*working, *[instrument.name] * bool(working)])
        for name in [instrument.name] if names and silent == names else silent:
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
