"""The weather's variables. They stand apart from the water's table, since a mast's channels keep their own units."""

import numpy as np

from reefcast.core import units
from reefcast.core.arrays import Array
from reefcast.core.series import HISTORY_HOURS, HORIZON_HOURS, HourlySeries
from reefcast.core.variables import Variable

# Sunlight is the mean, and rain the sum, of the hour that ends at a value's time. The wind's direction is where from.
_TABLE = (
    Variable(
        name="air_temperature", label="Air", unit="°C", spellings=units.TO_CELSIUS, decimals=1, possible=(-70, 60)
    ),
    Variable(name="wind_speed", label="Wind", unit="m/s", spellings=units.TO_WIND_SPEED, decimals=1, possible=(0, 90)),
    Variable(
        name="wind_direction", label="Wind from", unit="°", spellings=units.TO_BEARING, decimals=0, possible=(0, 360)
    ),
    Variable(name="pressure", label="Pressure", unit="hPa", spellings=units.TO_HPA, decimals=1, possible=(500, 1090)),
    Variable(name="sunlight", label="Sun", unit="W/m²", spellings=units.TO_SUNLIGHT, decimals=0, possible=(-20, 1500)),
    Variable(name="rain", label="Rain", unit="mm", spellings=units.TO_MM_OF_RAIN, decimals=1, possible=(0, 400)),
    Variable(name="humidity", label="Humidity", unit="%", spellings=units.TO_HUMIDITY, decimals=0, possible=(0, 105)),
)
WEATHER = {variable.name: variable for variable in _TABLE}
WEATHER_VARIABLES = tuple(WEATHER)  # the `weather variable` axis of an array
WIND_DIRECTION = WEATHER_VARIABLES.index("wind_direction")
NO_WEATHER = HourlySeries(np.empty(0, np.int64), np.empty((0, len(WEATHER))))
_LOWEST, _HIGHEST = np.transpose([variable.possible for variable in _TABLE])


def only_possible(weather: Array) -> Array:
    """(…, weather variable), with NaN for what no weather could be."""
    return np.where((weather >= _LOWEST) & (weather <= _HIGHEST), weather, np.nan)


def weather_around(series: HourlySeries, hour: int) -> Array:
    """(hour, weather variable): the hours of the window that ends at `hour`, and then those of its forecast."""
    first = hour + 1 - HISTORY_HOURS
    known = series.part(slice(*np.searchsorted(series.hours, [first, hour + 1 + HORIZON_HOURS])))
    around = np.full((HISTORY_HOURS + HORIZON_HOURS, len(WEATHER)), np.nan, np.float32)
    around[known.hours - first] = known.values
    return around


def overlaid(older: HourlySeries, newer: HourlySeries) -> HourlySeries:
    """Every hour of either. Where both have a value, the newer one counts."""
    hours = np.array(sorted({*older.hours.tolist(), *newer.hours.tolist()}), np.int64)  # `union1d` imports a megabyte
    values = np.full((len(hours), len(WEATHER)), np.nan)
    values[np.searchsorted(hours, older.hours)] = older.values
    rows = np.searchsorted(hours, newer.hours)
    values[rows] = np.where(np.isnan(newer.values), values[rows], newer.values)
    return HourlySeries(hours, values)
