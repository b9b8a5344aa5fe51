"""Which variable each channel is. A station is one instrument's channels at one depth: at most one to a variable."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from reefcast.quality.derive import FORMULAS, Derived, derivations
from reefcast.sensors.settings import Channel, Serial
from reefcast.variables import OXYGEN, VARIABLES

_OXYGEN_NAME = re.compile(r"(^|_)(d_?o|[olrf]do|dox|doxy|d?o2|oxy|(diss(olved)?)?oxygen)(sat|mgl|pct)?\d*(_|$)")
_BY_PRODUCT_NAME = re.compile(r"temp|phase|raw|volt|_mv|charge|gain|days")
_AT_THE_MAIN_DEPTH = {*VARIABLES, *(formula.source for formula in FORMULAS)}


class Station(NamedTuple):
    channels: dict[str, str]  # by variable, the derived ones included
    derived: list[Derived]


def measured_names(instruments: Sequence[Serial]) -> set[str]:
    return {channel.name for instrument in instruments for channel in instrument.channels}


def stations_of(instrument: Serial, measured: Collection[str]) -> list[Station]:
    """The first has the channels that are named for their variable. `measured` names every channel on the buoy."""
    main = {channel.name: channel.name for channel in instrument.channels if channel.name == channel.measures}
    further: list[dict[str, str]] = []
    for channel in instrument.channels:
        if channel.name not in main:
            if all(channel.measures in group for group in further):
                further.append({})
            with_room = next(group for group in further if channel.measures not in group)
            with_room[channel.measures] = channel.name
    if further and main.keys().isdisjoint(_AT_THE_MAIN_DEPTH):
        groups = [main | further[0], *further[1:]]  # a second sonde: its turbidity is at the depth of its oxygen
    else:
        groups = [main, *further]
    stations = []
    for group in groups:
        derived = derivations(group, measured)
        stations.append(Station(group | {each.formula.variable: each.name for each in derived}, derived))
    return stations


def likely_oxygen_variable(instrument: Serial, channel: Channel) -> str | None:
    """For a channel that seems to be oxygen but is not known to be: the name that it should have."""
    if channel.variable or channel.name in OXYGEN:
        return None
    for variable in OXYGEN:
        if instrument.sources and channel.source == instrument.sources.get(variable):
            return variable
    if not _OXYGEN_NAME.search(channel.name) or _BY_PRODUCT_NAME.search(channel.name):
        return None
    return "do_percent" if re.search("%|sat|pct|percent", channel.name + channel.unit) else "do_mgl"
