"""`reefcast demo`: a virtual sonde, the real daemon on a fast clock, a broker, some neighbours and the page."""

import logging
import sys
import tempfile
import threading
from argparse import Namespace
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import get_args

import msgspec
import numpy as np

from reefcast.commands.run import stop_on_signals
from reefcast.config import SampleMinutes
from reefcast.core.series import HISTORY_HOURS, HourlySeries, ReadingSeries, as_readings, usual_period_s
from reefcast.core.times import DAY_S, HOUR_S
from reefcast.core.variables import VARIABLE_COUNT
from reefcast.daemon.loop import Daemon
from reefcast.errors import UserError
from reefcast.forecast.features import MIN_HISTORY_HOURS
from reefcast.forecast.installed import install
from reefcast.mqtt_settings import Mqtt
from reefcast.quality.hourly import hours_near
from reefcast.simulator.buoy import replayed, virtual_buoy
from reefcast.simulator.clock import FastClock
from reefcast.simulator.estuary import POSITION, water_and_weather
from reefcast_demo.broker import embedded_broker, free_port
from reefcast_demo.listener import printing
from reefcast_demo.neighbours import HISTORY_DAYS, LEASES, Neighbour
from reefcast_shore.buoy import Arrival
from reefcast_shore.desk import Desk
from reefcast_shore.settings import WatchConfig
from reefcast_shore.watch import watching
from reefcast_shore.weather.courier import WeatherSource
from reefcast_trainer.api.inputs import read_options
from reefcast_trainer.commands.console import reading_in
from reefcast_trainer.files.record import read_record

_SUMMER_HOUR = int(np.datetime64("2026-07-10T00", "h").astype(int))
_UNATTENDED_HOURS = 96
_SECONDS_PER_HOUR = 2.0


class _DemoClock(FastClock):
    """While it is watched, it races through the first two days and then slows. The neighbours follow it."""

    def __init__(self, start_s: float, is_watched: bool) -> None:
        super().__init__(start_s)
        self._is_watched = is_watched
        self.neighbours: list[Neighbour] = []

    def advance(self, seconds: float) -> None:
        hour = self.true_s // HOUR_S
        super().advance(seconds)
        if self.true_s // HOUR_S > hour:
            for neighbour in self.neighbours:
                neighbour.take_hour()
        if self._is_watched and self.monotonic_s() > HISTORY_HOURS * HOUR_S:
            self.real_s_per_hour = _SECONDS_PER_HOUR


def _add_neighbours(clock: _DemoClock, folder: Path, desk: Desk, stack: ExitStack) -> None:
    """They have been in the water for some weeks when the demo's own buoy is launched."""
    print(f"Making {HISTORY_DAYS} days of history for {len(LEASES)} more buoys.", flush=True)
    logging.getLogger("reefcast.daemon.buoy").setLevel(logging.WARNING)  # its lines do not name the buoy
    clock.true_s -= HISTORY_DAYS * DAY_S
    for lease in LEASES:
        neighbour = Neighbour(lease, folder, clock, partial(desk.receive, arrival=Arrival.LIVE))
        clock.neighbours.append(stack.enter_context(closing(neighbour)))
    for _ in range(HISTORY_DAYS * 24):
        clock.advance(HOUR_S)


def _broker_at(address: str) -> Mqtt:
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal() and 0 < int(port) < 65536):
        raise UserError(f"--broker {address!r} must be HOST:PORT, such as localhost:1883")
    return Mqtt(host=host.strip("[]"), port=int(port), protocol="3.1.1")  # which every broker speaks


def _sample_minutes(water: ReadingSeries) -> int:
    """Of the periods that a buoy can have, the nearest to the record's."""
    choices: tuple[int, ...] = get_args(SampleMinutes)
    record_minutes = usual_period_s(water.times_s) / 60
    return min(choices, key=lambda minutes: abs(minutes - record_minutes))


def main(arguments: Namespace) -> None:
    position = arguments.position
    source = None
    if arguments.files:
        water = read_record(arguments.files, read_options(reading_in(arguments)), print).readings
    else:
        print("The water in this demo is synthetic, and so is its weather.")
        hours = _SUMMER_HOUR + np.arange(-24 * HISTORY_DAYS, max(arguments.hours or 0, 20 * 365 * 24))
        position = position or POSITION
        values, weather_values = water_and_weather(hours, seed=1)
        water = as_readings(HourlySeries(hours, values).part(hours >= _SUMMER_HOUR))
        weather = HourlySeries(hours, weather_values)
        source = WeatherSource(lambda *_: weather, "Synthetic weather")
    hours = hours_near(water.times_s[[0, -1]])
    minutes = _sample_minutes(water)
    wants_page = arguments.port is not None or sys.stdout.isatty()
    watched = wants_page and arguments.hours is None
    count = arguments.hours or (np.inf if watched else _UNATTENDED_HOURS)
    clock = _DemoClock(float(hours[0] * HOUR_S), watched)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        mqtt = _broker_at(arguments.broker) if arguments.broker else stack.enter_context(embedded_broker())
        config, sonde = virtual_buoy(folder, water.values, replayed(water, minutes * 60, clock.wall_s), mqtt, position)
        config = msgspec.structs.replace(config, sample_minutes=minutes)
        if arguments.model != "general":
            no_readings = np.full((HISTORY_HOURS, VARIABLE_COUNT), np.nan)
            install(config.state_folder, Path(arguments.model), no_readings, position)
        stack.enter_context(sonde)
        stack.enter_context(printing(mqtt, config.buoy))
        port = free_port(8080) if arguments.port is None else arguments.port
        positions = {config.buoy: position or POSITION}
        shore = WatchConfig(state=str(folder / "watch"), port=port, mqtt=mqtt, positions=positions)
        leaving_no_session = watching(shore, clock.wall_s, persistent=False, weather=source)
        page, subscriber = stack.enter_context(leaving_no_session)
        if wants_page and not arguments.files:  # synthetic buoys would mislead beside a real record
            _add_neighbours(clock, folder, subscriber.desk, stack)
        where = f"The page is at {page}"
        if watched:
            where += " and Ctrl-C ends the demo."
        else:
            where += f" until the demo ends, after {count} simulated hours."
        print(f"Broker {mqtt.host}:{mqtt.port}, topics reefcast/{config.buoy}/#. {where}")
        print(f"Forecasts start after {MIN_HISTORY_HOURS} simulated hours.", flush=True)
        if watched:
            reminder = threading.Timer(6, print, [where])  # by then, the first two days have scrolled it away
            reminder.start()
            stack.callback(reminder.cancel)
        daemon = Daemon(config, clock)
        stop_on_signals(daemon)
        daemon.run(until_s=(min(hours[0] + count - 1, hours[-1]) + 0.5) * HOUR_S)
