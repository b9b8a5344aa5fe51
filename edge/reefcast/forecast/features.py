"""The numbers that a model reads. Each bundle declares its own `Inputs`."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from reefcast.core.arrays import Array
from reefcast.core.series import HISTORY_HOURS, SUMMARY_HOURS
from reefcast.core.variables import FORECASTING
from reefcast.forecast.astronomy import CALENDAR_SIZE, TIDES_SIZE
from reefcast.forecast.summary import SUMMARY_SIZE, summarize

MAX_FILLED_GAP_HOURS = 3  # longer gaps are masked
STALE_AFTER_HOURS = 6  # a variable with no value in this many gets no forecast
MIN_HISTORY_HOURS = 12  # nor does one with fewer hourly values than a tidal cycle has
_DAILY_CHANGE_IN_SPREAD = 0.3  # so that two calm days do not make a site's usual change look huge


class Inputs(Struct, frozen=True, dict=True):
    variables: tuple[str, ...]  # the model's own `variable` axis, of its inputs and its outputs
    history_hours: int
    min_spreads: dict[str, float]  # by variable, in its unit
    blocks: tuple[str, ...]  # of the row, in order; each is a key of `block_sizes`
    summary_hours: int = 0  # 0 for a model that takes no summary

    @cached_property
    def block_sizes(self) -> dict[str, int]:
        """Every block that `make_features` can make. Those of the window are (hour, variable), oldest hour first."""
        window = self.history_hours * len(self.variables)
        return {
            "values": window,  # in own units; masked hours hold the last value, and absent variables NaN
            "scaled_change": window,  # from the last value, in spreads
            "known": window,
            "last": len(self.variables),  # zero for an absent variable
            "spread": len(self.variables),
            "calendar": CALENDAR_SIZE,
            "tides": TIDES_SIZE,
        }

    @cached_property
    def columns(self) -> dict[str, Array]:
        """Where each block lies in the row."""
        ends = np.cumsum([self.block_sizes[name] for name in self.blocks])
        return {name: np.arange(end - self.block_sizes[name], end) for name, end in zip(self.blocks, ends)}

    @property
    def row_size(self) -> int:
        return sum(self.block_sizes[name] for name in self.blocks)

    @cached_property
    def min_spread_array(self) -> Array:
        return np.array([self.min_spreads[name] for name in self.variables], np.float32)


# What this release trains on.
TRAINING_INPUTS = Inputs(
    variables=tuple(FORECASTING),
    history_hours=HISTORY_HOURS,
    min_spreads={name: forecasting.min_spread for name, forecasting in FORECASTING.items()},
    blocks=("values", "scaled_change", "known", "last", "spread", "calendar", "tides"),
    summary_hours=SUMMARY_HOURS,
)


class Features(NamedTuple):
    rows: Array  # (window, column)
    last: Array  # (window, 1, variable); NaN where there is to be no forecast
    spread: Array  # (window, 1, variable): the window's standard deviation, plus a floor
    summary: Array  # (window, variable, number), in spreads; zero where there is to be no forecast


class FilledWindows(NamedTuple):
    """Both are (window, hour, variable)."""

    values: Array  # an hour that is not known holds the last value; a variable that gets no forecast is NaN
    known: Array  # observed, or interpolated


def make_features(past: Array, clock: Array, inputs: Inputs) -> Features:
    """From as many hours as there are (window, hour, variable of `inputs`), and the `clock_features` of the last."""
    values = past[:, -inputs.history_hours :].astype(np.float32)
    known = ~np.isnan(values)
    if (known != known[:, :1]).any():  # usually a variable is either whole or absent
        values, known = fill_gaps(values)
    level = np.where(np.isnan(values), np.float32(0), values)
    change = level - level[:, -1:]
    averaging = np.full(inputs.history_hours, 1 / inputs.history_hours, np.float32)  # quicker than `mean`
    variance = averaging @ (change * change) - (averaging @ change) ** 2
    spread = (np.sqrt(np.abs(variance)) + inputs.min_spread_array)[:, None]
    summary = np.zeros((*level[:, -1].shape, SUMMARY_SIZE if inputs.summary_hours else 0), np.float32)
    if inputs.summary_hours:
        window, variable = np.nonzero(known.any(axis=1))
        weeks = summarize(past[window, -inputs.summary_hours :, variable].T - level[window, -1, variable])
        spread[window, 0, variable] += _DAILY_CHANGE_IN_SPREAD * weeks.usual_daily_change()
        summary[window, variable] = weeks.in_spreads(spread[window, 0, variable]).T
    blocks = {
        "values": values,
        "scaled_change": change / spread,
        "known": known,
        "last": level[:, -1],
        "spread": spread,
        "calendar": clock[:, :CALENDAR_SIZE],
        "tides": clock[:, CALENDAR_SIZE:],
    }
    rows = np.concatenate([blocks[name].reshape(len(values), -1) for name in inputs.blocks], axis=1, dtype=np.float32)
    return Features(rows, values[:, -1:], spread, summary)


def _is_forecast(seen: Array) -> Array:
    """(window, 1, variable): whether there are enough values, and a recent one."""
    enough = seen.sum(axis=1, keepdims=True) >= MIN_HISTORY_HOURS
    forecast: Array = enough & seen[:, -STALE_AFTER_HOURS:].any(axis=1, keepdims=True)
    return forecast


def can_forecast(window: Array) -> bool:
    """Whether any variable of a window (hour, variable) gets a forecast."""
    return bool(_is_forecast(~np.isnan(window[None])).any())


def fill_gaps(windows: Array) -> FilledWindows:
    """Interpolate the short gaps that have closed inside each window (window, hour, variable)."""
    count = windows.shape[1]
    hours = np.arange(count, dtype=np.int16)[:, None]
    seen = ~np.isnan(windows)
    before = np.maximum.accumulate(np.where(seen, hours, -1), axis=1)  # the last hour that has a value
    after = np.minimum.accumulate(np.where(seen, hours, count)[:, ::-1], axis=1)[:, ::-1]  # and the next
    is_forecast = _is_forecast(seen)
    known = is_forecast & (before >= 0) & (after < count) & (after - before <= MAX_FILLED_GAP_HOURS + 1)
    newest = np.take_along_axis(windows, before[:, -1:], axis=1)
    filled = np.where(is_forecast, np.where(seen, windows, newest), np.nan)
    gap = np.nonzero(known & ~seen)
    window, hour, variable = gap
    start = windows[window, before[gap], variable]
    end = windows[window, after[gap], variable]
    filled[gap] = start + (end - start) * (hour - before[gap]) / (after[gap] - before[gap])
    return FilledWindows(filled, known)
