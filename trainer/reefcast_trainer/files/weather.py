"""From a weather table's readings to hourly values."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from reefcast.core.arrays import Array
from reefcast.core.series import HourlySeries
from reefcast.core.times import HOUR_S
from reefcast.core.weather import WEATHER_VARIABLES, WIND_DIRECTION
from reefcast.quality.hourly import hourly_values, hours_near
from reefcast_trainer.files.readings import ReadOptions
from reefcast_trainer.files.record import Say, read_record

_MAX_BRIDGED_HOURS = 6  # the step of a global model's coarsest output
_FULL_CIRCLE = 360


def read_weather(path: Path, options: ReadOptions, say: Say) -> HourlySeries:
    readings = read_record([path], replace(options, subject="weather"), say).readings
    measured = hours_near(readings.times_s)
    hours = np.unique(measured[:, None] + np.arange(_MAX_BRIDGED_HOURS))
    values = hourly_values(readings, hours, WEATHER_VARIABLES)
    for slot, name in enumerate(WEATHER_VARIABLES):
        if name in ("sunlight", "rain") and name in readings.values:
            values[:, slot] = _over_the_hour_before(readings.times_s, readings.values[name], hours, name == "rain")
        values[:, slot] = _bridged(hours, values[:, slot], is_bearing=slot == WIND_DIRECTION)
    return HourlySeries(hours, values).part(np.flatnonzero(~np.isnan(values).all(axis=1)))


def _over_the_hour_before(times_s: Array, values: Array, hours: Array, summed: bool) -> Array:
    known = ~np.isnan(values)
    rows = np.searchsorted(hours, np.ceil(times_s[known] / HOUR_S))
    totals, counts = (np.bincount(rows, weights, len(hours)) for weights in (values[known], None))
    return np.where(counts > 0, totals if summed else totals / np.maximum(counts, 1), np.nan)


def _bridged(hours: Array, values: Array, is_bearing: bool) -> Array:
    """Short gaps are interpolated, a bearing the short way round."""
    known = ~np.isnan(values)
    if known.all() or not known.any():
        return values
    ends = np.concatenate([[-np.inf], hours[known], [np.inf]])
    after = np.searchsorted(ends, hours)
    is_short = ends[after] - ends[after - 1] <= _MAX_BRIDGED_HOURS
    if is_bearing:
        between = np.interp(hours, hours[known], np.unwrap(values[known], period=_FULL_CIRCLE)) % _FULL_CIRCLE
    else:
        between = np.interp(hours, hours[known], values[known])
    return np.where(known | ~is_short, values, between)
