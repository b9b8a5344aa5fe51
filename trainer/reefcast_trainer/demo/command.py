"""`reefcast demo`: a virtual sonde, the real daemon on a fast clock, a broker and the page."""

import sys
import tempfile
import threading
from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from reefcast.commands.model import install
from reefcast.commands.run import stop_on_signals
from reefcast.config import Mqtt
from reefcast.daemon.loop import Daemon
from reefcast.errors import UserError
from reefcast.forecast.features import SHORTEST_HISTORY
from reefcast.simulator.buoy import replayed, virtual_buoy
from reefcast.simulator.clock import FastClock
from reefcast.simulator.estuary import POSITION, estuary
from reefcast.variables import HOUR_S, WINDOW
from reefcast_shore.settings import WatchConfig
from reefcast_shore.watch import watching
from reefcast_trainer.demo.broker import embedded_broker, free_port
from reefcast_trainer.demo.listener import printing
from reefcast_trainer.files.command import read_files

_SUMMER_HOUR = int(np.datetime64("2026-07-10T00", "h").astype(int))
_UNATTENDED_HOURS, _SECONDS_PER_HOUR = 96, 2.0


class PacedClock(FastClock):
    """Races through the first two days, then slows enough to be watched."""

    def advance(self, seconds: float) -> None:
        super().advance(seconds)
        self.real_s_per_hour = _SECONDS_PER_HOUR * (self.monotonic_s() > WINDOW * HOUR_S)


def _broker_at(address: str) -> Mqtt:
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal() and 0 < int(port) < 65536):
        raise UserError(f"--broker {address!r} must be HOST:PORT, such as localhost:1883")
    return Mqtt(host=host.strip("[]"), port=int(port), protocol="3.1.1")  # which every broker speaks


def main(arguments: Namespace) -> None:
    position = arguments.position
    if arguments.files:
        hours, values, _ = read_files(arguments)
    else:
        print("The water in this demo is synthetic.")
        hours, position = (
            _SUMMER_HOUR + np.arange(max(arguments.hours or 0, 20 * 365 * 24)),
            position or POSITION,
        )
        values = estuary(hours, seed=1)
    watched = arguments.hours is None and sys.stdout.isatty()
    count = arguments.hours or (np.inf if watched else _UNATTENDED_HOURS)
    clock = (PacedClock if watched else FastClock)(float(hours[0] * HOUR_S))
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        mqtt = _broker_at(arguments.broker) if arguments.broker else stack.enter_context(embedded_broker())
        config, sonde = virtual_buoy(folder, values, replayed(hours, values, clock.wall_s), mqtt, position)
        if arguments.model != "general":
            install(config, Path(arguments.model))
        stack.enter_context(sonde)
        stack.enter_context(printing(mqtt, config.buoy))
        shore = WatchConfig(state=str(folder / "watch"), port=free_port(8080), mqtt=mqtt)
        page, _ = stack.enter_context(watching(shore, clock.wall_s, persistent=False))  # leaves no session behind
        where = f"The page is at {page}#{config.buoy}" + ". Ctrl-C ends the demo." * watched
        print(f"Broker {mqtt.host}:{mqtt.port}, topics reefcast/{config.buoy}/#. {where}")
        print(f"Forecasts start after {SHORTEST_HISTORY} simulated hours.", flush=True)
        if watched:
            reminder = threading.Timer(6, print, [where])  # by then, the first two days have scrolled it away
            reminder.start()
            stack.callback(reminder.cancel)
        daemon = Daemon(config, clock)
        stop_on_signals(daemon)
        daemon.run(until_s=(min(hours[0] + count - 1, hours[-1]) + 0.5) * HOUR_S)
