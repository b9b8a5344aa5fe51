"""The last 48 hours of readings, in memory."""

import math
from array import array
from collections import deque
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import takewhile

import numpy as np

from reefcast.core.arrays import Array
from reefcast.core.reading import Reading, Value
from reefcast.core.series import HISTORY_HOURS, ReadingSeries, Window
from reefcast.core.times import HOUR_S
from reefcast.core.variables import FORECAST_VARIABLES
from reefcast.quality.checks import LOOKBACK_S
from reefcast.quality.cleaning import CURRENT_S, Timed
from reefcast.quality.hourly import hourly_flags, hourly_values

SPAN_S = (HISTORY_HOURS + 2) * HOUR_S


def series_of(readings: Iterable[tuple[float, Mapping[str, Value]]], channels: Collection[str]) -> ReadingSeries:
    """From times and their values, in order. A derived vertical velocity only repeats the tide, and is left out."""
    times_s = array("d")
    numbers = {name: array("d") for name in channels}
    reasons = {name: array("q") for name in channels}
    for utc_s, values in readings:
        times_s.append(utc_s)
        for name in channels:
            value = values.get(name)
            if value is None or (value.derived and name == "vertical_velocity"):
                numbers[name].append(math.nan)
                reasons[name].append(0)
            else:
                numbers[name].append(math.nan if value.value is None else value.value)
                reasons[name].append(value.reasons)
    return ReadingSeries(
        np.array(times_s),
        {name: np.array(column) for name, column in numbers.items()},
        {name: np.array(column) for name, column in reasons.items()},
    )


class RecentReadings:
    def __init__(self, readings: Iterable[Reading] = ()) -> None:
        self.latest: dict[str, Value] = {}  # by channel
        self.last_good: dict[str, Timed] = {}  # by channel
        self._readings: deque[Reading] = deque()
        self._last_read_s: dict[str, float] = {}  # by instrument
        for reading in readings:
            self.add(reading)

    def add(self, reading: Reading, is_second_sample: bool = False) -> None:
        """A second sample only settles an alert. A logger's record has none, so it stays out of the series."""
        utc_s = reading.stamp.utc_s
        self.latest |= reading.values
        self.last_good |= {name: Timed(utc_s, v.good) for name, v in reading.values.items() if v.good is not None}
        self._last_read_s[reading.instrument] = utc_s
        if not is_second_sample:
            self._readings.append(reading)
            while self._readings[0].stamp.utc_s < utc_s - SPAN_S:
                self._readings.popleft()

    def current_values(self, utc_s: float) -> dict[str, float]:
        """Each channel's good value from this round of sampling or the last."""
        return {name: last.value for name, last in self.last_good.items() if utc_s - last.utc_s <= CURRENT_S}

    def since_reading_s(self, instrument: str, utc_s: float, unknown_s: float) -> float:
        return max(utc_s - self._last_read_s.get(instrument, utc_s - unknown_s), 0)

    def lookback(self, instrument: str, utc_s: float) -> list[Reading]:
        """All that the checks of a reading at `utc_s` need."""
        newest_first = list(takewhile(lambda each: utc_s - each.stamp.utc_s <= LOOKBACK_S, reversed(self._readings)))
        return [each for each in reversed(newest_first) if each.instrument == instrument and each.stamp.utc_s <= utc_s]

    def window(self, hour: int) -> tuple[Window, Array]:
        """The window that ends at `hour`, and its flags (hour, variable)."""
        series = self._series(FORECAST_VARIABLES)
        return Window(hour, hourly_values(series, _hours_to(hour))), hourly_flags(series, _hours_to(hour))

    def hourly(self, hour: int, channels: Sequence[str]) -> Array:
        """(hour, channel), over the window that ends at `hour`."""
        return hourly_values(self._series(channels), _hours_to(hour), channels)

    def _series(self, channels: Collection[str]) -> ReadingSeries:
        in_order = sorted(self._readings, key=lambda reading: reading.stamp.utc_s)
        return series_of(((reading.stamp.utc_s, reading.values) for reading in in_order), channels)


def _hours_to(hour: int) -> Array:
    return np.arange(hour - HISTORY_HOURS + 1, hour + 1)
