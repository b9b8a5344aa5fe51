"""Alert rules, and the chance that one fires on a forecast's paths."""

from collections.abc import Collection, Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from msgspec import Meta
from numpy.lib.stride_tricks import sliding_window_view

from reefcast.core.alert import Risk, Severity
from reefcast.core.arrays import Array
from reefcast.core.series import HISTORY_HOURS, HORIZON_HOURS, Window
from reefcast.core.times import hour_moment
from reefcast.core.variables import FORECAST_VARIABLES
from reefcast.tomlfile import Settings, read_toml

PRESETS = Path(__file__).with_name("presets")
HEAT_STRESS_NAMES = ("hotspot", "dhw")  # which a rule may name besides channels


class Condition(Settings, frozen=True, kw_only=True):
    variable: str
    below: float | None = None
    above: float | None = None
    hysteresis: Annotated[float, Meta(ge=0)] = 0

    def __post_init__(self) -> None:
        if (self.below is None) == (self.above is None):
            raise ValueError("a condition needs either `below` or `above`")

    @property
    def threshold(self) -> float:
        return self.below or self.above or 0.0

    def holds(self, values: Array | float, slack: float = 0) -> Any:
        """A boolean for each value. `slack` moves the threshold towards the safe side."""
        return values >= self.threshold - slack if self.below is None else values < self.below + slack


class Rule(Settings, frozen=True, kw_only=True):
    name: Annotated[str, Meta(pattern=r"^[a-z0-9_]{1,40}\Z")]
    message: Annotated[str, Meta(max_length=200)]
    when: Annotated[list[Condition], Meta(min_length=1)]
    severity: Severity = "watch"
    hours: Annotated[int, Meta(ge=1, le=HISTORY_HOURS)] = 1
    probability: Annotated[float, Meta(gt=0, le=1)] = 0.5

    def check_names(self, channels: Collection[str]) -> None:
        known = [*FORECAST_VARIABLES, *HEAT_STRESS_NAMES, "battery", *channels]
        if unknown := [condition.variable for condition in self.when if condition.variable not in known]:
            raise ValueError(f"the rule {self.name} names {unknown[0]!r}; use one of {', '.join(sorted(set(known)))}")

    def fires(self, series: Mapping[str, Array]) -> Array:
        """At each hour from `hours` on: have all conditions held for that long? The arrays are (..., hour)."""
        holding = np.logical_and.reduce([c.holds(series[c.variable]) for c in self.when])
        return np.asarray(sliding_window_view(holding, self.hours, axis=-1).all(axis=-1))

    def risk(self, window: Window, futures: Array) -> Risk | None:
        """From the share of `futures` (scenario, lead, variable) on which the rule fires; None if they cannot say."""
        series = {}
        for name in (condition.variable for condition in self.when):
            if name not in FORECAST_VARIABLES or np.isnan(futures[0, 0, FORECAST_VARIABLES.index(name)]):
                return None
            slot = FORECAST_VARIABLES.index(name)
            endured = window.values[HISTORY_HOURS - self.hours + 1 :, slot]  # these hours count too
            series[name] = np.hstack([np.tile(endured, (len(futures), 1)), futures[..., slot]])
        fired = self.fires(series)  # (scenario, lead)
        hit = fired.any(axis=1)
        expected_at = None
        if hit.any():
            expected_at = hour_moment(window.hour + 1 + int(np.median(fired[hit].argmax(axis=1))))
        first = self.when[0]
        ahead = series[first.variable][:, -HORIZON_HOURS:]
        extremes = ahead.max(axis=1) if first.below is None else ahead.min(axis=1)
        return Risk(round(float(hit.mean()), 2), expected_at, first.variable, round(float(np.median(extremes)), 2))


class _Preset(Settings, frozen=True):
    rule: list[Rule]


@cache
def shipped_rules() -> dict[str, Rule]:
    """Those of every preset, by name."""
    return {rule.name: rule for path in PRESETS.glob("*.toml") for rule in read_toml(path, _Preset).rule}


def rules_from(presets: list[str], own: list[Rule], off: list[str]) -> list[Rule]:
    """The default preset, then the chosen ones, then the user's; a later rule replaces one of the same name."""
    available = sorted(path.stem for path in PRESETS.glob("*.toml"))
    if unknown := set(presets) - set(available):
        raise ValueError(f"there is no preset {unknown.pop()!r}; choose from {', '.join(available)}")
    shipped = [rule for name in ["default", *presets] for rule in read_toml(PRESETS / f"{name}.toml", _Preset).rule]
    rules = {rule.name: rule for rule in [*shipped, *own]}
    if unknown := set(off) - set(rules):
        raise ValueError(f"`off` names {unknown.pop()!r}, but the rules are {', '.join(rules)}")
    return [rule for name, rule in rules.items() if name not in off]
