"""Judging the rules on each reading."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from reefcast.alerts.active import ActiveAlerts
from reefcast.alerts.rules import HEAT_STRESS_NAMES, Rule
from reefcast.core.alert import Alert, Evidence
from reefcast.core.flags import FAILING, Reason
from reefcast.core.reading import Value
from reefcast.core.times import HOUR_S
from reefcast.core.variables import OXYGEN
from reefcast.quality.layout import Layout

JITTER_S = 120  # readings are never exactly a period apart
RECOVERY_S = 1.5 * HOUR_S  # a shorter rise is often the turn of one tide or eddy; docs/alerts.md has the measurement
_DOUBTS = Reason.STEP | Reason.SPIKE | Reason.SENSOR_FAULT_OR_ANOXIA | Reason.UNCOMPENSATED
_MIN_MISCALIBRATED_OXYGEN = {"do_mgl": -3.0, "do_percent": -30.0}  # anoxia, read by a probe whose zero has drifted


class Seen(NamedTuple):
    value: float
    unit: str
    doubted: bool = False


class BoundRule(NamedTuple):
    """A rule, with the channel that each of its conditions reads."""

    name: str  # of its alert
    message: str
    rule: Rule
    channels: tuple[str, ...]


def bind(rules: Sequence[Rule], layout: Layout) -> list[BoundRule]:
    """Each rule on the channels that it names, and again on each further channel of its first variable."""
    available = {*layout.channel_names, *HEAT_STRESS_NAMES}
    bound = []
    for rule in rules:
        named = tuple(condition.variable for condition in rule.when)
        bound.append(BoundRule(rule.name, rule.message, rule, named))
        for station in layout.every_station:
            channels = tuple(station.channels.get(name, name) for name in named)
            if channels[0] != named[0]:
                bound.append(BoundRule(f"{rule.name}:{channels[0]}", f"{rule.message} ({channels[0]})", rule, channels))
    return [each for each in bound if available >= set(each.channels)]


def seen_in(value: Value, variable: str) -> Seen | None:
    """A value that failed only for being surprising or rough still counts, as a doubted one."""
    if value.value is None:
        return None
    reasons = value.reasons
    doubts = _DOUBTS
    if variable in OXYGEN and _MIN_MISCALIBRATED_OXYGEN[variable] < value.value < 0:
        doubts |= Reason.GROSS_RANGE
    return None if reasons & FAILING & ~doubts else Seen(value.value, value.unit, bool(reasons & doubts))


def judge(
    alerts: ActiveAlerts, bound: BoundRule, seen: Mapping[str, Seen], elapsed_s: float, period_s: float, now: datetime
) -> None:
    """A missing value neither raises nor clears, and stops the rule's timers where they are."""
    rule = bound.rule
    known = [(condition, seen[name]) for condition, name in zip(rule.when, bound.channels) if name in seen]
    complete = len(known) == len(rule.when)
    holds = all(condition.holds(each.value) for condition, each in known)
    recovered = any(not condition.holds(each.value, condition.hysteresis) for condition, each in known)
    if holds and not complete:
        return
    first = seen.get(bound.channels[0])
    reading = first and Evidence(bound.channels[0], first.value, first.unit, now)

    # The first reading of a run stands for one sampling period, so `hours = 2` is two hourly readings.
    held = f"held:{bound.name}"
    held_s = alerts.lasted_s(held, holds, elapsed_s if held in alerts.timers_s else period_s)
    if holds and (rule.hours == 1 or held_s >= rule.hours * HOUR_S - JITTER_S):
        earlier = alerts.active.get(bound.name) or alerts.suspected.get(bound.name)
        alert = Alert(bound.name, "observed", rule.severity, bound.message, now, reading=reading)
        alert.unconfirmed = any(each.doubted for _, each in known)
        alert.worst = _worse(rule, earlier.worst if earlier else None, reading)
        alerts.report(alert)
    else:
        alerts.suspected.pop(bound.name, None)
        if bound.name in alerts.active and reading:
            alerts.active[bound.name].reading = reading

    recovering = recovered and bound.name in alerts.active
    if alerts.lasted_s(f"recovered:{bound.name}", recovering, elapsed_s) >= RECOVERY_S - JITTER_S:
        alerts.end(bound.name, now)


def _worse(rule: Rule, earlier: Evidence | None, latest: Evidence | None) -> Evidence | None:
    worst = max if rule.when[0].below is None else min
    return worst(filter(None, [earlier, latest]), key=lambda evidence: evidence.value, default=None)
