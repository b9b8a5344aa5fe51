"""Modbus RTU framing, and a client that copes with echo, late replies, busy devices and sleeping ones."""

import struct
import time
from collections.abc import Callable, Sequence
from typing import Annotated

from msgspec import Meta

from reefcast.errors import InstrumentError
from reefcast.sensors.crc import crc16
from reefcast.sensors.port import Port

Address = Annotated[int, Meta(ge=1, le=247)]
READ_HOLDING = 3
READ_INPUT = 4
WRITE_ONE = 6
WRITE_MANY = 16
ILLEGAL_ADDRESS = 2
BUSY = (5, 6)  # the exceptions that mean "ask again later"
_EXCEPTION_BIT = 0x80
_TRIES = 3
_MAX_FRAME_BYTES = 256


class Refused(InstrumentError):
    """The device answered with a Modbus exception."""

    def __init__(self, register: int, code: int) -> None:
        remedy = "it stays busy" if code in BUSY else "check each channel's `source`"
        super().__init__(f"refused register {register} with exception {code}; {remedy}")
        self.code = code


def framed(body: bytes) -> bytes:
    return body + crc16(body, 0xFFFF).to_bytes(2, "little")


def request_frame(address: int, function: int, register: int, value: int) -> bytes:
    return framed(struct.pack(">BBHH", address, function, register, value))


def _frame_in(received: bytes, opening: bytes, length: int) -> bytes | None:
    start = -1
    while (start := received.find(opening, start + 1)) >= 0:
        frame = received[start : start + length]
        if len(frame) == length and frame == framed(frame[:-2]):
            return frame
    return None


def parse_reply(received: bytes, request: bytes, echoes: bool) -> list[int] | None:
    """The registers in the reply to `request`, or None until it is whole. Noise before it is passed over."""
    address, function, register, count = struct.unpack(">BBHH", request[:6])
    if exception := _frame_in(received, bytes([address, function | _EXCEPTION_BIT]), 5):
        raise Refused(register, exception[2])
    if function == WRITE_ONE:  # this reply equals its request
        return [] if received.count(request) > echoes else None
    if function == WRITE_MANY:
        return [] if framed(request[:6]) in received.replace(request, b"", echoes) else None
    if frame := _frame_in(received, bytes([address, function, 2 * count & 0xFF]), 5 + 2 * count):
        return list(struct.unpack(f">{count}H", frame[3:-2]))
    return None


class Client:
    def __init__(self, port: Port, address: int, timeout_s: float, wake: Callable[[], None] | None = None) -> None:
        """`wake` is called before the first request, and after any wait in which the device may have dozed off."""
        self._port = port
        self._address = address
        self._timeout_s = timeout_s
        self._wake = wake
        self._awake = False
        self._echoes = False  # learnt from reads, so read before writing

    def read(self, register: int, count: int, function: int = READ_HOLDING) -> list[int]:
        return self._ask(request_frame(self._address, function, register, count))

    def write(self, register: int, value: int) -> None:
        self._ask(request_frame(self._address, WRITE_ONE, register, value))

    def write_many(self, register: int, values: Sequence[int]) -> None:
        count = len(values)
        self._ask(
            framed(struct.pack(f">BBHHB{count}H", self._address, WRITE_MANY, register, count, 2 * count, *values))
        )

    def command(self, function_and_data: bytes) -> None:
        """Makers' start commands bend the standard, and so do the replies. So any whole frame will do."""
        request = framed(bytes([self._address]) + function_and_data)
        lengths = range(5, 10)

        def parse(received: bytes) -> list[int] | None:
            parse_reply(received, request, self._echoes)  # raises on an exception
            reply = received if request[1] == WRITE_ONE else received.replace(request, b"", 1)
            return [] if any(_frame_in(reply, request[:2], length) for length in lengths) else None

        self._until_not_busy(lambda: self._exchange(request, parse))

    def pause(self, seconds: float) -> None:
        self._port.pause(seconds)
        self._awake = False

    def _ask(self, request: bytes) -> list[int]:
        def parse(received: bytes) -> list[int] | None:
            registers = parse_reply(received, request, self._echoes)
            if registers is not None and request[1] in (READ_HOLDING, READ_INPUT):
                self._echoes = request in received
            return registers

        return self._until_not_busy(lambda: self._exchange(request, parse))

    def _until_not_busy(self, exchange: Callable[[], list[int]]) -> list[int]:
        deadline_s = time.monotonic() + _TRIES * self._timeout_s
        while time.monotonic() < deadline_s:
            try:
                return exchange()
            except Refused as refusal:
                if refusal.code not in BUSY:
                    raise
            self._port.pause(min(self._timeout_s / 10, 1))
        return exchange()

    def _exchange(self, request: bytes, parse: Callable[[bytes], list[int] | None]) -> list[int]:
        began_s = time.monotonic()
        for attempt in range(_TRIES):
            if self._wake and not self._awake:
                self._wake()
            self._awake = True
            self._port.pause(0.005)  # frames are set apart by 3.5 characters of silence
            self._port.send(request)
            for _ in self._port.arrivals(self._timeout_s):
                del self._port.buffer[: -4 * _MAX_FRAME_BYTES]
                if (registers := parse(bytes(self._port.buffer))) is not None:
                    if attempt:  # replies do not name their register, so a spare one would pass for the next
                        self._port.drain_late_replies(attempt, began_s, self._timeout_s)
                        self._awake = False
                    return registers
            self._awake = False
        raise InstrumentError(
            f"gave no valid Modbus reply at address {self._address}; check `address`, `baud`, `framing` and the wiring"
        )
