"""Time on a board that boots with a plausible but stale clock."""

import ctypes
import queue
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from msgspec import Struct

from reefcast.reading import Stamp

Events = queue.SimpleQueue[Callable[[], None]]
Source = Literal["ntp", "gps", "rtc", "untrusted"]  # the best first
_TICK_S = 2
STEP_S = 900  # a smaller difference is drift, and is followed without correcting the record
_EARLIEST_S = 1_767_225_600  # 2026: an RTC that says less has a flat battery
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

    def wait(self, events: Events, seconds: float, busy: bool) -> Callable[[], None] | None:
        """The next event, or None after at most `seconds`. `busy` says that one is on its way."""
        try:
            return events.get(timeout=min(max(seconds, 0), _TICK_S))
        except queue.Empty:
            return None


class Step(NamedTuple):
    """A jump of the buoy's time."""

    size_s: float
    better_source: bool  # only then is the past known to have been wrong


class Timeline(Struct):
    """UTC as an offset from this boot's monotonic clock, so that only a trusted source can move it."""

    boot: str
    offset_s: float
    source: Source = "untrusted"

    @classmethod
    def resume(cls, clock: Clock, saved: "Timeline | None") -> "Timeline":
        return saved if saved and saved.boot == clock.boot else cls(clock.boot, clock.wall_s() - clock.monotonic_s())

    def stamp(self, monotonic_s: float) -> Stamp:
        return Stamp(self.boot, monotonic_s, monotonic_s + self.offset_s, self.source != "untrusted")

    def follow(self, clock: Clock, has_rtc: bool, gps_offset_s: float | None = None) -> Step | None:
        """Take the best source there is. Returns the step, if the time jumped or came to be trusted."""
        source: Source
        if clock.synchronised():
            source, offset_s = "ntp", clock.wall_s() - clock.monotonic_s()
        elif gps_offset_s is not None:
            source, offset_s = "gps", gps_offset_s
        elif has_rtc and self.source in ("untrusted", "rtc") and clock.wall_s() > _EARLIEST_S:
            source, offset_s = "rtc", clock.wall_s() - clock.monotonic_s()
        else:
            return None
        step_s, newly_trusted = offset_s - self.offset_s, self.source == "untrusted"
        better_source = get_args(Source).index(source) < get_args(Source).index(self.source)
        self.source = source
        if newly_trusted or abs(step_s) > 0.5:
            self.offset_s = offset_s
        return Step(step_s, better_source) if newly_trusted or abs(step_s) > STEP_S else None
