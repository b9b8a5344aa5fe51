"""A forecast ashore: packed to be kept, and read for its day's low and high."""

import zlib
from typing import NamedTuple

import msgspec

from reefcast.forecast.prediction import HIGH, LOW
from reefcast.messages import Forecast, WireExtreme

_GISTS = (("do_mgl", LOW), ("do_percent", LOW), ("temperature", HIGH), ("salinity", LOW))  # the first that is forecast
_DECODER = msgspec.json.Decoder(Forecast)


class Gist(NamedTuple):
    """The one figure of a forecast that people look for first."""

    variable: str
    side: int
    extreme: WireExtreme


def packed(forecast: Forecast) -> bytes:
    return zlib.compress(msgspec.json.encode(forecast))


def unpacked(data: bytes) -> Forecast:
    return _DECODER.decode(zlib.decompress(data))


def extreme_of(forecast: Forecast, name: str, side: int) -> WireExtreme:
    variable = forecast.variables[name]
    if given := variable.low if side == LOW else variable.high:
        return given
    # A buoy of release 0.1 gives a day's extreme only for its rules.
    furthest = min if side == LOW else max
    lead = variable.value.index(furthest(variable.value))
    value = furthest([variable.value[lead], *(risk.worst for risk in forecast.risks.values() if risk.variable == name)])
    lower, upper = min(variable.lower[lead], value), max(variable.upper[lead], value)
    return WireExtreme(value, lower, upper, forecast.valid_at[lead], give_or_take_h=0)


def gist_of(forecast: Forecast) -> Gist | None:
    for name, side in _GISTS:
        if name in forecast.variables:
            return Gist(name, side, extreme_of(forecast, name, side))
    return None
