"""NMEA 0183: water temperature, depth, transducers, Nortek current profilers and GPS time."""

import re
import time
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime
from functools import reduce
from operator import xor

from reefcast.errors import InstrumentError
from reefcast.sensors.driver import NUMBER, Driver, Raw, Request, fault
from reefcast.sensors.settings import Channel, Nmea

_INVALID_VELOCITY = -32.7
_XDR_TYPES = {"temperature": "C", "tide": "D", "battery": "U"}  # by quantity
_EARLIEST_FIX_S = datetime(2026, 1, 1, tzinfo=UTC).timestamp()  # old receivers can be 1024 weeks behind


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
    kind, found = fields[0], {}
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
    return {source: Raw(float(text), unit) for source, (text, unit) in found.items() if NUMBER.fullmatch(text.encode())}


def gps_time(fields: list[str]) -> float | None:
    """Only from RMC with a valid fix: ZDA does not say whether its time is the receiver's guess."""
    if fields[0] == "RMC" and len(fields) > 9 and fields[2] == "A":
        with suppress(ValueError):
            utc_s = datetime.strptime(f"{fields[9]} {fields[1][:6]}", "%d%m%y %H%M%S").replace(tzinfo=UTC).timestamp()
            return utc_s if utc_s >= _EARLIEST_FIX_S else None
    return None


def sources_for(channel: Channel, heard: Collection[str]) -> list[str]:
    """Those of `heard` that the channel's `source` may mean. XDR ids are unique only within a type."""
    source = str(channel.source)
    if source in heard or not source.startswith("XDR:"):
        return [source] if source in heard else []
    name = source.removeprefix("XDR:")
    if name.isdecimal() and channel.quantity in _XDR_TYPES:
        return [each for each in heard if each == f"XDR:{_XDR_TYPES[channel.quantity]}:{name}"]
    return [each for each in heard if each.startswith("XDR:") and each.split(":", 2)[2] == name]


def _is_settled(channel: Channel, heard: Collection[str]) -> bool:
    """A bare number may yet turn up under another type, in a later sentence."""
    bare_number = re.fullmatch(r"XDR:\d+", str(channel.source)) and channel.quantity not in _XDR_TYPES
    return bool(sources_for(channel, heard)) and not bare_number


class NmeaDriver(Driver[Nmea]):
    _enu: bool | None = None

    def sample(self, request: Request) -> dict[str, Raw]:
        heard: dict[str, Raw] = {}
        self.gps_fix, talking = None, False
        self.port.discard()
        for fields in filter(None, map(parse_sentence, self.port.lines(self.settings.timeout_s))):
            talking = True
            heard |= measurements(fields)
            if fields[0] == "PNORI":
                self._enu = fields[-1] == "0"
            if self.settings.gps_time and (utc_s := gps_time(fields)):
                self.gps_fix = utc_s, time.monotonic()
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
            sources = sources_for(channel, heard)
            if len(sources) > 1:
                raise InstrumentError(
                    f"sends several transducers as {channel.source}; "
                    f"make the `source` of {channel.name} one of {', '.join(sorted(sources))}"
                )
            if sources:
                values[channel.name] = heard[sources[0]]
        return values
