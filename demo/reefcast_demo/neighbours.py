"""The rest of the demo's fleet. Each is the buoy's own code in synthetic water, with no port and no broker."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from reefcast.config import Alerts, Config
from reefcast.core.arrays import Array
from reefcast.core.times import HOUR_S
from reefcast.core.variables import FORECAST_VARIABLES
from reefcast.daemon.buoy import Buoy
from reefcast.daemon.reporter import RemoteState
from reefcast.daemon.weather import WeatherAtHand
from reefcast.forecast.exchange import Request
from reefcast.forecast.features import can_forecast
from reefcast.forecast.installed import GENERAL
from reefcast.forecast.worker import result_in
from reefcast.forecast.worker_main import answer
from reefcast.sensors.bus import Sample
from reefcast.sensors.driver import Raw
from reefcast.sensors.line import Line
from reefcast.simulator.clock import FastClock
from reefcast.simulator.estuary import POSITION, estuary
from reefcast.store.store import Store
from reefcast.uplink.publisher import MqttPublisher

HISTORY_DAYS = 21
_WATER_HOURS = 24 * 120  # after which the summer repeats
_CHANNELS = ("temperature", "salinity", "do_mgl", "ph")
_VISIT_EVERY_HOURS = 14 * 24
Deliver = Callable[[str, bytes], None]


class Lease(NamedTuple):
    name: str
    seed: int
    oxygen_shift_mgl: float
    battery_fall_v_a_day: float


LEASES = (
    Lease("back-creek", seed=2, oxygen_shift_mgl=-1.6, battery_fall_v_a_day=0),
    Lease("north-lease", seed=3, oxygen_shift_mgl=0.8, battery_fall_v_a_day=0.04),
    Lease("outer-bar", seed=4, oxygen_shift_mgl=2.2, battery_fall_v_a_day=0),
)


class Neighbour:
    def __init__(self, lease: Lease, folder: Path, clock: FastClock, deliver: Deliver) -> None:
        self._lease = lease
        self._clock = clock
        self._deliver = deliver
        self._first_hour = int(clock.wall_s() // HOUR_S)
        self._water = estuary(self._first_hour + np.arange(_WATER_HOURS), lease.seed)
        self._sonde = Line(port="nowhere", columns=[*_CHANNELS, "battery"])
        alerts = Alerts(presets=["eastern_oyster"])
        config = Config(buoy=lease.name, state=str(folder / lease.name), alerts=alerts, instrument=[self._sonde])
        config.state_folder.mkdir()
        self._store = Store(config.state_folder, config.buoy, config.store_mb << 20)
        never_started = MqttPublisher(config.mqtt, config.buoy, self._store)
        weather = WeatherAtHand(self._store, config.buoy, config.layout())
        self._buoy = Buoy(config, clock, self._store, never_started, weather, {}, RemoteState, sleeps=False)

    def close(self) -> None:
        self._store.database.close()

    def _sample(self, age_h: int) -> Sample:
        water: Array = self._water[age_h % _WATER_HOURS]
        values = {name: float(water[FORECAST_VARIABLES.index(name)]) for name in _CHANNELS}
        values["do_mgl"] = max(values["do_mgl"] + self._lease.oxygen_shift_mgl, 0.2)
        sun_v = 0.5 * max(math.cos(2 * math.pi * (self._first_hour + age_h - 18) / 24), 0)
        values["battery"] = 12.7 + sun_v - self._lease.battery_fall_v_a_day * (age_h / 24 % 35)
        return Sample(self._sonde, {name: Raw(round(value, 3)) for name, value in values.items()})

    def take_hour(self) -> None:
        hour = int(self._clock.wall_s() // HOUR_S)
        age_h = hour - self._first_hour
        visit_began_h = 24 * (4 + self._lease.seed) + 14
        in_service = 0 <= age_h % _VISIT_EVERY_HOURS - visit_began_h < 2
        self._buoy.set_visit(f"visit {age_h // _VISIT_EVERY_HOURS}" if in_service else None)
        self._buoy.record(self._sample(age_h), is_second_sample=False, taken_in_service=False)
        if self._buoy.awaits_confirmation():
            self._buoy.raise_unconfirmed()
        closing = self._buoy.closing(hour)
        request = Request(str(GENERAL), closing.weeks.astype(np.float32).tobytes(), hour, POSITION)
        self._buoy.close_hour(closing, result_in(answer(request)) if can_forecast(closing.window.values) else None)
        messages = self._store.waiting(100, but_topics=())
        for message in messages:
            self._deliver(message.topic, message.payload)
        self._store.delivered([message.id for message in messages])
