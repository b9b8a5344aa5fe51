"""Splitting a record by time, and cutting it into windows."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from reefcast.forecast.astronomy import clock_features
from reefcast.forecast.features import SHORTEST_HISTORY, Features, describe
from reefcast.times import iso
from reefcast.variables import COUNT, HORIZON, HOUR_S, WINDOW, Array, Position
from reefcast_trainer.files.record import Record

BATCH = 2048  # windows whose features are held in memory at once
_PAST, _FUTURE = np.arange(1 - WINDOW, 1), np.arange(1, HORIZON + 1)


@dataclass(frozen=True)
class Windows:
    """A record laid out hour by hour, with long gaps cut short so that they cost no memory."""

    hours: Array
    values: Array
    origins: Array  # the row at which each window ends
    position: Position | None

    def __len__(self) -> int:
        return len(self.origins)

    def __getitem__(self, which: Array | slice) -> "Windows":
        return replace(self, origins=self.origins[which])

    def batches(self) -> list["Windows"]:
        return [self[start : start + BATCH] for start in range(0, len(self), BATCH)]

    def thinned(self, most: int) -> "Windows":
        """At most this many, spread over the whole period and every time of day."""
        return self if len(self) <= most else self[np.sort(np.random.default_rng(0).choice(len(self), most, False))]

    def issued(self) -> Array:
        hours: Array = self.hours[self.origins]
        return hours

    def past(self) -> Array:
        past: Array = self.values[self.origins[:, None] + _PAST]
        return past

    def future(self) -> Array:
        future: Array = self.values[self.origins[:, None] + _FUTURE]
        return future

    def features(self) -> Features:
        return describe(self.past(), clock_features(self.issued(), self.position))

    def period(self) -> tuple[str, str]:
        observed = self.hours[~np.isnan(self.values).all(axis=1)]
        return iso(observed[0] * HOUR_S), iso(observed[-1] * HOUR_S)

    def scorable(self) -> "Windows":
        """Those in which some variable has a present value, enough history and something to forecast."""
        seen = ~np.isnan(self.values)
        total = np.concatenate([np.zeros((1, COUNT), int), seen.cumsum(axis=0)])
        now = self.origins + 1
        enough = (total[now] - total[now - WINDOW] >= SHORTEST_HISTORY) & (total[now + HORIZON] > total[now])
        return self[(seen[self.origins] & enough).any(axis=1)]


def windows_of(record: Record, position: Position | None) -> Windows:
    """One window for every hour from the first to the last, but for the depths of long gaps."""
    breaks = np.flatnonzero(np.diff(record.hours) > WINDOW + HORIZON)
    runs = list(zip(record.hours[np.append(0, breaks + 1)], record.hours[np.append(breaks, -1)]))
    hours = np.concatenate([np.arange(first - WINDOW, last + HORIZON + 1) for first, last in runs])
    values = np.full((len(hours), COUNT), np.nan, np.float32)
    values[np.searchsorted(hours, record.hours)] = record.values
    issued = np.concatenate([np.arange(first, min(last + HORIZON, record.hours[-1]) + 1) for first, last in runs])
    return Windows(hours, values, np.searchsorted(hours, issued), position)


def split(record: Record, position: Position | None, *cuts: float) -> list[Windows]:
    """Cut at these shares of the observed hours before windowing, so that no window crosses a cut."""
    edges = [round(share * len(record.hours)) for share in (0, *cuts, 1)]
    pieces = [Record(record.hours[a:b], record.values[a:b], {}) for a, b in pairwise(edges)]
    return [windows_of(piece, position).scorable() for piece in pieces]


def change_in_spreads(features: Features, future: Array) -> Array:
    change: Array = (future - features.last) / features.spread
    return change
