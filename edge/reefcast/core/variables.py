"""The one table of what reefcast knows how to measure. docs/architecture.md says how to add a row."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from reefcast.core import seawater, units
from reefcast.core.arrays import Array
from reefcast.errors import UserError


class Checks(NamedTuple):
    """Limits of quality control, in the variable's unit. docs/quality.md says what each catches."""

    usual: tuple[float, float]  # a value outside is suspect
    step: float  # a larger jump is suspect
    spike: float  # and a larger one fails
    per_hour: float = math.inf
    zero_from: float = math.inf  # a fall from above this to exactly zero is a dead sensor, or anoxia
    flat: float = 0  # six hours within this are suspect


class Forecasting(NamedTuple):
    """In the variable's unit."""

    min_spread: float  # of a window, so that still water has one; well under a reef's daily swing
    naive_half_band: float  # the least half-width of the naive forecast's band
    floor: float = -math.inf  # no forecast goes lower
    sent_decimals: int = 3  # finer than any forecast is right to, since each digit costs 50 kB a month


class Formula(NamedTuple):
    source: str  # the same property of the water, in another form
    conditions: tuple[str, ...]  # the other variables that the conversion takes
    convert: Callable[..., Array]  # of the source and then the conditions
    needs_conditions: bool = True


@dataclass(frozen=True, kw_only=True)
class Variable:
    name: str
    label: str
    unit: str
    spellings: units.Spellings = field(default_factory=dict)  # with none, only its own unit is taken
    decimals: int = 2  # on the page
    possible: tuple[float, float] = (-math.inf, math.inf)  # with `checks`, a value outside fails
    checks: Checks | None = None
    forecasting: Forecasting | None = None
    derived_from: tuple[Formula, ...] = ()  # in the order of preference

    @cached_property
    def conversions(self) -> dict[str, units.Conversion]:
        """By `unit_key`."""
        spellings = self.spellings or {units.unit_key(self.unit): units.SAME}
        return {word: change for words, change in spellings.items() for word in words.split()}

    def conversion_from(self, unit: str) -> units.Conversion:
        """No unit means its own."""
        key = units.unit_key(unit)
        if not key:
            return units.SAME
        if key not in self.conversions:
            choices = ", ".join(words.split()[0] for words in self.spellings) or self.unit
            raise UserError(f"{unit!r} is not a unit of {self.name}; use one of: {choices}")
        return self.conversions[key]


