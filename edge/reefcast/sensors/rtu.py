"""Modbus RTU framing, and a client that copes with echo and late replies."""

import struct
import time

from reefcast.errors import InstrumentError
from reefcast.sensors.crc import crc16
from reefcast.sensors.port import Port

READ_HOLDING, WRITE_ONE = 3, 6
_TRIES = 3
FORMATS = {
    "float32": ">f",
    "float32_swapped": ">f",
    "int16": ">h",
    "uint16": ">H",
    "int32": ">i",
    "uint32": ">I",
}


class Refused(InstrumentError):
    """The device answered with a Modbus exception."""


def framed(body: bytes) -> bytes:
    return body + crc16(body, 0xFFFF).to_bytes(2, "little")


def request_frame(address: int, function: int, register: int, value: int) -> bytes:
    return framed(struct.pack(">BBHH", address, function, register, value))


def parse_reply(received: bytes, request: bytes, echoes: bool) -> list[int] | None:
    """The registers in the reply to `request`, or None until it is whole. Noise before it is passed over."""
    address, function, register, count = struct.unpack(">BBHH", request[:6])
    if function == WRITE_ONE and received.count(request) > echoes:  # this reply equals its request
        return []
    replies = (
        (bytes([address, function | 0x80]), 5),
        (bytes([address, function, 2 * count & 0xFF]), 5 + 2 * count),
    )
    for opening, length in replies[: 1 if function == WRITE_ONE else 2]:
        start = -1
        while (start := received.find(opening, start + 1)) >= 0:
            frame = received[start : start + length]
            if len(frame) == length and frame == framed(frame[:-2]):
                if frame[1] & 0x80:
                    raise Refused(
                        f"refused register {register} with exception {frame[2]}; check each channel's `source`"
                    )
                return list(struct.unpack(f">{count}H", frame[3:-2]))
    return None


def register_count(format_name: str) -> int:
    return struct.calcsize(FORMATS[format_name]) // 2


def decode(registers: list[int], format_name: str) -> float:
    ordered = registers[::-1] if format_name.endswith("swapped") else registers
    (value,) = struct.unpack(FORMATS[format_name], struct.pack(f">{len(ordered)}H", *ordered))
    return float(f"{value:.7g}") if isinstance(value, float) else float(value)


class Client:
    def __init__(self, port: Port, address: int, timeout_s: float) -> None:
        self._port, self._address, self._timeout_s = port, address, timeout_s
        self._echoes = False  # learnt from reads, so read before writing

    def read(self, register: int, count: int, function: int = READ_HOLDING) -> list[int]:
        return self._ask(request_frame(self._address, function, register, count))

    def write(self, register: int, value: int) -> None:
        self._ask(request_frame(self._address, WRITE_ONE, register, value))

    def _ask(self, request: bytes) -> list[int]:
        began_s = time.monotonic()
        for attempt in range(_TRIES):
            self._port.pause(0.005)  # frames are set apart by 3.5 characters of silence
            self._port.send(request)
            for _ in self._port.arrivals(self._timeout_s):
                del self._port.buffer[:-1024]
                if (registers := parse_reply(bytes(self._port.buffer), request, self._echoes)) is not None:
                    if request[1] != WRITE_ONE:
                        self._echoes = request in self._port.buffer
                    if attempt:  # replies do not name their register, so a spare one would pass for the next
                        self._port.drain(attempt * (time.monotonic() - began_s) + self._timeout_s)
                    return registers
        raise InstrumentError(
            f"gave no valid Modbus reply at address {self._address}; check `address`, `baud`, `framing` and the wiring"
        )
