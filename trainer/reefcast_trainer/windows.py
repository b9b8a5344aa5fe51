"""Splitting a record by time, and cutting it into windows."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from reefcast.core.arrays import Array
from reefcast.core.series import HISTORY_HOURS, HORIZON_HOURS, SUMMARY_HOURS, HourlySeries
from reefcast.core.times import HOUR_S, iso
from reefcast.core.variables import VARIABLE_COUNT
from reefcast.forecast.astronomy import Position, clock_features
from reefcast.forecast.features import MIN_HISTORY_HOURS, TRAINING_INPUTS, Features, make_features

BATCH_WINDOWS = 512  # windows whose features are held in memory at once


@dataclass(frozen=True)
class Windows:
    """A record laid out hour by hour, with long gaps cut short so that they cost no memory."""

    hours: Array  # (hour,)
    values: Array  # (hour, variable)
    origins: Array  # (window,): the row at which each window ends
    position: Position | None
    known_features: Features | None = None  # once `with_features` has made them

    def __len__(self) -> int:
        return len(self.origins)

    def __getitem__(self, which: Array | slice) -> "Windows":
        known = self.known_features and Features(*(part[which] for part in self.known_features))
        return replace(self, origins=self.origins[which], known_features=known)

    @property
    def batch_count(self) -> int:
        return math.ceil(len(self) / BATCH_WINDOWS)

    def batches(self) -> Iterator["Windows"]:
        """One at a time, so that each one's features are let go."""
        return (self[start : start + BATCH_WINDOWS] for start in range(0, len(self), BATCH_WINDOWS))

    def thinned(self, most: int) -> "Windows":
        """At most this many, spread over the whole period and every time of day."""
        return self if len(self) <= most else self[np.sort(np.random.default_rng(0).choice(len(self), most, False))]

    def issued(self) -> Array:
        """(window,): the last hour of each."""
        hours: Array = self.hours[self.origins]
        return hours

    def past(self) -> Array:
        """(window, hour, variable), oldest first."""
        return self.around(HISTORY_HOURS, 0)

    def weeks(self) -> Array:
        """(window, hour, variable): the past, as far back as a summary goes."""
        return self.around(SUMMARY_HOURS, 0)

    def future(self) -> Array:
        """(window, lead, variable)."""
        return self.around(0, HORIZON_HOURS)

    def around(self, past_hours: int, future_hours: int) -> Array:
        """(window, hour, variable), as a copy."""
        stretches = sliding_window_view(self.values, past_hours + future_hours, axis=0).swapaxes(1, 2)
        hours: Array = stretches[self.origins + 1 - past_hours]
        return hours

    def features(self) -> Features:
        if self.known_features:
            return self.known_features
        made = [
            make_features(batch.weeks(), clock_features(batch.issued(), self.position), TRAINING_INPUTS)
            for batch in self.batches()
        ]
        return Features(*map(np.concatenate, zip(*made)))

    def with_features(self) -> "Windows":
        """For windows that are read more than once: every part of them then shares one making of the features."""
        return replace(self, known_features=self.features())

    def period(self) -> tuple[str, str]:
        """The first and last hours that have a value, in ISO 8601."""
        observed = self.hours[~np.isnan(self.values).all(axis=1)]
        return iso(observed[0] * HOUR_S), iso(observed[-1] * HOUR_S)

    def scorable(self) -> "Windows":
        """Those in which some variable has a present value, enough history and something to forecast."""
        seen = ~np.isnan(self.values)
        total = np.concatenate([np.zeros((1, VARIABLE_COUNT), int), seen.cumsum(axis=0)])
        now = self.origins + 1
        has_history = total[now] - total[now - HISTORY_HOURS] >= MIN_HISTORY_HOURS
        has_future = total[now + HORIZON_HOURS] > total[now]
        return self[(seen[self.origins] & has_history & has_future).any(axis=1)]


def windows_of(record: HourlySeries, position: Position | None) -> Windows:
    """One window for every hour from the first to the last, but for the depths of long gaps."""
    laid_out = _runs(record.hours, SUMMARY_HOURS + 2 * HORIZON_HOURS)
    hours = np.concatenate([np.arange(first - SUMMARY_HOURS, last + 2 * HORIZON_HOURS + 1) for first, last in laid_out])
    values = np.full((len(hours), VARIABLE_COUNT), np.nan, np.float32)
    values[np.searchsorted(hours, record.hours)] = record.values
    runs = _runs(record.hours, HISTORY_HOURS + HORIZON_HOURS)
    issued = np.concatenate([np.arange(first, min(last + HORIZON_HOURS, record.hours[-1]) + 1) for first, last in runs])
    return Windows(hours, values, np.searchsorted(hours, issued), position)


def _runs(hours: Array, max_step: int) -> list[tuple[int, int]]:
    """The first and last hour of each."""
    breaks = np.flatnonzero(np.diff(hours) > max_step)
    return list(zip(hours[np.append(0, breaks + 1)], hours[np.append(breaks, -1)]))


def split(record: HourlySeries, position: Position | None, *cuts: float) -> list[Windows]:
    """Cut at these shares of the observed hours before windowing, so that no window crosses a cut."""
    edges = [round(share * len(record.hours)) for share in (0, *cuts, 1)]
    pieces = [record.part(slice(start, end)) for start, end in pairwise(edges)]
    return [windows_of(piece, position).scorable() for piece in pieces]


def change_in_spreads(features: Features, future: Array) -> Array:
    """What the models forecast: (window, lead, variable), from the last value."""
    change: Array = (future - features.last) / features.spread
    return change
