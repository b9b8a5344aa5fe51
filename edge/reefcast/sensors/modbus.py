"""Any Modbus RTU sensor, through a register map in the configuration."""

import re
from collections.abc import Sequence
from typing import ClassVar, Literal

from reefcast.errors import InstrumentError
from reefcast.sensors import rtu
from reefcast.sensors.driver import Driver, Raw, Request, fault
from reefcast.sensors.registers import FLOAT_FORMATS, decode, register_count
from reefcast.sensors.settings import Channel, InstrumentSettings, Seconds, Sources

_MAX_REGISTERS = 32  # in one read; the standard's 125 overflows small devices
_MIN_MAGNITUDE = 1e-6  # no sensor resolves less, but a float in the wrong byte order is often denormal or tiny


class Modbus(InstrumentSettings, frozen=True, kw_only=True, tag="modbus"):
    address: rtu.Address = 1
    function: Literal[3, 4] = 3
    start: str = ""  # a request before each sample, in hexadecimal, from its function code up to its CRC
    start_s: Seconds = 10

    binary = True
    max_source = 0xFFFE
    sources: ClassVar[Sources | None] = {}

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.start and not re.fullmatch(r"\s*([0-9A-Fa-f]{2}\s*){5,64}", self.start):
            raise ValueError('`start` must be a request in hexadecimal with no address or CRC, such as "03 2500 0000"')


def raw_of(registers: list[int], format_name: str) -> Raw:
    value = decode(registers, format_name)
    return fault() if 0 < abs(value) < _MIN_MAGNITUDE else Raw(value)


def _first(channel: Channel) -> int:
    return int(channel.source or 0)


def _end(channel: Channel) -> int:
    return _first(channel) + register_count(channel.format)


def adjacent_runs(channels: Sequence[Channel]) -> list[list[Channel]]:
    runs: list[list[Channel]] = []
    for channel in sorted(channels, key=_first):
        if runs and _end(runs[-1][-1]) == _first(channel) and _end(channel) - _first(runs[-1][0]) <= _MAX_REGISTERS:
            runs[-1].append(channel)
        else:
            runs.append([channel])
    return runs


class ModbusDriver(Driver[Modbus]):
    _one_at_a_time = False

    def sample(self, request: Request) -> dict[str, Raw]:
        settings = self.settings
        client = rtu.Client(self.port, settings.address, settings.timeout_s)
        if settings.start:
            client.command(bytes.fromhex(settings.start))
            self.port.pause(settings.start_s)
        self._registers: dict[str, list[int]] = {}
        runs = [[channel] for channel in self.channels] if self._one_at_a_time else adjacent_runs(self.channels)
        for run in runs:
            self._read(client, run)
        return {channel.name: raw_of(self._registers[channel.name], channel.format) for channel in self.channels}

    def _read(self, client: rtu.Client, run: list[Channel]) -> None:
        """Some devices give their values only as a block, and others only one at a time."""
        start = _first(run[0])
        try:
            block = client.read(start, _end(run[-1]) - start, self.settings.function)
        except rtu.Refused:
            if len(run) == 1:
                raise
            for channel in run:
                self._read(client, [channel])
        except InstrumentError:  # silence, which is slow to find, and so is remembered if it was the cause
            if len(run) == 1:
                self._one_at_a_time = False
                raise
            for channel in run:
                self._read(client, [channel])
            self._one_at_a_time = True
        else:
            self._registers |= {each.name: block[_first(each) - start : _end(each) - start] for each in run}

    def other_readings(self) -> dict[str, dict[str, Raw]]:
        def read_as(float_format: str) -> dict[str, Raw]:
            formats = {c.name: float_format if c.format in FLOAT_FORMATS else c.format for c in self.channels}
            return {name: raw_of(self._registers[name], format_name) for name, format_name in formats.items()}

        return {f'`format = "{name}"`': read_as(name) for name in FLOAT_FORMATS}
