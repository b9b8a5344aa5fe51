"""The one row of numbers that every model reads. Bundles depend on this layout: it is part of their format."""

from typing import NamedTuple

import numpy as np

from reefcast.forecast.astronomy import SKY_SIZE, TIDES_SIZE
from reefcast.variables import COUNT, WINDOW, Array

SHORT_GAP = 3  # hours; longer gaps are masked
STALE_AFTER = 6  # a variable with no value in this many hours gets no forecast
SHORTEST_HISTORY = 12  # nor does one with fewer hourly values than a tidal cycle has

# Each block of the window is hour by variable, oldest hour first.
LAYOUT = {
    "values": WINDOW * COUNT,  # in own units; masked hours hold the last value, absent variables NaN
    "shape": WINDOW * COUNT,  # change from the last value, in spreads
    "known": WINDOW * COUNT,
    "last": COUNT,  # zero for an absent variable
    "spread": COUNT,
    "sky": SKY_SIZE,
    "tides": TIDES_SIZE,
}
ROW_SIZE = sum(LAYOUT.values())
COLUMNS = dict(zip(LAYOUT, np.split(np.arange(ROW_SIZE), np.cumsum(list(LAYOUT.values()))[:-1])))

# About one step of a sonde's resolution, so that still water does not divide by zero.
_LEAST_SPREAD = np.array([0.1, 0.05, 1e-5, 0.02, 1.0, 0.08, 0.03], np.float32)
_HOURS = np.arange(WINDOW, dtype=np.int8)[:, None]
_MEAN = np.full(WINDOW, 1 / WINDOW, np.float32)


class Features(NamedTuple):
    rows: Array  # window, ROW_SIZE
    last: Array  # window, 1, variable; NaN where there is to be no forecast
    spread: Array  # window, 1, variable


def describe(windows: Array, clock: Array) -> Features:
    """From windows (window, hour, variable; NaN where missing) and their `clock_features`."""
    values = windows.astype(np.float32)
    known = values == values
    if (known != known[:, :1]).any():  # usually a variable is either whole or absent
        values, known = fill_gaps(values)
    last = values[:, -1:]
    level = np.where(values == values, values, np.float32(0))
    change = level - level[:, -1:]
    variance = _MEAN @ (change * change) - (_MEAN @ change) ** 2
    spread = (np.sqrt(np.abs(variance)) + _LEAST_SPREAD)[:, None]
    blocks = values, change / spread, known, level[:, -1], spread, clock
    rows = np.concatenate([block.reshape(len(values), -1) for block in blocks], axis=1, dtype=np.float32)
    return Features(rows, last, spread)


def fill_gaps(windows: Array) -> tuple[Array, Array]:
    """Interpolate short gaps that have closed inside the window, and say which hours are then known."""
    seen = ~np.isnan(windows)
    before = np.maximum.accumulate(np.where(seen, _HOURS, -1), axis=1)
    after = np.minimum.accumulate(np.where(seen, _HOURS, WINDOW)[:, ::-1], axis=1)[:, ::-1]
    newest = before[:, -1:]
    alive = (newest >= WINDOW - STALE_AFTER) & (seen.sum(axis=1, keepdims=True) >= SHORTEST_HISTORY)
    known = alive & (before >= 0) & (after < WINDOW) & (after - before <= SHORT_GAP + 1)
    filled = np.where(alive, np.where(seen, windows, np.take_along_axis(windows, newest, axis=1)), np.nan)
    window, hour, variable = gap = np.nonzero(known & ~seen)
    start, end = windows[window, before[gap], variable], windows[window, after[gap], variable]
    filled[gap] = start + (end - start) * (hour - before[gap]) / (after[gap] - before[gap])
    return filled, known
