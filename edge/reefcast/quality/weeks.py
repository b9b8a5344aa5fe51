"""The hourly values of the last weeks, in memory. A model's summary is made from them."""

import numpy as np

from reefcast.core.arrays import Array
from reefcast.core.series import HISTORY_HOURS, SUMMARY_HOURS, HourlySeries, Window
from reefcast.core.variables import VARIABLE_COUNT

NO_HOURS = HourlySeries(np.empty(0, np.int64), np.empty((0, VARIABLE_COUNT)))


class RecentWeeks:
    def __init__(self, known: HourlySeries = NO_HOURS) -> None:
        self._known = known

    def take(self, window: Window) -> Array:
        """Keeps the window, and returns the `SUMMARY_HOURS` (hour, variable) that end with it."""
        hours = np.arange(window.hour - SUMMARY_HOURS + 1, window.hour + 1)
        values = np.full((SUMMARY_HOURS, VARIABLE_COUNT), np.nan, np.float32)
        kept = self._known.part((self._known.hours >= hours[0]) & (self._known.hours <= window.hour))
        values[kept.hours - hours[0]] = kept.values
        values[-HISTORY_HOURS:] = window.values
        self._known = HourlySeries(hours, values)
        return values
