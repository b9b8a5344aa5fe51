"""The forecasts to beat, and the buoy's last resort. They need no native runtime."""

import numpy as np

from reefcast.forecast.features import fill_gaps
from reefcast.forecast.prediction import Prediction
from reefcast.variables import COUNT, HORIZON, WINDOW, Array

NAIVE_NAMES = ("last value", "24 h ago", "25 h ago")
_LEADS = np.arange(1, HORIZON + 1)
_SOURCE_HOURS = WINDOW - 1 + np.array([0 * _LEADS, _LEADS - 24, _LEADS - 25])
_LEAST_HALF_BAND = np.array([0.5, 0.3, 1e-4, 0.1, 5, 0.4, 0.1])
# With no validation errors to draw on, a path is a steady offset, spread logistically over the 90 % band.
_LEVELS = np.arange(0.005, 1, 0.01)[:, None, None]
NAIVE_PATHS = np.log(_LEVELS / (1 - _LEVELS)) / np.log(0.95 / 0.05)


def naive_forecasts(windows: Array) -> Array:
    """(window, kind, lead, variable), with kinds as in `NAIVE_NAMES`."""
    return fill_gaps(windows)[0][:, _SOURCE_HOURS]


def naive_prediction(window: Array) -> Prediction:
    """Per variable, the kind that would have done best over the window's own last day."""
    filled = fill_gaps(window[None])[0][0]
    lags = (12, 24, 25)  # holding the last value is on average 12 hours behind
    errors = np.array([np.sqrt(((filled[25:] - filled[25 - lag : -lag]) ** 2).mean(axis=0)) for lag in lags])
    errors[1:, np.isnan(window[:23]).sum(axis=0) > 6] = np.inf  # there was no yesterday
    best = np.nan_to_num(errors).argmin(axis=0), np.arange(COUNT)
    value = filled[_SOURCE_HOURS][best[0], :, best[1]].T
    half_band = np.broadcast_to(np.maximum(2 * errors[best], _LEAST_HALF_BAND), value.shape)
    return Prediction(value, half_band, half_band)
