"""The regressors by which the weather explains a forecast's errors.

The water's own past already hints at the weather to come. So each term is a surprise: how far the weather departs from
what the last days suggest, felt through a quick or a slow response. One coefficient then serves all 24 leads, which
is why a buoy can learn it in days.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from reefcast.core.arrays import Array
from reefcast.core.series import HISTORY_HOURS, HORIZON_HOURS
from reefcast.core.variables import TIDE, VARIABLE_COUNT

_DAY_HOURS = 24
_MIN_KNOWN_HOURS = 18  # of the last day, or of the next
_RESPONSES_H = (2, 20)
_LATELY_HOURS = 4
_MEMORIES_H = {6: 6, 24: 12}  # a past departure over so many hours, and how soon its effect is felt
_BASELINES = 3  # yesterday, the window's mean, and lately
_FUTURE_KERNELS = _BASELINES * len(_RESPONSES_H)
_KERNELS = _FUTURE_KERNELS + len(_MEMORIES_H)
_FORCINGS = 8
_AIR = 0  # among the forcings
_LARGEST_WATER_TERM = 4
_RAMP = np.arange(1, HORIZON_HOURS + 1, dtype=np.float32)[:, None] / HORIZON_HOURS

# Some responses grow with the tide, as low water warms sooner, or with the variable's own swing, as sun feeds the
# day's peak of oxygen. They are the air's, the wind's three and the sun's, through the slow kernel of the mean.
_SWAYED = ([0, 1, 2, 3, 5], 3)
_LEAST_TIDE_SWING = 0.2
# Each forcing through each kernel; the swayed ones twice; the air's warmth; a drift; the variable through each kernel.
TERM_COUNT = _FORCINGS * _KERNELS + 2 * len(_SWAYED[0]) + 2 + _KERNELS
COURSES_SHAPE = (_FORCINGS + VARIABLE_COUNT, HISTORY_HOURS + HORIZON_HOURS)


class Terms(NamedTuple):
    values: Array  # (variable, lead, term); zero where not usable
    usable: Array  # (term,)


def forcings_of(weather: Array, water_temperature: float) -> Array:
    """(forcing, hour) from `weather_around`, each of about size 1. Gaps are filled; a past or future that is
    mostly unknown is NaN."""
    air, speed, direction, pressure, sunlight, rain, humidity = weather.T
    stress = (speed.clip(0) / 5) ** 1.5
    bearing = np.radians(direction)
    warmth = air - (water_temperature if np.isfinite(water_temperature) else _mean(air))
    east, north = stress * np.sin(bearing), stress * np.cos(bearing)
    rows = [
        warmth / 3,
        speed / 3,
        east,
        north,
        (pressure - 1013) / 4,
        sunlight / 200,
        3 * np.sqrt(rain.clip(0)),
        humidity / 15,
    ]
    days = np.array(rows, np.float32).reshape(_FORCINGS, -1, _DAY_HOURS)
    _, has_past, has_future = ((~np.isnan(days)).sum(axis=2) >= _MIN_KNOWN_HOURS).T
    if np.isnan(days).any():  # the same hour of another day keeps the daily cycle, and is no surprise
        days = np.where(np.isnan(days), _mean(days, axis=1), days)
        days = np.where(np.isnan(days), _mean(days, axis=2), days)
    days[~has_future, -1] = np.nan
    days[~(has_past | has_future)] = np.nan
    return days.reshape(_FORCINGS, -1)


def _mean(values: Array, axis: int = 0) -> Array:
    """Of those that are known; NaN if none is."""
    counts = (~np.isnan(values)).sum(axis=axis, keepdims=True, dtype=np.float32)
    mean: Array = np.nansum(values, axis=axis, keepdims=True) / np.where(counts > 0, counts, np.nan)
    return mean


def terms_of(courses: Array) -> Terms:
    """From `COURSES_SHAPE`: the forcings, and then each variable's window and forecast in units of its error."""
    known = np.where(np.isnan(courses), 0, courses)
    responses = (known @ _kernels()).reshape(len(courses), HORIZON_HOURS, _KERNELS)
    has_past, has_future = ~np.isnan(courses[:_FORCINGS, [0, -1]]).T
    by_forcing = np.where(np.arange(_KERNELS) < _FUTURE_KERNELS, has_future[:, None], has_past[:, None])
    weather = responses[:_FORCINGS] * by_forcing[:, None]  # (forcing, lead, kernel)
    swings = known[_FORCINGS:, HISTORY_HOURS:] - known[_FORCINGS:, HISTORY_HOURS:].mean(axis=1, keepdims=True)
    tide = swings[TIDE] / (swings[TIDE].std() + _LEAST_TIDE_SWING)
    swayed = weather.swapaxes(0, 1)[:, *_SWAYED]  # (lead, forcing)
    groups = [
        (weather.swapaxes(0, 1).reshape(HORIZON_HOURS, -1), by_forcing.ravel()),
        (swayed * tide[:, None], by_forcing[_SWAYED]),
        (swayed * _limited(swings)[..., None] / 2, by_forcing[_SWAYED]),
        (_RAMP * known[_AIR, :HISTORY_HOURS].mean(), has_past[_AIR, None]),
        (_RAMP, np.ones(1, bool)),
        (_limited(responses[_FORCINGS:]), np.ones(_KERNELS, bool)),
    ]
    values = np.empty((VARIABLE_COUNT, HORIZON_HOURS, TERM_COUNT), np.float32)
    start = 0
    for group, usable in groups:
        values[..., start : start + len(usable)] = group
        start += len(usable)
    return Terms(values, np.concatenate([usable for _, usable in groups]))


def _limited(water: Array) -> Array:
    return water.clip(-_LARGEST_WATER_TERM, _LARGEST_WATER_TERM)


@cache
def _kernels() -> Array:
    """(hour, lead and kernel). Each is blind to a constant, such as a barometer's height."""
    hours = np.eye(HISTORY_HOURS + HORIZON_HOURS)
    past, future = hours[:HISTORY_HOURS], hours[HISTORY_HOURS:]
    leads = np.arange(1, HORIZON_HOURS + 1)
    kernels = []
    for baseline in (past[-HORIZON_HOURS:], past.mean(axis=0), past[-_LATELY_HOURS:].mean(axis=0)):
        for response_h in _RESPONSES_H:
            felt = np.tril(np.exp((leads - leads[:, None]) / response_h))
            kernels.append(felt / felt[-1].sum() @ (future - baseline))
    for span_h, response_h in _MEMORIES_H.items():
        departure = past[-span_h:].mean(axis=0) - past.mean(axis=0)
        kernels.append(np.outer(1 - np.exp(-leads / response_h), departure))
    return np.transpose(kernels, (2, 1, 0)).reshape(len(hours), -1).astype(np.float32)
