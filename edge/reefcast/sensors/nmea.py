"""NMEA 0183: water temperature, depth, transducers, weather, Nortek current profilers and GPS time."""

import re
import time
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime
from functools import reduce
from operator import xor
from typing import ClassVar

import msgspec

from reefcast.core.times import EARLIEST_TRUE_TIME_S
from reefcast.core.weather import WEATHER
from reefcast.errors import InstrumentError
from reefcast.quality.layout import ChannelLayout
from reefcast.sensors.driver import NUMBER, Driver, GpsFix, Raw, Request, fault
from reefcast.sensors.settings import Baud, Channel, InstrumentSettings, Sources, Timeout

_INVALID_VELOCITY = -32.7
_XDR_TYPES = {"temperature": "C", "tide": "D", "depth": "D", "battery": "U"}  # by variable
# By variable: the fields of MDA that may hold it, the best last, each with its unit. Magnetic bearings are passed over.
_MDA_FIELDS = {
    "pressure": {1: "inHg", 3: "bar"},
    "air_temperature": {5: "C"},
    "humidity": {9: "%"},
    "wind_direction": {13: ""},
    "wind_speed": {17: "kn", 19: "m/s"},
}
_MWV_UNITS = {"K": "km/h", "M": "m/s", "N": "kn", "S": "mph"}


class Nmea(InstrumentSettings, frozen=True, kw_only=True, tag="nmea"):
    baud: Baud = 4800
    timeout_s: Timeout = 15
    columns: list[str | Channel] = msgspec.field(name="channels", default_factory=list)  # a GPS has none
    gps_time: bool = False
    enu: bool = False  # a Nortek that sends no $PNORI is known to use east-north-up coordinates

    sources: ClassVar[Sources | None] = {
        "temperature": "MTW",
        "depth": "DPT",
        "vertical_velocity": "PNORC:1",
        **{name: f"MDA:{name}" for name in _MDA_FIELDS},
    }

    def layout(self) -> list[ChannelLayout]:
        """What MDA and MWV carry is given in the weather's own units, whichever they state."""
        units = {f"{kind}:{name}": variable.unit for kind in ("MDA", "MWV") for name, variable in WEATHER.items()}
        channels = zip(super().layout(), self.channels)
        return [each._replace(unit=units.get(str(channel.source), each.unit)) for each, channel in channels]

    @property
    def gives_time(self) -> bool:
        return self.gps_time


def checksum(body: bytes) -> bytes:
    return b"%02X" % reduce(xor, body, 0)


def parse_sentence(line: bytes) -> list[str] | None:
    """The fields, the first without its talker."""
    found = re.search(rb"\$([ -#%-)+-~]+)\*([0-9A-Fa-f]{2})$", line)
    if not found or checksum(found[1]) != found[2].upper():
        return None
    kind, *fields = found[1].decode().split(",")
    return [kind if kind.startswith("P") else kind[2:], *fields]


def measurements(fields: list[str]) -> dict[str, Raw]:
    """By the `source` that a channel would name. An empty field is not zero."""
    texts = _texts_and_units(fields)
    return {source: Raw(float(text), unit) for source, (text, unit) in texts.items() if NUMBER.fullmatch(text.encode())}


def _texts_and_units(fields: list[str]) -> dict[str, tuple[str, str]]:
    kind = fields[0]
    found = {}
    if kind == "MTW" and len(fields) >= 3:
        found[kind] = fields[1], fields[2]
    elif kind == "DBT" and len(fields) >= 5:
        found[kind] = (fields[3], "m") if fields[3] else (fields[1], "ft")
    elif kind == "DPT" and len(fields) >= 2:
        found[kind] = fields[1], "m"
    elif kind == "XDR":
        for start in range(1, len(fields) - 2, 4):
            sensor, value, unit, name = [*fields[start : start + 4], ""][:4]
            found[f"XDR:{sensor}:{name or sensor}"] = value, unit if sensor in "CDU" else ""
    elif kind == "PNORC" and len(fields) in (16, 19):
        found[f"PNORC:{fields[3]}"] = fields[6], "m/s"
    elif kind == "PNORS" and len(fields) >= 12:
        found |= {"PNORS:pressure": (fields[10], "dbar"), "PNORS:temperature": (fields[11], "C")}
    elif kind == "MDA" and len(fields) >= 20:
        found["MDA:temperature"] = fields[7], "C"
        for name, places in _MDA_FIELDS.items():
            found |= {f"MDA:{name}": _weather(name, fields[at], unit) for at, unit in places.items() if fields[at]}
    elif kind == "MWV" and len(fields) >= 6 and fields[5] == "A" and fields[4] in _MWV_UNITS:
        found["MWV:wind_speed"] = _weather("wind_speed", fields[3], _MWV_UNITS[fields[4]])
        found["MWV:wind_direction"] = fields[1], ""  # from the sensor's own mark, whether relative or theoretical
    return found


