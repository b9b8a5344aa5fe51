"""The thread that fetches each buoy's weather forecast, and publishes it."""

import logging
import math
import threading
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import NamedTuple

import numpy as np

from reefcast.broker import BrokerError
from reefcast.core.reading import new_id
from reefcast.core.series import HourlySeries
from reefcast.core.times import HOUR_S
from reefcast.errors import UserError
from reefcast.forecast.astronomy import Position
from reefcast.messages import WEATHER_HOURS, Weather
from reefcast.mqtt_settings import Mqtt
from reefcast.store.store import Outgoing
from reefcast.uplink.link import Link
from reefcast_shore.weather.open_meteo import LimitError

log = logging.getLogger(__name__)
_INTERVAL_S = 6 * HOUR_S  # as often as the global models run
_RETRY_S = 15 * 60
_LIMIT_RETRY_S = HOUR_S
_POLL_S = 0.05
_PAUSE_S = 0.2  # between requests; the free service takes 600 a minute
_ECHO_PATIENCE_S = 15
_ACCESS_ADVICE = "let this account write reefcast/+/weather, as the example ACL does"


class WeatherSource(NamedTuple):
    forecast: Callable[[Position, int, int], HourlySeries]  # from a first hour to a last
    credit: str


class Courier(threading.Thread):
    def __init__(
        self,
        source: WeatherSource,
        positions: Mapping[str, Position],
        mqtt: Mqtt,
        now_s: Callable[[], float],
        stopping: threading.Event,
    ) -> None:
        super().__init__(name="weather", daemon=True)
        self._source = source
        self._positions = positions
        self._mqtt = mqtt
        self._now_s = now_s
        self._stopping = stopping
        self._due_s = dict.fromkeys(positions, -math.inf)
        self._errors: dict[str, str] = {}  # by buoy

    @property
    def error(self) -> str | None:
        return next((f"No new weather for {buoy}: {error}" for buoy, error in dict(self._errors).items()), None)

    def run(self) -> None:
        while self._due_s and not self._stopping.is_set():
            now_s = self._now_s()
            buoy = min(self._due_s, key=self._due_s.__getitem__)
            if now_s < self._due_s[buoy] <= now_s + _INTERVAL_S:  # any later, and the clock has been set back
                self._stopping.wait(_POLL_S)
            else:
                self._serve(buoy, now_s)
                self._stopping.wait(_PAUSE_S)

    def _serve(self, buoy: str, now_s: float) -> None:
        try:
            self._publish(self._fetch(buoy, now_s))
        except (UserError, BrokerError, OSError, ValueError) as error:
            if str(error) not in self._errors.values():
                log.warning("no new weather for %s: %s", buoy, error)
            self._errors[buoy] = str(error)
            self._due_s[buoy] = now_s + _RETRY_S
            if isinstance(error, LimitError):
                self._due_s = {name: max(due_s, now_s + _LIMIT_RETRY_S) for name, due_s in self._due_s.items()}
        else:
            self._errors.pop(buoy, None)
            self._due_s[buoy] = now_s + _INTERVAL_S

    def _fetch(self, buoy: str, now_s: float) -> Weather:
        hour = int(now_s // HOUR_S)
        series = self._source.forecast(self._positions[buoy], hour, hour + WEATHER_HOURS - 1)
        series = series.part((series.hours >= hour) & (series.hours < hour + WEATHER_HOURS))
        if np.isnan(series.values).all():
            raise UserError("the service has no forecast for that position and time; check both")
        return Weather.of(buoy, now_s, series, self._source.credit)

    def _publish(self, message: Weather) -> None:
        """It is listened for, since under MQTT 3.1.1 a broker refuses in silence."""
        outgoing = Outgoing.of(message)
        heard: list[bytes] = []
        with closing(Link(self._mqtt, f"reefcast-weather-{new_id()[:8]}")) as link:
            link.listen(outgoing.topic, lambda payload, _retained: heard.append(payload))
            if not next(link.publish([outgoing])).refusal:
                link.wait_for(lambda: outgoing.payload in heard, _ECHO_PATIENCE_S)
            link.client.disconnect()
        if outgoing.payload not in heard:
            raise UserError(f"the broker did not take {outgoing.topic}; {_ACCESS_ADVICE}")
