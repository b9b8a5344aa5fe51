"""The synthetic estuary as a record.

`python -m reefcast_trainer.synthetic OUT.csv` writes two years of it, and their weather as OUT.weather.csv.
"""

import sys
from pathlib import Path

import numpy as np

from reefcast.core.series import HourlySeries
from reefcast.core.weather import WEATHER_VARIABLES
from reefcast.outlets.files import weather_beside, write_hourly
from reefcast.simulator.estuary import water_and_weather

_END_HOUR = int(np.datetime64("2026-06-01T00", "h").astype(int))


def synthetic_site(days: int, seed: int = 0) -> tuple[HourlySeries, HourlySeries]:
    """Its water and its weather."""
    hours = np.arange(_END_HOUR - 24 * days, _END_HOUR)
    water, weather = water_and_weather(hours, seed)
    return HourlySeries(hours, water), HourlySeries(hours, weather)


def synthetic_record(days: int, seed: int = 0) -> HourlySeries:
    return synthetic_site(days, seed)[0]


if __name__ == "__main__":
    out = Path(sys.argv[1])
    water, weather = synthetic_site(days=730)
    write_hourly(out, water)
    write_hourly(weather_beside(out), weather, WEATHER_VARIABLES)
