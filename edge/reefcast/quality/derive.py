"""Which channels the buoy works out from others, and how."""

from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from reefcast.seawater import oxygen_solubility_mgl, practical_salinity, salinity_from_specific
from reefcast.variables import Array


class Formula(NamedTuple):
    variable: str
    source: str  # the same property of the water, in another form
    conditions: tuple[str, ...]  # what else the conversion takes
    convert: Callable[..., Array]  # of the source and then the conditions
    needs_conditions: bool = True


def _mgl_from_percent(percent: Array, temperature: Array, salinity: Array) -> Array:
    mgl: Array = percent / 100 * oxygen_solubility_mgl(temperature, salinity)
    return mgl


def _percent_from_mgl(mgl: Array, temperature: Array, salinity: Array) -> Array:
    percent: Array = 100 * mgl / oxygen_solubility_mgl(temperature, salinity)
    return percent


_MGL_FROM_PERCENT = Formula("do_mgl", "do_percent", ("temperature", "salinity"), _mgl_from_percent)
FORMULAS = (  # in the order of preference, and with salinity before the oxygen that needs it
    Formula("salinity", "conductivity", ("temperature",), practical_salinity),
    Formula("salinity", "specific_conductance", ("temperature",), salinity_from_specific, needs_conditions=False),
    _MGL_FROM_PERCENT,
    Formula("do_percent", "do_mgl", ("temperature", "salinity"), _percent_from_mgl),
)


class Derived(NamedTuple):
    name: str
    formula: Formula
    source: str  # channel names
    conditions: tuple[str, ...]


def main_derivations(measured: Collection[str]) -> list[Derived]:
    """What can be derived from the `measured` channels, and is not among them."""
    known = set(measured)
    derived = []
    for formula in FORMULAS:
        possible = known >= set(formula.conditions) or not formula.needs_conditions
        if formula.variable not in known and formula.source in measured and possible:
            known.add(formula.variable)
            derived.append(Derived(formula.variable, formula, formula.source, formula.conditions))
    return derived


def with_derived(measured: Collection[str]) -> set[str]:
    return {*measured, *(each.name for each in main_derivations(measured))}


def derivations(station: Mapping[str, str], measured: Collection[str]) -> list[Derived]:
    """For one `station`, which maps variables to channels. A further oxygen probe in per cent gains NAME_mgl."""
    derived = [each for each in main_derivations(measured) if each.source in station.values()]
    percent = station.get("do_percent", "do_percent")
    conditions = tuple(station.get(name, name) for name in _MGL_FROM_PERCENT.conditions)
    if percent != "do_percent" and "do_mgl" not in station and with_derived(measured) >= set(conditions):
        derived.append(Derived(f"{percent}_mgl", _MGL_FROM_PERCENT, percent, conditions))
    return derived
