"""Alert rules, and the chance that one fires in the next day."""

import math
from collections.abc import Collection, Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from msgspec import Meta
from numpy.lib.stride_tricks import sliding_window_view

from reefcast.core.alert import Risk, Severity
from reefcast.core.arrays import Array
from reefcast.core.series import HISTORY_HOURS, Window
from reefcast.core.times import hour_moment
from reefcast.core.variables import FORECAST_VARIABLES
from reefcast.forecast.outlook import Outlook, Prospect
from reefcast.forecast.prediction import HIGH, LIKELY, LOW, WORST_CASE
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

    @property
    def side(self) -> int:
        """Which of the day's extremes decides it."""
        return HIGH if self.below is None else LOW

    def holds(self, values: Array | float, slack: float = 0) -> Any:
        """A boolean for each value. `slack` moves the threshold towards the safe side."""
        return values >= self.threshold - slack if self.below is None else values < self.below + slack


class Rule(Settings, frozen=True, kw_only=True):
    name: Annotated[str, Meta(pattern=r"^[a-z0-9_]{1,40}\Z")]
    message: Annotated[str, Meta(max_length=200)]
    when: Annotated[list[Condition], Meta(min_length=1)]
    severity: Severity = "watch"
    hours: Annotated[int, Meta(ge=1, le=HISTORY_HOURS)] = 1
    probability: Annotated[float, Meta(gt=0, le=1)] = 0.3  # docs/accuracy.md has what other levels would catch

    def check_names(self, channels: Collection[str]) -> None:
        known = [*FORECAST_VARIABLES, *HEAT_STRESS_NAMES, "battery", *channels]
        if unknown := [condition.variable for condition in self.when if condition.variable not in known]:
            raise ValueError(f"the rule {self.name} names {unknown[0]!r}; use one of {', '.join(sorted(set(known)))}")

    def fires(self, series: Mapping[str, Array]) -> Array:
        """At each hour from `hours` on: have all conditions held for that long? The arrays are (..., hour)."""
        holding = np.logical_and.reduce([c.holds(series[c.variable]) for c in self.when])
        return np.asarray(sliding_window_view(holding, self.hours, axis=-1).all(axis=-1))

    def risk(self, window: Window, outlook: Outlook) -> Risk | None:
        """None if a variable has no forecast."""
        prospects = []
        for condition in self.when:
            if condition.variable not in FORECAST_VARIABLES:
                return None
            slot = FORECAST_VARIABLES.index(condition.variable)
            if math.isnan(outlook.prediction.value[0, slot]):
                return None
            prospects.append(outlook.prospect(condition.side, slot))
        first = prospects[0]
        # The forecast of the day's extreme knows best whether a threshold is passed at all. Only the futures know
        # whether that lasts, or comes together with another condition.
        probability = min(each.chance_of_passing(c.threshold) for c, each in zip(self.when, prospects))
        expected_at = None
        if probability:
            first_leads = self._first_leads(window, prospects)
            lead = sorted(first_leads)[(len(first_leads) - 1) // 2] if first_leads else first.extreme.lead
            if self.hours > 1 or len(self.when) > 1:
                probability = min(probability, len(first_leads) / len(outlook.error_scenarios))
            else:
                lead = min(lead, first.extreme.lead)  # a threshold is passed on the way to the extreme
            expected_at = hour_moment(window.hour + lead) if probability else None
        likely, worst_case = first.value_at(LIKELY), first.value_at(WORST_CASE)
        return Risk(round(probability, 2), expected_at, self.when[0].variable, likely, worst_case)

    def _first_leads(self, window: Window, prospects: list[Prospect]) -> list[int]:
        """For each of the futures on which the rule fires, the lead at which it does."""
        endured = window.values[HISTORY_HOURS - self.hours + 1 :]  # these hours count too
        series = {}
        for condition, prospect in zip(self.when, prospects):
            futures = prospect.futures.T
            past = np.tile(endured[:, FORECAST_VARIABLES.index(condition.variable)], (len(futures), 1))
            series[condition.variable] = np.hstack([past, futures])
        fired = self.fires(series)  # (scenario, lead)
        leads: list[int] = (1 + fired[fired.any(axis=1)].argmax(axis=1)).tolist()
        return leads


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
