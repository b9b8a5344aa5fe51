"""Telling a sonde in air from one in fresh water.

Salinity alone cannot, since a river reads 0.1 too. It takes an abrupt start with a second sign: the oxygen of air, a
depth of nothing or a jump in temperature. And it lasts only while nothing shows water.
"""

import numpy as np

from reefcast.core.arrays import Array
from reefcast.core.flags import Reason
from reefcast.core.seawater import percent_from_mgl
from reefcast.core.series import ReadingSeries
from reefcast.core.times import HOUR_S
from reefcast.quality.runs import latched, previous

_MAX_DRAINED_SALINITY = 0.5  # a film of water stays in the conductivity cell
_MAX_EMPTY_SALINITY = 0.15
_MIN_BRACKISH_SALINITY = 5.0
_MIN_SALTY_SALINITY = 10.0  # a freshet can fall from less than this to nothing between two readings
_AIR_SATURATION_PERCENT = (75, 125)  # sun and wind put the probe off its thermistor's temperature
_MAX_AIR_DEPTH_M = 0.25  # an unvented sensor follows the barometer by about this much
_ZERO_DEPTH_M = 0.05
_MIN_AIR_TEMPERATURE_STEP = 3.0  # °C between two readings, which water seldom does
_ASSUMED_TEMPERATURE = 20.0
_AIR_TEMPERATURES = (-5, 60)  # within which the solubility formula stays sane
_MAX_GAP_S = 6 * HOUR_S


def out_of_water(series: ReadingSeries, settled: int) -> Array:
    """Which readings were taken in air, in a series by variable. The first `settled` keep their verdicts."""
    rows = np.flatnonzero(~np.isnan(_sensed(series, "salinity")))
    salinity = _sensed(series, "salinity")[rows]
    dry = np.zeros(len(series.times_s), bool)
    if not (salinity < _MAX_DRAINED_SALINITY).any():
        return dry
    depth_m = _depth_m(series)[rows]
    temperature = _sensed(series, "temperature")[rows]
    follows = series.times_s[rows] - previous(series.times_s[rows]) <= _MAX_GAP_S
    salinity_before = np.where(follows, previous(salinity), np.nan)
    depth_before_m = np.where(follows, previous(depth_m), np.nan)

    shallow = depth_m <= _MAX_AIR_DEPTH_M
    empty = salinity < _MAX_EMPTY_SALINITY
    like_air = _is_like_air(_saturation_percent(series))[rows]
    changed_medium = np.abs(temperature - previous(temperature)) >= _MIN_AIR_TEMPERATURE_STEP
    surfaced = (np.abs(depth_m) <= _ZERO_DEPTH_M) & ~(depth_before_m <= _MAX_AIR_DEPTH_M)
    starts = (salinity_before > _MIN_BRACKISH_SALINITY) & (shallow | (empty & changed_medium))
    starts |= (salinity_before > _MIN_SALTY_SALINITY) & empty & like_air
    starts |= surfaced & empty
    was_dry = series.reasons_in("salinity")[rows] & Reason.OUT_OF_WATER > 0

    dry[rows] = latched(np.where(rows < settled, was_dry, starts), could_be_air(series)[rows], follows)
    return dry


def could_be_air(series: ReadingSeries) -> Array:
    """Whether nothing in each reading shows water."""
    saturation = _saturation_percent(series)
    drained = np.abs(_sensed(series, "salinity")) < _MAX_DRAINED_SALINITY
    submerged = _depth_m(series) > _MAX_AIR_DEPTH_M
    possible: Array = drained & (_is_like_air(saturation) | np.isnan(saturation)) & ~submerged
    return possible


def _sensed(series: ReadingSeries, name: str) -> Array:
    return series.without(name, Reason.INSTRUMENT_FAULT | Reason.SERVICE)


def _depth_m(series: ReadingSeries) -> Array:
    return _sensed(series, "tide" if "tide" in series.values else "depth")


def _is_like_air(saturation_percent: Array) -> Array:
    low, high = _AIR_SATURATION_PERCENT
    return (saturation_percent >= low) & (saturation_percent <= high)


def _saturation_percent(series: ReadingSeries) -> Array:
    """The lower of what the two oxygen units say, as if in fresh water."""
    temperature = np.nan_to_num(_sensed(series, "temperature"), nan=_ASSUMED_TEMPERATURE).clip(*_AIR_TEMPERATURES)
    from_mgl = percent_from_mgl(_sensed(series, "do_mgl"), temperature, np.zeros(len(temperature)))
    lower: Array = np.fmin(_sensed(series, "do_percent"), from_mgl)
    return lower
