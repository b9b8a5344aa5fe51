"""The weather that the buoy has at hand: forecasts from the shore, and the past from its own mast."""

import logging
from typing import NamedTuple

import msgspec
import numpy as np

from reefcast.core.arrays import Array
from reefcast.core.reading import Stamp
from reefcast.core.series import HISTORY_HOURS, HORIZON_HOURS, HourlySeries
from reefcast.core.times import HOUR_S
from reefcast.core.weather import (
    NO_WEATHER,
    WEATHER,
    WEATHER_VARIABLES,
    WIND_DIRECTION,
    only_possible,
    overlaid,
    weather_around,
)
from reefcast.messages import MAX_WEATHER_BYTES, Weather, decode_weather
from reefcast.quality.layout import Layout
from reefcast.quality.recent import RecentReadings
from reefcast.store.store import Store

log = logging.getLogger(__name__)
_KEY = "weather"
_CLOCK_SLACK_H = 1  # by which the shore's clock may be ahead
_MAX_AGE_H = 18  # by then a message no longer reaches a day ahead


class _Stored(msgspec.Struct):
    hours: bytes  # int64
    values: bytes  # float64 (hour, weather variable)
    fetched_hour: int | None
    unread: bytes | None


class AtHand(NamedTuple):
    source: str  # as in a forecast's `weather`
    values: Array | None = None  # as `weather_around` gives


class WeatherAtHand:
    def __init__(self, store: Store, buoy: str, layout: Layout) -> None:
        self.error: str | None = None  # why the last message was not taken
        self._buoy = buoy
        self._mast = layout.mast()
        self._forecast = NO_WEATHER  # past hours keep what was last forecast for them
        self._fetched_hour: int | None = None
        self._unread: bytes | None = None
        self._read: bytes | None = None
        stored = store.state(_KEY, _Stored)
        if stored and len(stored.values) == len(WEATHER) * len(stored.hours):  # not so once the table has grown
            values = np.frombuffer(stored.values).reshape(-1, len(WEATHER))
            self._forecast = HourlySeries(np.frombuffer(stored.hours, np.int64), values)
            self._fetched_hour = stored.fetched_hour
            self._unread = stored.unread

    def receive(self, payload: bytes, _retained: bool) -> None:
        """In the publisher's thread. Only the last is kept, so a flood costs nothing."""
        if payload:
            self._unread = payload[: MAX_WEATHER_BYTES + 1]

    def has_news(self) -> bool:
        return self._unread != self._read

    def rows(self) -> dict[str, object]:
        """For the store."""
        hours, values = self._forecast
        unread = self._unread if self.has_news() else None
        return {_KEY: _Stored(hours.tobytes(), values.tobytes(), self._fetched_hour, unread)}

    def around(self, hour: int, now: Stamp, recent: RecentReadings) -> AtHand:
        """For the window that ends at `hour`. Without a true time, nothing shows which hours a forecast is for."""
        if now.trusted:
            self._read_message(now.utc_s)
        mast = self._from_mast(hour, recent)
        age_h = None if self._fetched_hour is None else hour - self._fetched_hour
        if now.trusted and age_h is not None and -_CLOCK_SLACK_H <= age_h <= _MAX_AGE_H:
            return AtHand("forecast", _with_mast(weather_around(self._forecast, hour), mast))
        if not np.isnan(mast).all():
            return AtHand("mast", mast)
        return AtHand("none" if age_h is None and not self.has_news() else "stale")

    def _read_message(self, now_s: float) -> None:
        payload = self._unread
        if payload is None or payload == self._read:
            return
        self._read = payload
        try:
            self._take(decode_weather(payload, self._buoy, now_s), int(now_s // HOUR_S))
            self.error = None
        except ValueError as error:
            self.error = f"the last weather message was not taken: {error}"
            log.warning("%s", self.error)

    def _take(self, message: Weather, hour: int) -> None:
        fetched_hour = message.first_hour
        if self._fetched_hour is not None and fetched_hour < self._fetched_hour <= hour + _CLOCK_SLACK_H:
            return  # overtaken
        merged = overlaid(self._forecast, message.series())
        self._forecast = merged.part(np.abs(merged.hours - hour) <= HISTORY_HOURS)
        self._fetched_hour = fetched_hour

    def _from_mast(self, hour: int, recent: RecentReadings) -> Array:
        values = np.full((HISTORY_HOURS + HORIZON_HOURS, len(WEATHER)), np.nan)
        if self._mast:
            measured = recent.hourly(hour, WEATHER_VARIABLES)
            for name, (gain, offset) in self._mast.items():
                slot = WEATHER_VARIABLES.index(name)
                values[:HISTORY_HOURS, slot] = measured[:, slot] * gain + offset
        return only_possible(values)


def _with_mast(forecast: Array, mast: Array) -> Array:
    """The mast's past, moved to the forecast's level, or else the step between them would look like news."""
    differences = forecast - mast
    counts = (~np.isnan(differences)).sum(axis=0)
    bias = np.nansum(differences, axis=0) / np.maximum(counts, 1)
    bias[WIND_DIRECTION] = 0
    return np.where(np.isnan(mast), forecast, mast + bias)
