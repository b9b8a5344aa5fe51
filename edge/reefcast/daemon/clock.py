"""The machine's clocks, and waiting on them."""

import ctypes
import queue
import sys
import time
from collections.abc import Callable
from pathlib import Path

from reefcast.daemon.timeline import ClockReading

Event = Callable[[], None]
Events = queue.SimpleQueue[Event]
TICK_S = 2  # between two looks for news, so that a service visit is soon noticed
_LONGEST_WAIT_S = 6  # so that a change of the clock is too, and the watchdog is fed
_UNSYNCHRONISED_ERROR_US = 16_000_000  # the kernel's limit, at which its `maxerror` starts


class _Timex(ctypes.Structure):
    """The start of the kernel's `struct timex`, and room for the rest."""

    _fields_ = (
        ("modes", ctypes.c_uint),
        ("offset", ctypes.c_long),
        ("freq", ctypes.c_long),
        ("maxerror", ctypes.c_long),
        ("rest", ctypes.c_char * 480),
    )


class Clock:
    """The machine's clocks. The simulator has a fast one."""

    def __init__(self) -> None:
        linux = sys.platform == "linux"
        self.boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip() if linux else str(time.time())
        self._adjtimex = ctypes.CDLL(None).adjtimex if linux else None

    def monotonic_s(self) -> float:
        return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))  # counts through sleep

    def wall_s(self) -> float:
        return time.time()

    def synchronised(self) -> bool:
        """By the error that timesyncd, chrony and ntpd all report. chrony clears the kernel's own flag only with
        `rtcsync`."""
        if self._adjtimex is None:
            return True
        timex = _Timex()
        return bool(self._adjtimex(ctypes.byref(timex)) >= 0 and timex.maxerror < _UNSYNCHRONISED_ERROR_US)

    def read(self) -> ClockReading:
        return ClockReading(self.boot, self.monotonic_s(), self.wall_s(), self.synchronised())

    def wait(self, events: Events, seconds: float, busy: bool, has_news: Callable[[], bool]) -> Event | None:
        """The next event; or None after at most `seconds`, or once there is news. `busy` says that one is coming."""
        left_s = min(max(seconds, 0), _LONGEST_WAIT_S)
        while True:
            try:
                return events.get(timeout=min(left_s, TICK_S))
            except queue.Empty:
                left_s -= TICK_S
            if left_s <= 0 or has_news():
                return None
