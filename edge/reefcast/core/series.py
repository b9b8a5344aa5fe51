"""Values through time. NaN is a missing value."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from reefcast.core.arrays import Array
from reefcast.core.flags import FAILING
from reefcast.core.times import HOUR_S
from reefcast.core.variables import FORECAST_VARIABLES, present

HISTORY_HOURS = 48  # in a window
HORIZON_HOURS = 24  # in a forecast
SUMMARY_DAYS = 30  # of hourly values that a model's summary is made from; a whole cycle of the moon
SUMMARY_HOURS = 24 * SUMMARY_DAYS


@dataclass(frozen=True)
class ReadingSeries:
    """Readings in time order, at any spacing. Every array is (reading,)."""

    times_s: Array
    values: dict[str, Array]  # by channel
    reasons: dict[str, Array] = field(default_factory=dict)  # by channel: `Reason` bits, if any are known

    def column(self, name: str) -> Array:
        """All NaN if there is no such channel."""
        return self.values[name] if name in self.values else np.full(len(self.times_s), np.nan)

    def reasons_in(self, name: str) -> Array:
        """The channel's `Reason` bits; all zero if none are known."""
        return self.reasons[name] if name in self.reasons else np.zeros(len(self.times_s), np.int64)

    def without(self, name: str, reasons: int) -> Array:
        """The channel, with NaN wherever it has any of these reasons."""
        return np.where(self.reasons_in(name) & reasons, np.nan, self.column(name))

    def usable(self, name: str) -> Array:
        """Failed values become NaN; suspect ones are used."""
        return self.without(name, FAILING)

    def in_time_order(self) -> "ReadingSeries":
        order = np.argsort(self.times_s, kind="stable")
        values = {name: column[order] for name, column in self.values.items()}
        reasons = {name: column[order] for name, column in self.reasons.items()}
        return ReadingSeries(self.times_s[order], values, reasons)


class HourlySeries(NamedTuple):
    hours: Array  # (hour,): whole hours since 1970, ascending; an absent hour is a gap
    values: Array  # (hour, variable)

    def part(self, which: Array | slice) -> "HourlySeries":
        """The hours that a mask, indices or a slice choose."""
        return HourlySeries(self.hours[which], self.values[which])


class Window(NamedTuple):
    """The hours that one forecast is made from, oldest first."""

    hour: int  # the last
    values: Array  # (HISTORY_HOURS, variable)


def as_readings(series: HourlySeries) -> ReadingSeries:
    """A reading at the top of each hour, of the variables that have any value. They are views of the same arrays."""
    values = {FORECAST_VARIABLES[slot]: series.values[:, slot] for slot in present(series.values)}
    return ReadingSeries(series.hours * float(HOUR_S), values)


def usual_period_s(times_s: Array) -> float:
    """The median spacing of readings, but no more than an hour, which is the longest that a buoy waits."""
    return min(float(np.median(np.diff(times_s))), HOUR_S) if len(times_s) > 1 else HOUR_S
