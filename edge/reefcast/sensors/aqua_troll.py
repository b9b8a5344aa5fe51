"""The In-Situ Aqua TROLL 500 and 600, over Modbus RTU."""

from collections.abc import Mapping

from reefcast.errors import InstrumentError
from reefcast.quality.checks import Reason
from reefcast.sensors import rtu
from reefcast.sensors.driver import Driver, Raw, fault
from reefcast.sensors.settings import AquaTroll
from reefcast.units import CONVERSIONS

BLOCK = 7  # value (two registers), quality, units, parameter, sentinel (two)
UNITS = {
    1: "C", 2: "F", 3: "K", 33: "mm", 34: "cm", 35: "m", 37: "in", 38: "ft", 65: "uS/cm", 66: "mS/cm",
    97: "PSU", 98: "ppt", 117: "mg/L", 118: "ug/L", 145: "pH", 162: "mV", 163: "V", 177: "%",
}  # fmt: skip
_WARNINGS, _WARMING_UP, _ABSENT = (1, 2, 5), 4, (4, 6, 7)


def parse_block(block: list[int], parameter: int, low_word_first: bool) -> Raw | None:
    """A failed sensor returns its sentinel, 0.0 by default, so only the quality tells it from anoxia."""
    quality, unit, answered = block[2:5]
    if answered != parameter:
        raise InstrumentError(f"answered for parameter {answered}, not {parameter}; check `first_register`")
    value = rtu.decode(block[:2], "float32_swapped" if low_word_first else "float32")
    if quality in _ABSENT:
        return None
    if quality and quality not in _WARNINGS:
        return fault(value)
    return Raw(value, UNITS.get(unit, f"unit {unit}"), Reason.INSTRUMENT_WARNING if quality else 0)


class AquaTrollDriver(Driver[AquaTroll]):
    def sample(self, water: Mapping[str, float], elapsed_s: float) -> dict[str, Raw]:
        settings, values = self.settings, {}
        client = rtu.Client(self.port, settings.address, settings.timeout_s)
        self.port.send(b"\r")
        self.port.pause(settings.wake_s)
        for channel in self.channels:
            parameter = int(channel.source or 0)
            register = settings.first_register + BLOCK * (parameter - 1)
            try:
                block = client.read(register, BLOCK)
                if block[2] == _WARMING_UP:
                    self.port.pause(3 * settings.wake_s)
                    block = client.read(register, BLOCK)
            except rtu.Refused:
                continue  # that sensor is not fitted
            if raw := parse_block(block, parameter, settings.low_word_first):
                values[channel.name] = raw if channel.quantity in CONVERSIONS else raw._replace(unit="")
        return values
