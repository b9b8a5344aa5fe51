"""The In-Situ Aqua TROLL 500 and 600, over Modbus RTU."""

from typing import Annotated, ClassVar

from msgspec import Meta

from reefcast.core.flags import Reason
from reefcast.core.variables import VARIABLES
from reefcast.errors import InstrumentError
from reefcast.sensors import rtu
from reefcast.sensors.driver import Driver, Raw, Request, fault
from reefcast.sensors.registers import decode
from reefcast.sensors.settings import Baud, Framing, InstrumentSettings, Seconds, Sources, Timeout

BLOCK = 7  # value (two registers), quality, units, parameter, sentinel (two)
UNITS = {
    1: "C", 2: "F", 3: "K", 33: "mm", 34: "cm", 35: "m", 37: "in", 38: "ft", 65: "uS/cm", 66: "mS/cm",
    97: "PSU", 98: "ppt", 117: "mg/L", 118: "ug/L", 145: "pH", 162: "mV", 163: "V", 177: "%",
}  # fmt: skip
_WARNINGS = (1, 2, 5)  # quality ids
_WARMING_UP = 4
_ABSENT = (4, 6, 7)
_NOT_FITTED = (rtu.ILLEGAL_ADDRESS, 0x93)  # exceptions; the second is In-Situ's "sensor config"


class AquaTroll(InstrumentSettings, frozen=True, kw_only=True, tag="aqua_troll"):
    address: rtu.Address = 1
    baud: Baud = 19200
    framing: Framing = "8E1"
    timeout_s: Timeout = 15  # the first read after waking is slow
    wake_s: Seconds = 2
    first_register: Annotated[int, Meta(ge=0, le=60000)] = 5450
    low_word_first: bool = False

    binary = True
    max_source = 7999  # so that its block lies within the registers
    sources: ClassVar[Sources | None] = {
        "temperature": 1, "depth": 3, "conductivity": 9, "specific_conductance": 10, "salinity": 12, "ph": 17,
        "do_mgl": 20, "do_percent": 21, "battery": 32,
    }  # fmt: skip


def parse_block(block: list[int], parameter: int, low_word_first: bool) -> Raw | None:
    """A failed sensor returns its sentinel, 0.0 by default, so only the quality tells it from anoxia."""
    quality, unit, answered = block[2:5]
    if answered != parameter:
        raise InstrumentError(f"answered for parameter {answered}, not {parameter}; check `first_register`")
    value = decode(block[:2], "float32_swapped" if low_word_first else "float32")
    if quality in _ABSENT:
        return None
    if quality and quality not in _WARNINGS:
        return fault(value)
    return Raw(value, UNITS.get(unit, f"unit {unit}"), Reason.INSTRUMENT_WARNING if quality else 0)


class AquaTrollDriver(Driver[AquaTroll]):
    def sample(self, request: Request) -> dict[str, Raw]:
        settings = self.settings
        client = rtu.Client(self.port, settings.address, settings.timeout_s, self._wake)
        values = {}
        for channel in self.channels:
            parameter = int(channel.source or 0)
            try:
                block = self._read_block(client, settings.first_register + BLOCK * (parameter - 1))
            except rtu.Refused as refusal:
                if refusal.code in rtu.BUSY:
                    raise
                if refusal.code not in _NOT_FITTED:
                    values[channel.name] = fault()
                continue
            if raw := parse_block(block, parameter, settings.low_word_first):
                values[channel.name] = raw if channel.measures in VARIABLES else raw._replace(unit="")
        return values

    def _wake(self) -> None:
        """Its session ends after 5 s of silence, which is shorter than a reply may take."""
        self.port.send(b"\r")
        self.port.pause(self.settings.wake_s)

    def _read_block(self, client: rtu.Client, register: int) -> list[int]:
        block = client.read(register, BLOCK)
        if block[2] == _WARMING_UP:
            client.pause(3 * self.settings.wake_s)
            block = client.read(register, BLOCK)
        return block
