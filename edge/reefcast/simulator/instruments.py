"""Virtual instruments, with the faults of manner that real ones are reported to have.

They are written from the same notes as the drivers, so they prove the plumbing and not the hardware.
"""

import re
import struct
import time
from collections.abc import Callable, Mapping
from typing import Any

from reefcast.core.units import unit_key
from reefcast.core.variables import VARIABLES, conversion
from reefcast.sensors import aqua_troll, exo, rtu
from reefcast.sensors.ezo import EZO_OUTPUTS
from reefcast.sensors.nmea import checksum
from reefcast.sensors.registers import encode
from reefcast.sensors.sdi12 import crc_text

ReadValues = Callable[[], Mapping[str, float]]  # by channel name; what is absent is a failed sensor


class Virtual:
    """Set up as `settings` describes it."""

    request = rb"([^\r]*)\r"

    def __init__(self, settings: Any, read_values: ReadValues) -> None:
        self.settings = settings
        self.read_values = read_values
        self._heard = b""

    def receive(self, data: bytes) -> bytes:
        self._heard = (self._heard + data)[-4096:]
        replies = b""
        while found := re.search(self.request, self._heard, re.DOTALL):
            self._heard = self._heard[found.end() :]
            replies += self.answer(found[1])
        return replies

    def answer(self, request: bytes) -> bytes:
        """The reply to one request, which is the first group of the pattern `request`."""
        return b""

    def stream(self) -> bytes:
        """What it sends unasked. This is called several times a second."""
        return b""

    def columns(self, missing: float) -> list[float]:
        """The present value of each configured column, in that column's unit."""
        water = self.read_values()
        return [
            in_unit(water[s.name], s.measures, s.unit) if s.name in water else missing
            for s in self.settings.all_columns
        ]


def in_unit(value: float, variable: str, unit: str) -> float:
    gain, offset = conversion(variable, unit)
    return (value - offset) / gain


class Sdi12Sensor(Virtual):
    request = rb"([0-9A-Za-z]+)!"
    identity = b"14REEFCASTVIRTUL001"

    def __init__(self, settings: Any, read_values: ReadValues) -> None:
        super().__init__(settings, read_values)
        self._values: list[bytes] = []
        self._crc = False

    def answer(self, request: bytes) -> bytes:
        address = request[:1]
        command = request[1:]
        if address != self.settings.address.encode():
            return b""
        if command == b"I":
            return address + self.identity + b"\r\n"
        if start := re.fullmatch(rb"([MC])(C?)(\d?)", command):
            numbers = [] if start[3] else self.columns(missing=-99999)
            # Nine digits, as Gill sends, and a count that stops at 9, as a YSI EXO3s's does.
            self._values = [(b"%+.8f" % number)[:11] for number in numbers]
            self._crc = bool(start[2])
            if start[1] == b"C":
                return address + b"000%02d\r\n" % len(numbers)
            return address + b"001%d\r\n" % min(len(numbers), 9) + address + b"\r\n"
        if page := re.fullmatch(rb"D(\d)", command):
            body = address + b"".join(self._values[3 * int(page[1]) :][:3])
            return body + (crc_text(body) if self._crc else b"") + b"\r\n"
        return b""


class _Exo(Virtual):
    wipes = 0
    samples = 0

    def parameters(self) -> dict[int, float]:
        water = self.read_values()
        sent = {c.source: water[c.name] for c in self.settings.channels if c.name in water}
        return {exo.SONDE_TIME: 120000 + self.samples % 60} | sent


