"""SDI-12 1.4 through a USB adapter, which does the break and the bus timing."""

import re
import time
from collections.abc import Callable
from functools import partial
from typing import Annotated, Literal, TypeVar

from msgspec import Meta

from reefcast.errors import InstrumentError
from reefcast.sensors.crc import crc16
from reefcast.sensors.driver import Driver, Raw, Request, fault
from reefcast.sensors.settings import SKIP, InstrumentSettings, Seconds

Answer = TypeVar("Answer")
_TRIES = 3
# Section 4.4.8 allows 7 digits, but Gill sends 9.
_VALUE = rb"[-+](?=\.?\d)(?:\d{1,9}(?![\d.])|(?=[\d.]{2,10}(?![\d.]))\d*\.\d*)"
_MAX_ANNOUNCED = 9  # after M, in one digit; a YSI EXO3s says this and sends more
_NO_SENSOR = (-99999, -9999)


class Sdi12(InstrumentSettings, frozen=True, kw_only=True, tag="sdi12"):
    address: Annotated[str, Meta(pattern=r"^[0-9A-Za-z]\Z")] = "0"
    commands: tuple[Annotated[str, Meta(pattern=r"^[MC][1-9]?\Z")], ...] = ("M",)
    crc: bool = True
    suffix: Literal["", "\r", "\r\n"] = ""
    identity: str | None = None
    settle_s: Seconds = 2.5  # the Liu adapter reboots when its port opens


def crc_text(body: bytes) -> bytes:
    crc = crc16(body, 0)
    return bytes([0x40 | crc >> 12, 0x40 | crc >> 6 & 0x3F, 0x40 | crc & 0x3F])


def parse_announcement(line: bytes, address: bytes, concurrent: bool) -> tuple[int, int] | None:
    """Seconds until the values are ready, and how many there will be."""
    found = re.fullmatch(address + (rb"(\d{3})(\d\d)" if concurrent else rb"(\d{3})(\d)"), line)
    return found and (int(found[1]), int(found[2]))


def parse_page(line: bytes, address: bytes, crc: bool) -> list[float] | None:
    body = line[:-3] if crc else line
    if (crc and line[-3:] != crc_text(body)) or not re.fullmatch(address + b"(" + _VALUE + b")*", body):
        return None
    return [float(value) for value in re.findall(_VALUE, body)]


def parse_identity(line: bytes, address: bytes) -> str | None:
    return line[1:].decode().strip() if re.fullmatch(address + rb"1\d[ -~]{17,30}", line) else None


class Sdi12Driver(Driver[Sdi12]):
    _identity: str | None = None

    def sample(self, request: Request) -> dict[str, Raw]:
        self._address = self.settings.address.encode()
        self._check_identity()
        slots = self.settings.all_columns
        values: list[float] = []
        for number, command in enumerate(self.settings.commands, 1):
            is_last = number == len(self.settings.commands)
            values += self._measure(command, unfilled=len(slots) - len(values) if is_last else 0)
        if len(values) != len(slots):
            raise InstrumentError(
                f"sent {len(values)} values, but `channels` lists {len(slots)}; list every value in the sensor's "
                f"order, with {SKIP!r} for unwanted ones"
            )
        return {s.name: fault() if v in _NO_SENSOR else Raw(v) for s, v in zip(slots, values) if s.name != SKIP}

    def _check_identity(self) -> None:
        """Replies carry no names, so another sensor could send the same count in another order."""
        identity = self._ask("I", partial(parse_identity, address=self._address))
        expected = self.settings.identity or self._identity or identity
        if expected not in identity:
            raise InstrumentError(
                f"is now {identity!r}, not {expected!r}; "
                "check the order of `channels`, then correct `identity` or restart"
            )
        self._identity = expected

    def _measure(self, command: str, unfilled: int) -> list[float]:
        """`unfilled` is how many channels this command is known to have to fill."""
        concurrent = command[0] == "C"
        start = f"{command[0]}C{command[1:]}" if self.settings.crc else command
        for _ in range(_TRIES):
            wait_s, count = self._ask(start, partial(parse_announcement, address=self._address, concurrent=concurrent))
            for line in self.port.lines(wait_s):  # any command would abort the measurement
                if line == self._address and not concurrent:
                    break  # a service request: it is ready early
            may_send_more = count == _MAX_ANNOUNCED and not concurrent
            values = self._collect(max(count, unfilled) if may_send_more else count)
            if len(values) == count or (may_send_more and len(values) > count):
                return values
        raise InstrumentError(f"announced {count} values and sent {len(values)}; check the bus wiring and power")

    def _collect(self, count: int) -> list[float]:
        values: list[float] = []
        for page in range(10):
            if len(values) >= count:
                break
            more = self._ask(f"D{page}", partial(parse_page, address=self._address, crc=self.settings.crc))
            if not more:
                break  # there are no more, or the measurement was aborted
            values += more
        return values

    def _ask(self, command: str, parse: Callable[[bytes], Answer | None]) -> Answer:
        request = self._address + f"{command}!".encode()
        began_s = time.monotonic()
        for attempt in range(_TRIES):
            self.port.send(request + self.settings.suffix.encode())
            for line in self.port.lines(self.settings.timeout_s):
                # Adapters may echo, and a break can show up as NUL or DEL. A CRC may end in DEL.
                reply = line.lstrip(b"\x00\x7f\xff").removeprefix(request)
                if (answer := parse(reply)) is not None:
                    # This may answer an earlier try, and a spare page would pass for the next.
                    if attempt and command[0] == "D":
                        self.port.drain_late_replies(attempt, began_s, self.settings.timeout_s)
                    return answer
        hint = ", or set `crc = false` for a sensor older than version 1.3" if command[1:2] == "C" else ""
        raise InstrumentError(
            f"gave no valid reply to {request.decode()}; check `address`, the wiring and the power{hint}"
        )
