"""A serial port in which every wait and buffer has a bound."""

import errno
import os
import re
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import serial

from reefcast.errors import InstrumentError
from reefcast.sensors.settings import InstrumentSettings

_POLL_S = 0.05
_LONGEST_LINE = 2048


class PortError(InstrumentError):
    """The port itself is gone, busy or forbidden."""


def take_line(buffer: bytearray) -> bytes | None:
    """Remove and return the first non-empty line. CR, LF or both end one; overlong ones are noise."""
    while end := re.search(rb"[\r\n]", buffer):
        line = bytes(buffer[: end.start()])
        del buffer[: end.end()]
        if 0 < len(line) < _LONGEST_LINE:
            return line
    del buffer[_LONGEST_LINE:]
    return None


class Port:
    def __init__(self, settings: InstrumentSettings, stop: threading.Event) -> None:
        self.buffer = bytearray()
        self.transcript: deque[tuple[str, bytes]] = deque(maxlen=400)
        self._stop = stop
        self._path = settings.port
        bits, parity, stop_bits = settings.framing
        with self._translated():
            self._serial = serial.Serial(
                settings.port,
                settings.baud,
                int(bits),
                parity,
                int(stop_bits),
                _POLL_S,
                write_timeout=2,
                exclusive=True,
            )

    def close(self) -> None:
        with suppress(OSError):
            self._serial.close()

    def pause(self, seconds: float) -> None:
        if self._stop.wait(seconds):
            raise InstrumentError("stopped")

    def discard(self) -> None:
        """Whatever has arrived so far answers an older question."""
        self.buffer.clear()
        with self._translated():
            self._serial.reset_input_buffer()

    def send(self, data: bytes) -> None:
        """Whatever had arrived is thrown away first, so that it cannot pass for the reply."""
        self.discard()
        self.transcript.append(("sent", data))
        with self._translated():
            self._serial.write(data)

    def arrivals(self, timeout_s: float) -> Iterator[None]:
        """Yields whenever `buffer` may have grown, until the time is up."""
        deadline = time.monotonic() + timeout_s
        yield
        while time.monotonic() < deadline:
            self.pause(0)
            with self._translated():
                data = self._serial.read(1)
                data += self._serial.read(min(self._serial.in_waiting, 4096))
            if data:
                self.buffer += data
                self.transcript.append(("received", data))
                yield

    def lines(self, timeout_s: float) -> Iterator[bytes]:
        """Each as it arrives, without its ending, until the time is up."""
        for _ in self.arrivals(timeout_s):
            while line := take_line(self.buffer):
                yield line

    def replies(self, timeout_s: float, quiet_s: float) -> Iterator[bytes]:
        """Lines, of which the last may end in nothing but a silence of `quiet_s`."""
        deadline = time.monotonic() + timeout_s
        while time.monotonic() < deadline:
            while line := take_line(self.buffer):
                yield line
            if not self._more_within(quiet_s) and 0 < len(self.buffer) < _LONGEST_LINE:
                self.buffer += b"\r"
        if line := take_line(self.buffer):
            yield line

    def _more_within(self, seconds: float) -> bool:
        before = len(self.buffer)
        return any(len(self.buffer) > before for _ in self.arrivals(seconds))

    def drain(self, seconds: float) -> None:
        """Let a late reply arrive, and throw it away."""
        for _ in self.arrivals(seconds):
            self.buffer.clear()

    def drain_late_replies(self, retries: int, first_sent_s: float, timeout_s: float) -> None:
        """The reply that came may answer the first try, and then each retry will be answered as slowly."""
        self.drain(retries * (time.monotonic() - first_sent_s) + timeout_s)

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # pyserial lets termios.error and ValueError through besides its own
            raise PortError(f"{self._path} {self._diagnosis(error)}") from error

    def _diagnosis(self, error: Exception) -> str:
        code = getattr(error, "errno", None)
        if code in (errno.EAGAIN, errno.EBUSY):
            return f"is busy: {_holder(self._path)} has it. If that is reefcast, free it with `reefcast service start`"
        if code == errno.ENOENT:
            return "does not exist; plug the adapter in, and look for its name in /dev/serial/by-id"
        if code == errno.EACCES:
            return f"is not open to this user; add the user to the group {_group(self._path)}"
        return f"failed ({error}); check the cable, and that no other program reads the port"


def _group(path: str) -> str:
    with suppress(OSError, KeyError):
        return Path(path).group()
    return "dialout"


def _holder(path: str) -> str:
    device = os.path.realpath(path)
    holders = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # another user's, or gone
            if device in map(os.path.realpath, (process / "fd").iterdir()):
                command = (process / "cmdline").read_text(errors="replace").replace("\0", " ").strip()
                holders.append(f"process {process.name} ({command[-80:]})")
    return " or ".join(holders) or "another program"