class ExoSonde(_Exo):
    """It loses the command that wakes it. With echo off its replies have no line ending, and a wipe mutes it."""

    _awake = False
    _echo = True
    _polls_until_wiped = 0

    def answer(self, request: bytes) -> bytes:
        if not self._awake:
            self._awake = request == b"setecho 0"
            return b""
        reply = self._reply(request).encode()
        framed = b"%b\r\n%b\r\n# " % (request, reply) if self._echo else reply
        self._echo = self._echo and request != b"setecho 0"
        return framed

    def _reply(self, request: bytes) -> str:
        if request == b"twipeb":
            self.wipes += 1
            self._polls_until_wiped = 2
            return "30"
        if request == b"hwipesleft":
            self._polls_until_wiped = max(self._polls_until_wiped - 1, 0)
            return "" if self._polls_until_wiped else "0 193"
        if request == b"data":
            self.samples += 1
            return " ".join(f"{0 if self._polls_until_wiped else value:.4f}" for value in self.parameters().values())
        return {b"para": " ".join(map(str, self.parameters())), b"setecho 0": "OK"}.get(request, "?Command")


class ModbusDevice(Virtual):
    """If it is configured with a start command, it sends zeros until it has had one."""

    _started = False

    def receive(self, data: bytes) -> bytes:
        """A frame is whatever ends in its own CRC."""
        self._heard = (self._heard + data)[-256:]
        for start in range(len(self._heard) - 7):
            frame = self._heard[start:]
            if frame[0] == self.settings.address and frame == rtu.framed(frame[:-2]):
                self._heard = b""
                return rtu.framed(frame[:1] + self.answer(frame[1:-2]))
        return b""

    def answer(self, request: bytes) -> bytes:
        """Both are without the address and the CRC."""
        function, start, count = struct.unpack(">BHH", request[:5])
        self._started = self._started or request == bytes.fromhex(getattr(self.settings, "start", ""))
        if function == rtu.WRITE_ONE:
            self.written(start, [count])
            return request
        if function == rtu.WRITE_MANY:
            self.written(start, list(struct.unpack(f">{count}H", request[6:])))
            return request[:5]
        registers = self.registers()
        if count and start not in registers:
            return bytes([function | 0x80, rtu.ILLEGAL_ADDRESS])
        words = [registers.get(register, 0) for register in range(start, start + count)]
        return struct.pack(f">BB{count}H", function, 2 * count, *words)

    def written(self, register: int, values: list[int]) -> None:
        pass

    def registers(self) -> dict[int, int]:
        registers: dict[int, int] = {}
        measuring = self._started or not self.settings.start
        for channel, value in zip(self.settings.all_columns, self.columns(missing=0)):
            sent = (value - channel.offset) / channel.gain if measuring else 0
            registers |= enumerate(encode(sent, channel.format), channel.source)
        return registers


class ExoModbusAdapter(_Exo, ModbusDevice):
    """Its list of parameters starts empty."""

    _NOT_AVAILABLE = 2

    def __init__(self, settings: Any, read_values: ReadValues) -> None:
        super().__init__(settings, read_values)
        self.codes: list[int] = []

    def written(self, register: int, values: list[int]) -> None:
        if register == exo.SAMPLE_NOW:
            self.samples += 1
        elif register == exo.WIPE_NOW:
            self.wipes += 1
        elif register == exo.CODES:
            self.codes = [code for code in values if code]

    def registers(self) -> dict[int, int]:
        parameters = self.parameters()
        registers = {exo.CODES: 0, exo.STATUS: 0, exo.VALUES: 0}
        for slot, code in enumerate(self.codes):
            registers[exo.CODES + slot] = code
            registers[exo.STATUS + slot] = 0 if code in parameters else self._NOT_AVAILABLE
            registers |= enumerate(encode(parameters.get(code, 0), "float32_swapped"), exo.VALUES + 2 * slot)
        return registers


