"""Telling a sonde in air from one in fresh water.

Salinity alone cannot, since a river reads 0.1 too. It takes an abrupt start with a second sign: the oxygen of air, a
depth of nothing or a jump in temperature. And it lasts only while nothing shows water.
"""

import numpy as np

from reefcast.quality.runs import latched, previous
from reefcast.seawater import oxygen_solubility_mgl
from reefcast.variables import DO_MGL, DO_PERCENT, HOUR_S, SALINITY, TEMPERATURE, Array

_MAX_DRAINED_SALINITY = 0.5  # a film of water stays in the conductivity cell
_MAX_EMPTY_SALINITY = 0.15
_MIN_BRACKISH_SALINITY = 5.0
_MIN_SALTY_SALINITY = 10.0  # a freshet can fall from less than this to nothing between two readings
_AIR_SATURATION_PERCENT = (75, 125)  # sun and wind put the probe off its thermistor's temperature
_MAX_AIR_DEPTH_M = 0.25  # an unvented sensor follows the barometer by about this much
_ZERO_DEPTH_M = 0.05
_MIN_AIR_TEMPERATURE_STEP = 3.0  # °C between two readings, which water seldom does
_ASSUMED_TEMPERATURE = 20.0
_MAX_GAP_S = 6 * HOUR_S


def out_of_water(times_s: Array, values: Array, depth_m: Array, earlier_verdicts: Array) -> Array:
    """Which rows of `values` (reading, variable) were taken in air. The first rows keep their `earlier_verdicts`."""
    rows = np.flatnonzero(~np.isnan(values[:, SALINITY]))
    salinity = values[rows, SALINITY]
    depth = depth_m[rows]
    follows = times_s[rows] - previous(times_s[rows]) <= _MAX_GAP_S
    salinity_before = np.where(follows, previous(salinity), np.nan)
    depth_before = np.where(follows, previous(depth), np.nan)

    temperature = values[rows, TEMPERATURE]
    shallow = depth <= _MAX_AIR_DEPTH_M
    empty = salinity < _MAX_EMPTY_SALINITY
    like_air = _is_like_air(_saturation_percent(values[rows]))
    changed_medium = np.abs(temperature - previous(temperature)) >= _MIN_AIR_TEMPERATURE_STEP
    surfaced = (np.abs(depth) <= _ZERO_DEPTH_M) & ~(depth_before <= _MAX_AIR_DEPTH_M)
    starts = (salinity_before > _MIN_BRACKISH_SALINITY) & (shallow | (empty & changed_medium))
    starts |= (salinity_before > _MIN_SALTY_SALINITY) & empty & like_air
    starts |= surfaced & empty
    settled = rows < len(earlier_verdicts)
    starts[settled] = earlier_verdicts[rows[settled]]

    dry = np.zeros(len(times_s), bool)
    dry[rows] = latched(starts, could_be_air(values[rows], depth), follows)
    return dry


def could_be_air(values: Array, depth_m: Array) -> Array:
    """Whether nothing in each row shows water."""
    saturation = _saturation_percent(values)
    drained = np.abs(values[:, SALINITY]) < _MAX_DRAINED_SALINITY
    possible: Array = drained & (_is_like_air(saturation) | np.isnan(saturation)) & ~(depth_m > _MAX_AIR_DEPTH_M)
    return possible


def _is_like_air(saturation_percent: Array) -> Array:
    low, high = _AIR_SATURATION_PERCENT
    return (saturation_percent >= low) & (saturation_percent <= high)


def _saturation_percent(values: Array) -> Array:
    """The lower of what the two oxygen units say, as if in fresh water."""
    temperature = np.nan_to_num(values[:, TEMPERATURE], nan=_ASSUMED_TEMPERATURE).clip(-5, 60)
    lower: Array = np.fmin(values[:, DO_PERCENT], 100 * values[:, DO_MGL] / oxygen_solubility_mgl(temperature, 0.0))
    return lower
