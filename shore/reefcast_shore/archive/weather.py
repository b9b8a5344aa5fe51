"""The weather as it was forecast a day ahead, which is what a model must be trained on."""

from sqlite3 import Connection

import msgspec
import numpy as np

from reefcast.core.series import HORIZON_HOURS, HourlySeries
from reefcast.core.weather import WEATHER_VARIABLES

# The last forecast that was made at least a day ahead; failing that, the first.
_KEEP = f"""
INSERT INTO weather VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET lead_h = excluded.lead_h, value = excluded.value
WHERE excluded.lead_h BETWEEN {HORIZON_HOURS} AND lead_h
"""


def keep(database: Connection, buoy: str, forecast: HourlySeries) -> None:
    """It was made in its first hour."""
    rows = [
        (buoy, hour, lead_h, msgspec.json.encode(dict(zip(WEATHER_VARIABLES, values))).decode())
        for lead_h, (hour, values) in enumerate(zip(forecast.hours.tolist(), forecast.values.tolist()))
        if not np.isnan(values).all()
    ]
    database.executemany(_KEEP, rows)


def since(database: Connection, buoy: str, first_hour: int = 0) -> HourlySeries:
    query = "SELECT hour, value FROM weather WHERE buoy = ? AND hour >= ? ORDER BY hour"
    rows = database.execute(query, [buoy, first_hour]).fetchall()
    by_name = (msgspec.json.decode(value) for _, value in rows)
    values = np.array([[each.get(name) for name in WEATHER_VARIABLES] for each in by_name], float)
    return HourlySeries(np.array([hour for hour, _ in rows], np.int64), values.reshape(-1, len(WEATHER_VARIABLES)))