class AquaTroll(ModbusDevice):
    """It sleeps after a third of the reply timeout, as with the defaults. It loses what wakes it, and is then busy."""

    _BUSY = 6
    _heard_at_s = float("-inf")
    _busy = False

    def receive(self, data: bytes) -> bytes:
        asleep = time.monotonic() - self._heard_at_s > self.settings.timeout_s / 3 + self.settings.wake_s
        self._heard_at_s = time.monotonic()
        if asleep:
            self._busy = True
            data = data[1:]
        return super().receive(data)

    def answer(self, request: bytes) -> bytes:
        if self._busy:
            self._busy = False
            return bytes([request[0] | 0x80, self._BUSY])
        return super().answer(request)

    def registers(self) -> dict[int, int]:
        water = self.read_values()
        registers: dict[int, int] = {}
        for channel in self.settings.channels:
            units = VARIABLES[channel.measures].conversions if channel.measures in VARIABLES else {}
            code, unit = [(0, ""), *((c, u) for c, u in aqua_troll.UNITS.items() if unit_key(u) in units)][-1]
            value = in_unit(water[channel.name], channel.measures, unit) if channel.name in water else 0.0
            block = [*encode(value, "float32"), 0 if channel.name in water else 3, code, channel.source]
            registers |= enumerate(block, self.settings.first_register + aqua_troll.BLOCK * (channel.source - 1))
        return registers


class EzoCircuit(Virtual):
    def __init__(self, settings: Any, read_values: ReadValues) -> None:
        super().__init__(settings, read_values)
        self.outputs = EZO_OUTPUTS[settings.circuit]
        self.enabled = {next(iter(self.outputs.values()))}
        self.compensation: dict[str, str] = {}

    def answer(self, request: bytes) -> bytes:
        name, *arguments = request.decode("latin-1").split(",")
        reply = ""
        if name == "R":
            water = dict(self.read_values())
            water["specific_conductance"] = 1000 * water.get("specific_conductance", 0)
            reply = ",".join(
                f"{water.get(n, -1023):.3f}" for n, switch in self.outputs.items() if switch in self.enabled
            )
        elif name == "i":
            reply = f"?I,{self.settings.circuit},2.16"
        elif name == "O" and arguments == ["?"]:
            reply = ",".join(["?,O", *sorted(self.enabled)])
        elif name == "O":
            (self.enabled.add if arguments[1:] == ["1"] else self.enabled.discard)(arguments[0])
        elif name in ("T", "S"):
            self.compensation[name] = arguments[0]
        elif name not in ("C", "*OK"):
            return b"*ER\r"
        return f"{reply}\r*OK\r".lstrip("\r").encode()


class NmeaTalker(Virtual):
    def stream(self) -> bytes:
        water = self.read_values()
        temperature, depth, upward = (water.get(name, "") for name in ("temperature", "depth", "vertical_velocity"))
        bodies = (
            f"YXMTW,{temperature},C",
            f"IIDPT,{water.get('tide', depth)},0.0",
            "WIXDR,C,14.5,C,0,H,71.0,P,0",  # a Vaisala counts the ids of each type from 0
            "WIXDR,P,1003.2,H,0",
            "WIMDA,29.91,I,1.013,B,14.5,C,,C,71.0,,,C,225.0,T,236.0,M,9.7,N,5.0,M",
            "WIMWV,45.0,R,9.7,N,A",
            "PNORI,4,Virtual,3,1,0.20,1.00,0",
            f"PNORC,010526,220800,1,0.10,0.10,{upward},0.14,45.0,C,80,80,80,,,",
        )
        return b"".join(b"$%b*%b\r\n" % (body.encode(), checksum(body.encode())) for body in bodies)


class LineSender(Virtual):
    def receive(self, data: bytes) -> bytes:
        return self._line() if self.settings.poll and self.settings.poll.encode() in data else b""

    def stream(self) -> bytes:
        return b"" if self.settings.poll else self._line()

    def _line(self) -> bytes:
        separator: str = self.settings.separator
        return separator.join(f"{value:9.4f}" for value in self.columns(float("nan"))).encode() + b"\r\n"


VIRTUAL: dict[str, type[Virtual]] = {
    "sdi12": Sdi12Sensor,
    "exo": ExoSonde,
    "exo_modbus": ExoModbusAdapter,
    "aqua_troll": AquaTroll,
    "modbus": ModbusDevice,
    "ezo": EzoCircuit,
    "nmea": NmeaTalker,
    "line": LineSender,
}
