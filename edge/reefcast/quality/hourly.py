"""The hourly value: the good reading nearest the top of the hour, within 30 minutes."""

import numpy as np

from reefcast.variables import HOUR_S, Array

HALF_HOUR_S = HOUR_S // 2


def nearest_readings(times_s: Array, hours: Array) -> Array:
    """For each hour, the index into sorted `times_s` of its reading, or -1. A tie goes to the earlier."""
    padded = np.concatenate([[-np.inf], times_s, [np.inf]])
    tops = hours * HOUR_S
    after = np.searchsorted(padded, tops)
    chosen = after - (tops - padded[after - 1] <= padded[after] - tops)
    return np.where(np.abs(padded[chosen] - tops) <= HALF_HOUR_S, chosen - 1, -1)


def hourly_values(times_s: Array, values: Array, hours: Array) -> Array:
    """One row per hour from readings sorted by time, in which bad values are NaN."""
    table = np.empty((len(hours), values.shape[1]))
    for index, column in enumerate(values.T):
        good = ~np.isnan(column)
        table[:, index] = np.append(column[good], np.nan)[nearest_readings(times_s[good], hours)]
    return table


def hours_near(times_s: Array) -> Array:
    """The hours that any of these readings could fill, so that a stray date costs one row."""
    earliest = np.ceil((times_s - HALF_HOUR_S) / HOUR_S)
    latest = np.floor((times_s + HALF_HOUR_S) / HOUR_S)
    hours = np.sort(np.concatenate([earliest, latest]), kind="stable").astype(np.int64)  # two sorted runs: linear
    return np.extract(np.diff(hours, prepend=-1), hours)
