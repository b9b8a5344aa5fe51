"""Keeping forecasts physically possible."""

import numpy as np

from reefcast.seawater import oxygen_solubility_mgl
from reefcast.variables import DO_MGL, DO_PERCENT, SALINITY, TEMPERATURE, Array

LEAST = np.array([-5, 0, -np.inf, -np.inf, 0, 0, 0], np.float32)


def make_physical(forecast: Array, last: Array) -> Array:
    """No negative amounts, and the two oxygen units meet halfway through temperature and salinity.

    Where the sensors themselves disagree (altitude, no salinity compensation), each unit is left
    to follow its own sensor.
    """
    water: Array = np.maximum(np.concatenate([last, forecast], axis=1), LEAST)
    mgl_per_percent = oxygen_solubility_mgl(water[..., TEMPERATURE], water[..., SALINITY]) / 100
    percent, mgl = water[..., DO_PERCENT], water[..., DO_MGL]
    excess = percent * mgl_per_percent - mgl
    agreed = (np.abs(excess[:, :1]) <= 0.1 + 0.03 * mgl[:, :1]) & ~np.isnan(excess)
    shift = np.where(agreed, excess / 2, 0)
    np.add(mgl, shift, out=mgl)
    np.divide(mgl, mgl_per_percent, out=percent, where=agreed)
    return water[:, 1:]
