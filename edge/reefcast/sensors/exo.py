"""The YSI EXO, through its RS-232 (DCP) or its Modbus adapter."""

import math
import re
import time
from collections.abc import Mapping
from typing import TypeVar

from reefcast.errors import InstrumentError
from reefcast.sensors import rtu
from reefcast.sensors.driver import NUMBER, Driver, Raw
from reefcast.sensors.settings import Exo, ExoModbus, Wiped
from reefcast.variables import HOUR_S

Adapter = TypeVar("Adapter", bound=Wiped)
SONDE_TIME = 54
SAMPLE_NOW, WIPE_NOW, CODES, STATUS, VALUES, SLOTS = 1, 2, 128, 256, 384, 32  # Modbus registers
# One quantity under each of its codes, so that a change of unit in the sonde is followed.
_FAMILIES = (
    {1: "C", 2: "F", 3: "K"}, {4: "mS/cm", 5: "uS/cm"}, {6: "mS/cm", 7: "uS/cm"},
    {22: "m", 23: "ft"}, {240: "m", 241: "ft"},
)  # fmt: skip


def parse_numbers(line: bytes) -> list[float] | None:
    fields = re.split(rb"[ \t,]+", line.lstrip(b"# ").strip())
    return [float(field) for field in fields] if all(map(NUMBER.fullmatch, fields)) else None


class _ExoDriver(Driver[Adapter]):
    _wiped_at_s = -math.inf
    _sonde_time: float | None = None

    def sample(self, water: Mapping[str, float], elapsed_s: float) -> dict[str, Raw]:
        self._wake()
        if self.settings.wipe_hours and elapsed_s - self._wiped_at_s > self.settings.wipe_hours * HOUR_S - 30:
            self._wiped_at_s = elapsed_s  # first, so that a sonde with no wiper costs one sample at most
            self._wipe()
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
            family = next((family for family in _FAMILIES if code in family), {code: ""})
            if sent := [alias for alias in (code, *family) if alias in by_code]:
                values[channel.name] = Raw(by_code[sent[0]], family[sent[0]])
        return values

    def _wake(self) -> None:
        raise NotImplementedError

    def _wipe(self) -> None:
        raise NotImplementedError

    def _read(self) -> dict[int, float]:
        """Values by parameter code. The list is asked for each time, since a visit may have changed it."""
        raise NotImplementedError


class ExoSerialDriver(_ExoDriver[Exo]):
    def _wake(self) -> None:
        # The adapter sleeps and loses what wakes it. Escape stops it if it was left streaming.
        for _ in range(5):
            self.port.send(b"\x1b\rsetecho 0\r")
            if any(line.endswith(b"OK") for line in self.port.lines(self.settings.timeout_s)):
                return
        raise InstrumentError("does not answer; check the adapter's power, the cable and `baud`")

    def _wipe(self) -> None:
        self._ask(b"twipeb", self.settings.wipe_s)
        deadline = time.monotonic() + 2 * self.settings.wipe_s
        while (left := self._ask(b"hwipesleft", self.settings.timeout_s)) and left[0]:
            if time.monotonic() > deadline:
                raise InstrumentError("is still wiping; check that the wiper turns freely")
            self.port.pause(self.settings.wipe_s / 20)

    def _read(self) -> dict[int, float]:
        for _ in range(3):
            codes = self._ask(b"para", self.settings.timeout_s)
            values = codes and self._ask(b"data", self.settings.timeout_s)
            if codes and values and len(codes) == len(values) and codes != values and all(map(float.is_integer, codes)):
                return dict(zip(map(int, codes), values))
            self.port.drain(self.settings.timeout_s)
        raise InstrumentError("sent no data line that matches its parameter list; check the sonde's cable and warm-up")

    def _ask(self, command: bytes, timeout_s: float) -> list[float] | None:
        self.port.send(command + b"\r")
        for line in self.port.lines(timeout_s):
            if (numbers := parse_numbers(line)) or line.endswith((b"OK", b"?Command")):
                return numbers
        return None


class ExoModbusDriver(_ExoDriver[ExoModbus]):
    def _wake(self) -> None:
        self._client = rtu.Client(self.port, self.settings.address, self.settings.timeout_s)
        self._codes = self._client.read(CODES, SLOTS)

    def _wipe(self) -> None:
        self._client.write(WIPE_NOW, 1)
        self.port.pause(self.settings.wipe_s)

    def _read(self) -> dict[int, float]:
        self._client.write(SAMPLE_NOW, 1)
        self.port.pause(self.settings.sample_s)
        status, words = self._client.read(STATUS, SLOTS), self._client.read(VALUES, 2 * SLOTS)
        used = range([*self._codes, 0].index(0))
        return {self._codes[i]: rtu.decode(words[2 * i : 2 * i + 2], "float32_swapped") for i in used if not status[i]}
