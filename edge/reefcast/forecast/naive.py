"""The forecasts to beat, and the buoy's last resort. They need no native runtime."""

import numpy as np

from reefcast.core.arrays import Array
from reefcast.core.series import HISTORY_HOURS, HORIZON_HOURS
from reefcast.core.variables import FORECASTING, VARIABLE_COUNT
from reefcast.forecast.features import fill_gaps
from reefcast.forecast.prediction import COVERAGE, Prediction

NAIVE_NAMES = ("last value", "24 h ago", "25 h ago")
_SOLAR_DAY_HOURS = 24
_TIDAL_DAY_HOURS = 25
_LEADS = np.arange(1, HORIZON_HOURS + 1)
# (kind, lead): the hour of the window that is repeated.
_SOURCE_HOURS = HISTORY_HOURS - 1 + np.array([0 * _LEADS, _LEADS - _SOLAR_DAY_HOURS, _LEADS - _TIDAL_DAY_HOURS])
_LAG_HOURS = (HORIZON_HOURS // 2, _SOLAR_DAY_HOURS, _TIDAL_DAY_HOURS)  # of each kind, on average
_MAX_MISSING_YESTERDAY = 6  # hours; with more, there is no yesterday to repeat
HALF_BAND_IN_RMSES = 2  # a little over a normal 90 % band, since errors have long tails
_MIN_HALF_BAND = np.array([forecasting.naive_half_band for forecasting in FORECASTING.values()])

# With no validation errors to draw on, a scenario is a steady offset, spread logistically over the band.
_QUANTILES = np.arange(0.005, 1, 0.01)[:, None, None]
_OFFSETS = np.log(_QUANTILES / (1 - _QUANTILES)) / np.log((1 + COVERAGE) / (1 - COVERAGE))
NAIVE_SCENARIOS = np.broadcast_to(_OFFSETS, (len(_OFFSETS), HORIZON_HOURS, VARIABLE_COUNT))


def naive_forecasts(windows: Array) -> Array:
    """(window, kind, lead, variable) from (window, hour, variable), with kinds as in `NAIVE_NAMES`."""
    return fill_gaps(windows).values[:, _SOURCE_HOURS]


def naive_prediction(window: Array) -> Prediction:
    """For each variable of a window (hour, variable), the kind that would have done best over its own last day."""
    filled = fill_gaps(window[None]).values[0]
    first = max(_LAG_HOURS)
    misses = np.array([filled[first:] - filled[first - lag : -lag] for lag in _LAG_HOURS])
    errors = np.sqrt((misses**2).mean(axis=1))  # (kind, variable)
    no_yesterday = np.isnan(window[:-first]).sum(axis=0) > _MAX_MISSING_YESTERDAY
    errors[1:, no_yesterday] = np.inf
    best_kinds = np.nan_to_num(errors).argmin(axis=0)
    variables = np.arange(VARIABLE_COUNT)
    value = filled[_SOURCE_HOURS][best_kinds, :, variables].T
    half_band = np.maximum(HALF_BAND_IN_RMSES * errors[best_kinds, variables], _MIN_HALF_BAND)
    half_bands = np.broadcast_to(half_band, value.shape)
    return Prediction(value, half_bands, half_bands)
