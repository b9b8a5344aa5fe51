"""`reefcast`, with the daemon on a clock that a test sets: python file_clock.py CLOCK_FILE ARGUMENT..."""

import queue
import sys
from contextlib import suppress
from pathlib import Path

from reefcast import cli
from reefcast.commands import run
from reefcast.daemon import trial
from reefcast.daemon.clock import Clock
from reefcast.daemon.timeline import ClockReading


class FileClock(Clock):
    def __init__(self):
        self.boot = "only"

    def wall_s(self):
        return float(Path(CLOCK_FILE).read_text().split()[0])

    def monotonic_s(self):
        return self.wall_s() - 1.7e9

    def synchronised(self):
        return "trusted" in Path(CLOCK_FILE).read_text().split()

    def read(self):
        wall_s = self.wall_s()  # once, since the test may move it at any moment
        return ClockReading(self.boot, wall_s - 1.7e9, wall_s, self.synchronised())

    def wait(self, events, seconds, busy, has_news):
        with suppress(queue.Empty):
            return events.get(timeout=0.02)


if __name__ == "__main__":
    CLOCK_FILE = sys.argv.pop(1)
    run.Clock = FileClock
    trial.BROKER_PATIENCE_S = 6
    cli.main()
