"""The YSI EXO, through its RS-232 (DCP) or its Modbus adapter."""

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, ClassVar, TypeVar

from msgspec import Meta

from reefcast.core.flags import Reason
from reefcast.core.times import HOUR_S
from reefcast.errors import InstrumentError
from reefcast.sensors import rtu
from reefcast.sensors.driver import NUMBER, Driver, Raw, Request
from reefcast.sensors.registers import decode
from reefcast.sensors.settings import InstrumentSettings, Seconds, Sources

SONDE_TIME = 54
# Modbus registers
SAMPLE_NOW = 1
WIPE_NOW = 2
CODES = 128
STATUS = 256
VALUES = 384
SLOTS = 32
_UNKNOWN_COMMAND: list[float] = []
_QUIET_S = 0.4  # ends a reply; with echo off, it may have no line ending
# One quantity under each of its codes, so that a change of unit in the sonde is followed.
_FAMILIES = (
    {1: "C", 2: "F", 3: "K"}, {4: "mS/cm", 5: "uS/cm"}, {6: "mS/cm", 7: "uS/cm"},
    {22: "m", 23: "ft"}, {240: "m", 241: "ft"},
)  # fmt: skip


class ExoSettings(InstrumentSettings, frozen=True, kw_only=True):
    wipe_hours: Annotated[float, Meta(ge=0)] = 6  # 0 never wipes
    wipe_s: Seconds = 60
    settle_s: Seconds = 35  # the sonde wipes and warms up when it gets power

    sources: ClassVar[Sources | None] = {
        "temperature": 1, "conductivity": 4, "specific_conductance": 6, "salinity": 12, "ph": 18, "depth": 22,
        "chlorophyll": 193, "do_percent": 211, "do_mgl": 212, "turbidity": 223, "battery": 230,
    }  # fmt: skip
    max_source = 0xFFFE

    @property
    def wipe_interval_s(self) -> float:
        return self.wipe_hours * HOUR_S


class Exo(ExoSettings, frozen=True, kw_only=True, tag="exo"):
    """On RS-232."""


class ExoModbus(ExoSettings, frozen=True, kw_only=True, tag="exo_modbus"):
    address: rtu.Address = 1
    sample_s: Seconds = 20

    binary = True


Adapter = TypeVar("Adapter", bound=ExoSettings)


def _family_of(code: int) -> dict[int, str]:
    return next((family for family in _FAMILIES if code in family), {code: ""})


def parse_numbers(line: bytes) -> list[float] | None:
    fields = re.split(rb"[ \t,]+", line.lstrip(b"# ").strip())
    return [float(field) for field in fields] if all(map(NUMBER.fullmatch, fields)) else None


class _ExoDriver(Driver[Adapter]):
    _sonde_time: float | None = None

    def sample(self, request: Request) -> dict[str, Raw]:
        self._wake()
        reason = 0
        if request.wipe:
            self.wiped = True  # first, so that a sonde with no wiper costs one sample at most
            reason = 0 if self._wipe() else Reason.INSTRUMENT_WARNING
        by_code = self._read()
        if SONDE_TIME in by_code:
            if by_code[SONDE_TIME] == self._sonde_time:
                raise InstrumentError(
                    "repeated its last sample: its time has not advanced. Check the sonde's power and cable"
                )
            self._sonde_time = by_code[SONDE_TIME]
        values = {}
        for channel in self.channels:
            code = int(channel.source or 0)
            family = _family_of(code)
            if sent := [alias for alias in (code, *family) if alias in by_code]:
                values[channel.name] = Raw(by_code[sent[0]], family[sent[0]], reason)
        return values

    def _wake(self) -> None:
        raise NotImplementedError

    def _wipe(self) -> bool:
        """Returns whether the wiper is known to have stopped."""
        raise NotImplementedError

    def _read(self) -> dict[int, float]:
        """Values by parameter code. The list is asked for each time, since a visit may have changed it."""
        raise NotImplementedError


class ExoSerialDriver(_ExoDriver[Exo]):
    def _wake(self) -> None:
        # The adapter sleeps and loses what wakes it. Escape stops it if it was left streaming.
        for _ in range(5):
            self.port.send(b"\x1b\rsetecho 0\r")
            if any(line.endswith(b"OK") for line in self._replies()):
                return
        raise InstrumentError("does not answer; check the adapter's power, the cable and `baud`")

    def _wipe(self) -> bool:
        if self._ask(b"twipeb") == _UNKNOWN_COMMAND:
            return True
        deadline = time.monotonic() + 2 * self.settings.wipe_s
        while time.monotonic() < deadline:
            self.port.pause(self.settings.wipe_s / 20)
            left = self._ask(b"hwipesleft")  # a sonde that is wiping may not answer
            if left == _UNKNOWN_COMMAND or (left and left[0] == 0):
                return True
        self._wake()
        return False

    def _read(self) -> dict[int, float]:
        for _ in range(3):
            codes = self._ask(b"para")
            values = codes and self._ask(b"data")
            if codes and values and len(codes) == len(values) and codes != values and all(map(float.is_integer, codes)):
                return dict(zip(map(int, codes), values))
            self.port.drain(self.settings.timeout_s)
        raise InstrumentError("sent no data line that matches its parameter list; check the sonde's cable and warm-up")

    def _replies(self) -> Iterator[bytes]:
        timeout_s = self.settings.timeout_s
        return (line.rstrip(b"# ") for line in self.port.replies(timeout_s, min(_QUIET_S, timeout_s / 3)))

    def _ask(self, command: bytes) -> list[float] | None:
        """The numbers in the reply, or None if there is none."""
        self.port.send(command + b"\r")
        for line in self._replies():
            if line.endswith(b"?Command"):
                return _UNKNOWN_COMMAND
            if (numbers := parse_numbers(line)) or line.endswith(b"OK"):
                return numbers
        return None


class ExoModbusDriver(_ExoDriver[ExoModbus]):
    def _wake(self) -> None:
        self._client = rtu.Client(self.port, self.settings.address, self.settings.timeout_s)
        self._codes = self._read_codes()
        wanted = [*(int(channel.source or 0) for channel in self.channels), SONDE_TIME]
        lacking = [code for code in wanted if _family_of(code).keys().isdisjoint(self._codes)]
        if not lacking or (lacking == [SONDE_TIME] and len(self._codes) == SLOTS):
            return
        # The adapter's list is not the sonde's own, and starts empty. What another logger put there stays if it can.
        codes = [*self._codes, *lacking]
        if any(code != SONDE_TIME for code in codes[SLOTS:]):
            codes = wanted
        with suppress(InstrumentError):  # what is listed can still be read
            self._client.write_many(CODES, [*codes, 0][:SLOTS])
        self._codes = self._read_codes()

    def _read_codes(self) -> list[int]:
        slots = self._client.read(CODES, SLOTS)
        return slots[: [*slots, 0].index(0)]

    def _wipe(self) -> bool:
        self._client.write(WIPE_NOW, 1)
        self.port.pause(self.settings.wipe_s)
        return True

    def _read(self) -> dict[int, float]:
        self._client.write(SAMPLE_NOW, 1)
        self.port.pause(self.settings.sample_s)
        status = self._client.read(STATUS, SLOTS)
        words = self._client.read(VALUES, 2 * SLOTS)
        available = [slot for slot in range(len(self._codes)) if not status[slot]]
        return {self._codes[slot]: decode(words[2 * slot : 2 * slot + 2], "float32_swapped") for slot in available}
