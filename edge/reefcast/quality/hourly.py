"""The hourly value: the good reading nearest the top of the hour, within 30 minutes."""

from collections.abc import Sequence

import numpy as np

from reefcast.core.arrays import Array
from reefcast.core.flags import MISSING, flags_of
from reefcast.core.series import HourlySeries, ReadingSeries
from reefcast.core.times import HALF_HOUR_S, HOUR_S
from reefcast.core.variables import FORECAST_VARIABLES


def _nearest(times_s: Array, values: Array, hours: Array) -> Array:
    """For each hour, the nearest value that is not NaN; or NaN. A tie goes to the earlier."""
    known = ~np.isnan(values)
    padded_s = np.concatenate([[-np.inf], times_s[known], [np.inf]])
    tops_s = hours * HOUR_S
    after = np.searchsorted(padded_s, tops_s)
    earlier_is_nearer = tops_s - padded_s[after - 1] <= padded_s[after] - tops_s
    chosen = np.where(earlier_is_nearer, after - 1, after)
    padded = np.concatenate([[np.nan], values[known], [np.nan]])
    return np.asarray(np.where(np.abs(padded_s[chosen] - tops_s) <= HALF_HOUR_S, padded[chosen], np.nan))


def hourly_values(series: ReadingSeries, hours: Array, names: Sequence[str] = FORECAST_VARIABLES) -> Array:
    """(hour, variable), from the usable values of the channels that are named for their variables."""
    table = np.full((len(hours), len(names)), np.nan)
    for slot, name in enumerate(names):
        if name in series.values:
            table[:, slot] = _nearest(series.times_s, series.usable(name), hours)
    return table


def hourly_flags(series: ReadingSeries, hours: Array, names: Sequence[str] = FORECAST_VARIABLES) -> Array:
    """(hour, variable): the flag of each hourly value. An hour that has only failed readings has their flag."""
    table = np.empty((len(hours), len(names)), int)
    for slot, name in enumerate(names):
        values = series.column(name)
        flags = flags_of(values, series.reasons_in(name))
        of_good = _nearest(series.times_s, np.where(np.isnan(series.usable(name)), np.nan, flags), hours)
        of_any = _nearest(series.times_s, np.where(np.isnan(values), np.nan, flags), hours)
        table[:, slot] = np.nan_to_num(np.where(np.isnan(of_good), of_any, of_good), nan=MISSING)
    return table


def hours_near(times_s: Array) -> Array:
    """The hours that any of these readings could fill, so that a stray date costs one row."""
    earliest = _without_repeats(np.ceil((times_s - HALF_HOUR_S) / HOUR_S))
    latest = _without_repeats(np.floor((times_s + HALF_HOUR_S) / HOUR_S))
    hours = np.sort(np.concatenate([earliest, latest]), kind="stable")  # two sorted runs: linear
    return _without_repeats(hours).astype(np.int64)


def _without_repeats(ordered: Array) -> Array:
    return np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])


def resample(series: ReadingSeries) -> HourlySeries:
    """Every hour that has a value."""
    hours = hours_near(series.times_s)
    values = hourly_values(series, hours)
    return HourlySeries(hours, values).part(np.flatnonzero(~np.isnan(values).all(axis=1)))
