"""Which variable each channel is, and which further channels can be derived."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from reefcast.core.units import Conversion
from reefcast.core.variables import CHECKS, FORECAST_VARIABLES, VARIABLES, Formula, sources_of
from reefcast.core.weather import WEATHER
from reefcast.errors import UserError

_AT_THE_MAIN_DEPTH = {name for variable in FORECAST_VARIABLES for name in (variable, *sources_of(variable))}


class ChannelLayout(NamedTuple):
    name: str
    variable: str  # its own name, unless it is a further channel of a variable
    unit: str = ""  # only for a variable that is not in the table
    resembles: str | None = None  # the oxygen variable that it seems to be, without saying so
    may_be_weather: bool = True  # unless the configuration says what else it is


class Derivation(NamedTuple):
    name: str
    variable: str
    formula: Formula
    source: str  # the channels that the formula's variables are read from
    conditions: tuple[str, ...]


class Station(NamedTuple):
    """One instrument's channels at one depth, which are checked together."""

    channels: dict[str, str]  # by variable, the derived ones included
    derivations: list[Derivation]


def main_derivations(measured: Collection[str]) -> list[Derivation]:
    """What can be derived from the `measured` channels and is not among them, in an order that can be computed."""
    known = set(measured)
    found = []
    for name, variable in VARIABLES.items():
        for formula in variable.derived_from:
            possible = known >= set(formula.conditions) or not formula.needs_conditions
            if name not in known and formula.source in measured and possible:
                known.add(name)
                found.append(Derivation(name, name, formula, formula.source, formula.conditions))
    return found


def with_derived(measured: Collection[str]) -> set[str]:
    return {*measured, *(each.name for each in main_derivations(measured))}


def _further_oxygen(channels: Mapping[str, str], available: Collection[str]) -> list[Derivation]:
    """The rules are in mg/L, so a further probe in per cent gains NAME_mgl."""
    (formula,) = VARIABLES["do_mgl"].derived_from
    source = channels.get(formula.source, formula.source)
    conditions = tuple(channels.get(name, name) for name in formula.conditions)
    if source == formula.source or "do_mgl" in channels or not set(conditions) <= set(available):
        return []
    return [Derivation(f"{source}_mgl", "do_mgl", formula, source, conditions)]


def _by_depth(channels: Sequence[ChannelLayout]) -> list[dict[str, str]]:
    """Names by variable. The first group has the channels that are named for their variable."""
    main = {channel.name: channel.name for channel in channels if channel.name == channel.variable}
    further: list[dict[str, str]] = []
    for channel in channels:
        if channel.name not in main:
            if all(channel.variable in group for group in further):
                further.append({})
            with_room = next(group for group in further if channel.variable not in group)
            with_room[channel.variable] = channel.name
    if further and main.keys().isdisjoint(_AT_THE_MAIN_DEPTH | further[0].keys()):
        return [main | further[0], *further[1:]]  # a second sonde: its turbidity is at the depth of its oxygen
    return [main, *further]


class Layout:
    """Of a whole buoy, since one instrument's channel may be derived with another's."""

    def __init__(self, instruments: Mapping[str, Sequence[ChannelLayout]]) -> None:
        self.instruments = instruments
        self.measured = {channel.name: channel for channels in instruments.values() for channel in channels}
        self.stations = {name: list(map(self._station, _by_depth(each))) for name, each in instruments.items()}
        self.every_station = [station for stations in self.stations.values() for station in stations]
        # By channel, the derived ones included.
        self.variables = {name: variable for each in self.every_station for variable, name in each.channels.items()}
        self.channel_names = set(self.variables)
        if "tide" in self.measured:  # the surface's own, which is published but neither checked nor forecast
            self.channel_names.add("vertical_velocity")

    @classmethod
    def of_record(cls, variables: Collection[str]) -> "Layout":
        """A logger's record, as one instrument named `record`."""
        return cls({"record": [ChannelLayout(name, name) for name in variables]})

    def _station(self, channels: dict[str, str]) -> Station:
        derivations = [each for each in main_derivations(self.measured) if each.source in channels.values()]
        derivations += _further_oxygen(channels, with_derived(self.measured))
        return Station(channels | {each.variable: each.name for each in derivations}, derivations)

    def unit(self, channel: str) -> str:
        variable = self.variables[channel]
        return VARIABLES[variable].unit if variable in VARIABLES else self.measured[channel].unit

    def mast(self) -> dict[str, Conversion]:
        """The channels that are weather, each with its way to the weather's unit. A `pressure` in dbar is not."""
        conversions = {}
        for name, channel in self.measured.items():
            if name in WEATHER and channel.may_be_weather:
                with suppress(UserError):
                    conversions[name] = WEATHER[name].conversion_from(channel.unit)
        return conversions

    def has_checks(self, channel: str) -> bool:
        return self.variables[channel] in CHECKS