# The limits are wide on purpose: ocean limits would reject the freshets and hypoxia that growers need to hear about.
# A variable comes after those that it is derived with.
_TABLE = (
    Variable(
        name="temperature",
        label="Temperature",
        unit="°C",
        spellings=units.TO_CELSIUS,
        decimals=1,
        possible=(-5, 45),
        checks=Checks(usual=(-2, 38), step=3, spike=8, per_hour=5, flat=0.005),
        forecasting=Forecasting(min_spread=0.01, naive_half_band=0.5, floor=-5),
    ),
    Variable(
        name="salinity",
        label="Salinity",
        unit="PSU",
        spellings=units.TO_PSU,
        decimals=1,
        possible=(0, 70),
        checks=Checks(usual=(0, 42), step=6, spike=15, per_hour=12, flat=0.005),
        forecasting=Forecasting(min_spread=0.01, naive_half_band=0.3, floor=0),
        derived_from=(
            Formula("conductivity", ("temperature",), seawater.practical_salinity),
            Formula("specific_conductance", ("temperature",), seawater.salinity_from_specific, needs_conditions=False),
        ),
    ),
    Variable(
        name="vertical_velocity",
        label="Vertical velocity",
        unit="m/s",
        spellings=units.TO_METRES_PER_SECOND,
        decimals=3,
        possible=(-2, 2),
        checks=Checks(usual=(-0.3, 0.3), step=0.1, spike=0.3),
        forecasting=Forecasting(min_spread=1e-5, naive_half_band=1e-4, sent_decimals=5),
    ),
    Variable(
        name="tide",
        label="Tide",
        unit="m",
        spellings=units.TO_METRES_OF_WATER,
        possible=(-20, 200),
        checks=Checks(usual=(-10, 100), step=0.5, spike=1.5, per_hour=2, flat=0.001),
        forecasting=Forecasting(min_spread=0.005, naive_half_band=0.1),
    ),
    Variable(
        name="do_percent",
        label="Oxygen saturation",
        unit="%",
        spellings=units.TO_PERCENT_SATURATION,
        decimals=0,
        possible=(-5, 500),
        checks=Checks(usual=(0, 250), step=40, spike=100, per_hour=60, zero_from=35, flat=0.05),
        forecasting=Forecasting(min_spread=0.2, naive_half_band=5, floor=0),
        derived_from=(Formula("do_mgl", ("temperature", "salinity"), seawater.percent_from_mgl),),
    ),
    Variable(
        name="do_mgl",
        label="Oxygen",
        unit="mg/L",
        spellings=units.TO_MGL_OF_OXYGEN,
        decimals=1,
        possible=(-0.5, 50),
        checks=Checks(usual=(0, 20), step=3, spike=8, per_hour=5, zero_from=3, flat=0.005),
        forecasting=Forecasting(min_spread=0.015, naive_half_band=0.4, floor=0),
        derived_from=(Formula("do_percent", ("temperature", "salinity"), seawater.mgl_from_percent),),
    ),
    Variable(
        name="ph",
        label="pH",
        unit="pH",
        spellings=units.TO_PH,
        possible=(2, 12),
        checks=Checks(usual=(6, 9.5), step=0.4, spike=1, per_hour=0.6, flat=0.005),
        forecasting=Forecasting(min_spread=0.003, naive_half_band=0.1, floor=0),
    ),
    Variable(name="depth", label="Depth", unit="m", spellings=units.TO_METRES_OF_WATER),  # under a floating buoy
    Variable(name="conductivity", label="Conductivity", unit="mS/cm", spellings=units.TO_MS_PER_CM, possible=(-1, 200)),
    Variable(
        name="specific_conductance",
        label="Specific conductance",
        unit="mS/cm",
        spellings=units.TO_MS_PER_CM,
        possible=(-1, 200),
    ),
    Variable(name="battery", label="Battery", unit="V", spellings=units.TO_VOLTS),
)
VARIABLES = {variable.name: variable for variable in _TABLE}
CHECKS = {variable.name: variable.checks for variable in _TABLE if variable.checks}
FORECASTING = {variable.name: variable.forecasting for variable in _TABLE if variable.forecasting}
KNOWN_UNITS = {word for variable in _TABLE for word in variable.conversions} - {"1"}  # as `unit_key` gives them
OXYGEN = ("do_mgl", "do_percent")

# The `variable` axis of every array.
FORECAST_VARIABLES = tuple(FORECASTING)
VARIABLE_COUNT = len(FORECAST_VARIABLES)
TEMPERATURE = FORECAST_VARIABLES.index("temperature")
SALINITY = FORECAST_VARIABLES.index("salinity")
VERTICAL_VELOCITY = FORECAST_VARIABLES.index("vertical_velocity")
TIDE = FORECAST_VARIABLES.index("tide")
DO_PERCENT = FORECAST_VARIABLES.index("do_percent")
DO_MGL = FORECAST_VARIABLES.index("do_mgl")
PH = FORECAST_VARIABLES.index("ph")


def by_variable(default: float = 0, **values: float) -> Array:
    """A float32 array (variable,), from values by name."""
    if unknown := values.keys() - FORECAST_VARIABLES:
        raise KeyError(unknown)
    return np.array([values.get(name, default) for name in FORECAST_VARIABLES], np.float32)


def present(values: Array) -> list[int]:
    """The slots of the variables that have a value anywhere in `values` (..., variable)."""
    return [int(slot) for slot in np.flatnonzero(~np.isnan(values).reshape(-1, VARIABLE_COUNT).all(axis=0))]


def sources_of(name: str) -> tuple[str, ...]:
    """The variables that this one can be derived from, in the order of preference."""
    return tuple(formula.source for formula in VARIABLES[name].derived_from) if name in VARIABLES else ()


def conversion(name: str, unit: str) -> units.Conversion:
    """From `unit` to the variable's own. A variable that the table lacks is left alone."""
    return VARIABLES[name].conversion_from(unit) if name in VARIABLES else units.SAME
