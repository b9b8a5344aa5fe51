"""Every forecast, until the size cap thins the oldest."""

from collections.abc import Iterator
from sqlite3 import Connection

import msgspec
from msgspec.structs import replace

from reefcast.core.series import HORIZON_HOURS
from reefcast.core.times import HOUR_S
from reefcast.forecast.prediction import HIGH, LOW
from reefcast.messages import Forecast
from reefcast_shore.forecast import extreme_of, packed, unpacked

_STANDING = f"""
FROM forecasts WHERE buoy = ?1 AND trusted = 1 AND hour > ?2 - {HORIZON_HOURS} AND hour <= ?2 ORDER BY hour DESC LIMIT 1
"""
_EXTREMES = msgspec.msgpack.Decoder(dict[str, tuple[float, float]])


def hour_of(forecast: Forecast) -> int:
    return int(forecast.issued_at.timestamp() // HOUR_S)


def keep(database: Connection, forecast: Forecast) -> None:
    """Without its history, which the observations hold. Its extremes go apart too, since years of them are drawn."""
    extremes = {name: [extreme_of(forecast, name, side).value for side in (LOW, HIGH)] for name in forecast.variables}
    key = forecast.buoy, forecast.time_trusted, hour_of(forecast)
    row = *key, msgspec.msgpack.encode(extremes), packed(replace(forecast, history={}))
    database.execute("INSERT INTO forecasts VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING", row)


def standing_at(database: Connection, buoy: str, hour: int) -> Forecast | None:
    """The newest that had been made by that hour, and still reached beyond it."""
    found = database.execute(f"SELECT packed {_STANDING}", [buoy, hour]).fetchone()
    return unpacked(found[0]) if found else None


def extremes_standing_at(database: Connection, buoy: str, hour: int) -> dict[str, tuple[float, float]]:
    """That forecast's low and high, by variable."""
    found = database.execute(f"SELECT extremes {_STANDING}", [buoy, hour]).fetchone()
    return _EXTREMES.decode(found[0]) if found else {}


def between(database: Connection, buoy: str, start_s: float, end_s: float) -> Iterator[Forecast]:
    query = "SELECT packed FROM forecasts WHERE buoy = ? AND trusted = ? AND hour >= ? AND hour < ? ORDER BY hour"
    for trusted in (True, False):
        for (data,) in database.execute(query, [buoy, trusted, start_s / HOUR_S, end_s / HOUR_S]):
            yield unpacked(data)