def _weather(name: str, text: str, unit: str) -> tuple[str, str]:
    """As text and unit, converted to the weather's own."""
    gain, offset = WEATHER[name].conversion_from(unit)
    return f"{float(text) * gain + offset:.4f}" if NUMBER.fullmatch(text.encode()) else "", WEATHER[name].unit


def gps_time(fields: list[str]) -> float | None:
    """Only from RMC with a valid fix: ZDA does not say whether its time is the receiver's guess."""
    if fields[0] == "RMC" and len(fields) > 9 and fields[2] == "A":
        with suppress(ValueError):
            utc_s = datetime.strptime(f"{fields[9]} {fields[1][:6]}", "%d%m%y %H%M%S").replace(tzinfo=UTC).timestamp()
            return utc_s if utc_s >= EARLIEST_TRUE_TIME_S else None
    return None


def _of_own_type(channel: Channel) -> str:
    """A bare XDR id, with the type that the channel's variable would usually have."""
    return f"XDR:{_XDR_TYPES.get(channel.measures)}:{str(channel.source).removeprefix('XDR:')}"


def sources_for(channel: Channel, heard: Collection[str]) -> list[str]:
    """Those of `heard` that the channel's `source` may mean. XDR ids are unique only within a type."""
    source = str(channel.source)
    if source in heard or not source.startswith("XDR:"):
        return [source] if source in heard else []
    name = source.removeprefix("XDR:")
    if _of_own_type(channel) in heard:
        return [_of_own_type(channel)]
    return [each for each in heard if each.startswith("XDR:") and each.split(":", 2)[2] == name]


def _is_settled(channel: Channel, heard: Collection[str]) -> bool:
    """A bare number may yet turn up under another type, in a later sentence."""
    if re.fullmatch(r"XDR:\d+", str(channel.source)):
        return _of_own_type(channel) in heard
    return bool(sources_for(channel, heard))


class NmeaDriver(Driver[Nmea]):
    _enu: bool | None = None

    def sample(self, request: Request) -> dict[str, Raw]:
        heard: dict[str, Raw] = {}
        named: set[str] = set()  # those with an empty field too, whose id must not pass to another type
        self.gps_fix = None
        talking = False
        self.port.discard()
        for fields in filter(None, map(parse_sentence, self.port.lines(self.settings.timeout_s))):
            talking = True
            heard |= measurements(fields)
            named |= _texts_and_units(fields).keys()
            if fields[0] == "PNORI":
                self._enu = fields[-1] == "0"
            if self.settings.gps_time and (utc_s := gps_time(fields)):
                self.gps_fix = GpsFix(utc_s, time.monotonic())
            upward = self.settings.enu if self._enu is None else self._enu
            unsure = not upward and self._enu is None and any(source.startswith("PNORC") for source in heard)
            if (
                all(_is_settled(channel, heard) for channel in self.channels)
                and not unsure
                and (self.gps_fix or not self.settings.gps_time)
            ):
                break
        if not talking:
            raise InstrumentError("sent no valid NMEA sentence; check `baud` and the wiring")
        for source, raw in heard.items():
            # The third velocity is upward only in east-north-up coordinates.
            if source.startswith("PNORC") and (raw.value < _INVALID_VELOCITY or not upward):
                heard[source] = fault(raw.value)
        values: dict[str, Raw] = {}
        for channel in self.channels:
            sources = sources_for(channel, named)
            if len(sources) > 1:
                raise InstrumentError(
                    f"sends several transducers as {channel.source}; "
                    f"make the `source` of {channel.name} one of {', '.join(sorted(sources))}"
                )
            if sources and sources[0] in heard:
                values[channel.name] = heard[sources[0]]
        return values
