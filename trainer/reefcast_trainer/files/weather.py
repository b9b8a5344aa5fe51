"""From a weather table's readings to hourly values."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from reefcast.core.arrays import Array
from reefcast.core.series import HourlySeries
from reefcast.core.times import HOUR_S
from reefcast.core.weather import WEATHER_VARIABLES, WIND_DIRECTION
from reefcast.quality.hourly import hourly_values, hours_near
from reefcast_trainer.files.readings import ReadOptions, row_spacing_s
from reefcast_trainer.files.record import Say, read_record
from reefcast_trainer.files.sources import Source

_MAX_BRIDGED_HOURS = 6  # the step of a global model's coarsest output
_FULL_CIRCLE = 360


def read_weather(sources: Sequence[Source], options: ReadOptions, say: Say) -> HourlySeries:
    readings = read_record(sources, replace(options, subject="weather", depth=None), say).readings
    measured = hours_near(readings.times_s)
    hours = np.unique(measured[:, None] + np.arange(_MAX_BRIDGED_HOURS))
    values = hourly_values(readings, hours, WEATHER_VARIABLES)
    for slot, name in enumerate(WEATHER_VARIABLES):
        if name in ("sunlight", "rain") and name in readings.values:
            values[:, slot] = _mean_of_the_hour_before(readings.times_s, readings.values[name], hours)
        if name == "rain":  # a row holds what fell since the one before
            values[:, slot] *= HOUR_S / row_spacing_s(readings.times_s[~np.isnan(readings.column(name))])
        values[:, slot] = _bridged(hours, values[:, slot], is_bearing=slot == WIND_DIRECTION)
    return HourlySeries(hours, values).part(np.flatnonzero(~np.isnan(values).all(axis=1)))


def hours_off_noon(weather: HourlySeries, longitude: float) -> float:
    """How far the sunlight's peak is from the sun's. 0 if it has no clear peak."""
    sunlight = np.nan_to_num(weather.values[:, WEATHER_VARIABLES.index("sunlight")])
    hour_angle = np.radians(15 * (weather.hours - 0.5 - 12) + longitude)
    peak = (sunlight * np.exp(1j * hour_angle)).sum()
    return float(np.angle(peak, deg=True) / 15) if abs(peak) > sunlight.sum() / 2 else 0


def _mean_of_the_hour_before(times_s: Array, values: Array, hours: Array) -> Array:
    known = ~np.isnan(values)
    rows = np.searchsorted(hours, np.ceil(times_s[known] / HOUR_S))
    totals, counts = (np.bincount(rows, weights, len(hours)) for weights in (values[known], None))
    return np.asarray(np.where(counts > 0, totals / np.maximum(counts, 1), np.nan))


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
