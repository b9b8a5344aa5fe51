"""Keeping forecasts physically possible."""

import numpy as np

from reefcast.core.arrays import Array
from reefcast.core.seawater import oxygen_solubility_mgl
from reefcast.core.variables import DO_MGL, DO_PERCENT, FORECASTING, SALINITY, TEMPERATURE

FLOORS = np.array([forecasting.floor for forecasting in FORECASTING.values()], np.float32)
# Sensors that differ by no more than this agree: their resolution, and the weather's effect on air pressure.
_AGREED_MGL = 0.1
_AGREED_SHARE = 0.03


def make_physical(forecast: Array, last: Array) -> Array:
    """No negative amounts, and the two oxygen units meet halfway through temperature and salinity.

    Where the sensors themselves disagree (altitude, no salinity compensation), each unit is left
    to follow its own sensor. `forecast` is (window, lead, variable), and `last` (window, 1, variable).
    """
    series: Array = np.maximum(np.concatenate([last, forecast], axis=1), FLOORS)
    mgl_per_percent = oxygen_solubility_mgl(series[..., TEMPERATURE], series[..., SALINITY]) / 100
    percent = series[..., DO_PERCENT]
    mgl = series[..., DO_MGL]
    excess = percent * mgl_per_percent - mgl
    agreed = (np.abs(excess[:, :1]) <= _AGREED_MGL + _AGREED_SHARE * mgl[:, :1]) & ~np.isnan(excess)
    shift = np.where(agreed, excess / 2, 0)
    np.add(mgl, shift, out=mgl)
    np.divide(mgl, mgl_per_percent, out=percent, where=agreed)
    return series[:, 1:]
