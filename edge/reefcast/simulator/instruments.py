"""Virtual instruments, written from the same notes as the drivers. They prove the plumbing, not the hardware."""

import re
import struct
from collections.abc import Callable, Mapping
from typing import Any

from reefcast.sensors import aqua_troll, exo, rtu
from reefcast.sensors.nmea import checksum
from reefcast.sensors.sdi12 import crc_text
from reefcast.sensors.settings import EZO_OUTPUTS
from reefcast.units import CONVERSIONS, conversion, unit_key

Water = Callable[[], Mapping[str, float]]  # by channel name; what is absent is a failed sensor


class Virtual:
    """Set up as `settings` describes it."""

    request = rb"([^\r]*)\r"

    def __init__(self, settings: Any, water: Water) -> None:
        self.settings, self.water, self._heard = settings, water, b""

    def receive(self, data: bytes) -> bytes:
        self._heard, replies = (self._heard + data)[-4096:], b""
        while found := re.search(self.request, self._heard, re.DOTALL):
            self._heard = self._heard[found.end() :]
            replies += self.answer(found[1])
        return replies

    def answer(self, request: bytes) -> bytes:
        return b""

    def stream(self) -> bytes:
        return b""

    def columns(self, missing: float) -> list[float]:
        water = self.water()
        return [in_unit(water[s.name], s.name, s.unit) if s.name in water else missing for s in self.settings.slots]


def in_unit(value: float, quantity: str, unit: str) -> float:
    gain, offset = conversion("tide" if quantity == "depth" else quantity, unit)
    return (value - offset) / gain


class Sdi12Sensor(Virtual):
    request = rb"([0-9A-Za-z]+)!"
    identity = b"14REEFCASTVIRTUL001"

    def __init__(self, settings: Any, water: Water) -> None:
        super().__init__(settings, water)
        self._values: list[bytes] = []
        self._crc = False

    def answer(self, request: bytes) -> bytes:
        address, command = request[:1], request[1:]
        if address != self.settings.address.encode():
            return b""
        if command == b"I":
            return address + self.identity + b"\r\n"
        if start := re.fullmatch(rb"([MC])(C?)(\d?)", command):
            numbers = [] if start[3] else self.columns(missing=-99999)
            self._values = [(b"%+.6f" % number)[:9].rstrip(b"0").rstrip(b".") for number in numbers]
            self._crc = bool(start[2])
            if start[1] == b"C":
                return address + b"000%02d\r\n" % len(numbers)
            return address + b"001%d\r\n" % len(numbers) + address + b"\r\n"
        if page := re.fullmatch(rb"D(\d)", command):
            body = address + b"".join(self._values[3 * int(page[1]) :][:3])
            return body + crc_text(body) * self._crc + b"\r\n"
        return b""


class _Exo(Virtual):
    wipes = samples = 0

    def parameters(self) -> dict[int, float]:
        water = self.water()
        sent = {c.source: water[c.name] for c in self.settings.channels if c.name in water}
        return {exo.SONDE_TIME: 120000 + self.samples % 60} | sent


class ExoSonde(_Exo):
    def answer(self, request: bytes) -> bytes:
        self.samples += request == b"data"
        self.wipes += request == b"twipeb"
        replies = {
            b"para": " ".join(map(str, self.parameters())),
            b"data": " ".join(f"{value:.4f}" for value in self.parameters().values()),
            b"setecho 0": "OK",
            b"twipeb": "30",
            b"hwipesleft": "0 193",
        }
        return replies.get(request, "?Command").encode() + b"\r\n"


class ModbusDevice(Virtual):
    request = rb"([\x01-\xf7][\x03\x04\x06].{6})"

    def answer(self, request: bytes) -> bytes:
        address, function, start, count = struct.unpack(">BBHH", request[:6])
        if address != self.settings.address or request != rtu.framed(request[:6]):
            return b""
        if function == rtu.WRITE_ONE:
            self.written(start)
            return request
        registers = self.registers()
        if start not in registers:
            return rtu.framed(bytes([address, function | 0x80, 2]))
        words = [registers.get(register, 0) for register in range(start, start + count)]
        return rtu.framed(struct.pack(f">BBB{count}H", address, function, 2 * count, *words))

    def written(self, register: int) -> None:
        pass

    def registers(self) -> dict[int, int]:
        registers: dict[int, int] = {}
        for channel, value in zip(self.settings.slots, self.columns(missing=0)):
            registers |= enumerate(words_of((value - channel.offset) / channel.gain, channel.format), channel.source)
        return registers


def words_of(value: float, format_name: str) -> list[int]:
    packed = struct.pack(rtu.FORMATS[format_name], value if "float" in format_name else round(value))
    words = list(struct.unpack(f">{len(packed) // 2}H", packed))
    return words[::-1] if format_name.endswith("swapped") else words


class ExoModbusAdapter(_Exo, ModbusDevice):
    def written(self, register: int) -> None:
        self.samples += register == exo.SAMPLE_NOW
        self.wipes += register == exo.WIPE_NOW

    def registers(self) -> dict[int, int]:
        parameters = self.parameters()
        words = [word for value in parameters.values() for word in words_of(value, "float32_swapped")]
        return dict(enumerate(parameters, exo.CODES)) | {exo.STATUS: 0} | dict(enumerate(words, exo.VALUES))


class AquaTroll(ModbusDevice):
    def registers(self) -> dict[int, int]:
        water, registers = self.water(), dict[int, int]()
        for channel in self.settings.channels:
            units = CONVERSIONS.get("tide" if channel.name == "depth" else channel.name, {})
            code, unit = [(0, ""), *((c, u) for c, u in aqua_troll.UNITS.items() if unit_key(u) in units)][-1]
            value = in_unit(water[channel.name], channel.name, unit) if channel.name in water else 0.0
            block = [*words_of(value, "float32"), 0 if channel.name in water else 3, code, channel.source]
            registers |= enumerate(block, self.settings.first_register + aqua_troll.BLOCK * (channel.source - 1))
        return registers


class EzoCircuit(Virtual):
    def __init__(self, settings: Any, water: Water) -> None:
        super().__init__(settings, water)
        self.outputs = EZO_OUTPUTS[settings.circuit]
        self.enabled = {next(iter(self.outputs.values()))}
        self.compensation: dict[str, str] = {}

    def answer(self, request: bytes) -> bytes:
        name, *arguments = request.decode("latin-1").split(",")
        reply = ""
        if name == "R":
            water = dict(self.water())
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
        water = self.water()
        temperature, depth, upward = (water.get(name, "") for name in ("temperature", "depth", "vertical_velocity"))
        bodies = (
            f"YXMTW,{temperature},C",
            f"IIDPT,{water.get('tide', depth)},0.0",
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
