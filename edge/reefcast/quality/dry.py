"""Telling a sonde in air from one in fresh water.

Salinity alone cannot, since a river reads 0.1 too. It takes an abrupt start, and either the oxygen of air or a depth
of nothing, with neither speaking against it.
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

    saturation = _saturation_percent(values[rows])
    like_air = (saturation >= _AIR_SATURATION_PERCENT[0]) & (saturation <= _AIR_SATURATION_PERCENT[1])
    shallow = depth <= _MAX_AIR_DEPTH_M
    uncontradicted = (like_air | np.isnan(saturation)) & (shallow | np.isnan(depth))
    looks_dry = (np.abs(salinity) < _MAX_DRAINED_SALINITY) & (like_air | shallow) & uncontradicted

    empty = salinity < _MAX_EMPTY_SALINITY
    drained = np.where(
        shallow, salinity_before > _MIN_BRACKISH_SALINITY, empty & (salinity_before > _MIN_SALTY_SALINITY)
    )
    surfaced = (np.abs(depth) <= _ZERO_DEPTH_M) & ~(depth_before <= _MAX_AIR_DEPTH_M)
    starts = drained | (surfaced & empty)
    settled = rows < len(earlier_verdicts)
    starts[settled] = earlier_verdicts[rows[settled]]

    dry = np.zeros(len(times_s), bool)
    dry[rows] = latched(starts, looks_dry, follows)
    return dry


def _saturation_percent(values: Array) -> Array:
    """The lower of what the two oxygen units say, as if in fresh water."""
    temperature = np.nan_to_num(values[:, TEMPERATURE], nan=_ASSUMED_TEMPERATURE).clip(-5, 60)
    lower: Array = np.fmin(values[:, DO_PERCENT], 100 * values[:, DO_MGL] / oxygen_solubility_mgl(temperature, 0.0))
    return lower
