"""The seven variables, in the fixed order of every array's last axis."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Position = tuple[float, float]  # degrees north, degrees east

UNITS = {
    "temperature": "°C",
    "salinity": "PSU",
    "vertical_velocity": "m/s",
    "tide": "m",
    "do_percent": "%",
    "do_mgl": "mg/L",
    "ph": "pH",
}
VARIABLES = tuple(UNITS)
COUNT = len(VARIABLES)
TEMPERATURE, SALINITY, VERTICAL_VELOCITY, TIDE, DO_PERCENT, DO_MGL, PH = range(COUNT)
OXYGEN = ("do_mgl", "do_percent")

HOUR_S = 3600
WINDOW = 48  # hours that a forecast is made from
HORIZON = 24  # hours that it covers


def present(values: Array) -> list[int]:
    """The variables that have a value anywhere in `values`."""
    return [int(i) for i in np.flatnonzero(~np.isnan(values).reshape(-1, COUNT).all(axis=0))]
