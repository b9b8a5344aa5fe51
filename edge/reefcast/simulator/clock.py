"""A clock that skips the waits."""

import queue
from collections.abc import Callable

from reefcast.core.times import HOUR_S
from reefcast.daemon.clock import Clock, Event, Events


class FastClock(Clock):
    """Time stands still while the daemon works and jumps when it would sleep, so no run depends on machine speed."""

    def __init__(self, start_s: float, boot: str = "simulated") -> None:
        self.boot = boot
        self.booted_s = float(start_s)
        self.true_s = float(start_s)
        self.error_s = 0.0  # of the wall clock
        self.has_network_time = True
        self.real_s_per_hour = 0.0

    def monotonic_s(self) -> float:
        return self.true_s - self.booted_s

    def wall_s(self) -> float:
        return self.true_s + self.error_s

    def synchronised(self) -> bool:
        return self.has_network_time

    def wait(self, events: Events, seconds: float, busy: bool, has_news: Callable[[], bool]) -> Event | None:
        try:
            return events.get(timeout=0.5 if busy else max(seconds, 0) / HOUR_S * self.real_s_per_hour)
        except queue.Empty:
            if not busy:
                self.advance(max(seconds, 0.001))
            return None

    def advance(self, seconds: float) -> None:
        self.true_s += seconds
