"""Each day's readings, summed up by the hour, so that years can be drawn without reading them again."""

from collections import defaultdict
from collections.abc import Iterable
from sqlite3 import Connection

import msgspec
import numpy as np

from reefcast.alerts.observed import seen_in
from reefcast.core.arrays import Array
from reefcast.core.flags import FAIL, SUSPECT
from reefcast.core.times import DAY_S, HOUR_S
from reefcast.messages import Observation
from reefcast_shore.archive import events, observations

Channel = tuple[str, str]  # its name and its unit
Summary = dict[Channel, Array]  # (layer, cell), where a cell is a stretch of time
# The layers: the lowest and highest usable value, the lowest suspect one, and the lowest that failed and yet could
# raise an alarm.
LOWEST, HIGHEST, SUSPECTED, DOUBTED = range(4)
_LAYER_COUNT = 4
MAX_CHANNELS = 40
_DECODER = msgspec.msgpack.Decoder(list[tuple[str, str, bytes]])


def empty_cells(count: int) -> Array:
    return np.full((_LAYER_COUNT, count), np.nan, np.float32)


def summary_of(readings: Iterable[Observation], start_s: float, step_s: float, count: int) -> Summary:
    """Over `count` cells from `start_s`. A derived vertical velocity only repeats the tide, and is left out."""
    points: defaultdict[Channel, list[tuple[int, int, float]]] = defaultdict(list)
    for reading in readings:
        cell = int((reading.time.timestamp() - start_s) // step_s)
        for name, each in reading.values.items():
            if each.value is None or not 0 <= cell < count or (each.derived and name == "vertical_velocity"):
                continue
            own = points[name, each.unit]
            if each.flag < FAIL:
                own += [(LOWEST, cell, each.value), (HIGHEST, cell, -each.value)]
            if each.flag == SUSPECT:
                own.append((SUSPECTED, cell, each.value))
            if each.flag == FAIL and seen_in(each.received(), name):
                own.append((DOUBTED, cell, each.value))
    summary = {}
    for channel, own in list(points.items())[:MAX_CHANNELS]:
        cells = summary[channel] = empty_cells(count)
        if own:
            layers, where, values = zip(*own)
            with np.errstate(over="ignore"):
                np.fmin.at(cells, (layers, where), np.array(values, np.float32))
            cells[HIGHEST] *= -1
    return summary


def _trusted_on(database: Connection, buoy: str, day: int) -> list[Observation]:
    return [each for each in observations.between(database, buoy, day * DAY_S, (day + 1) * DAY_S) if each.time_trusted]


def _packed(readings: list[Observation], day: int) -> bytes:
    summary = summary_of(readings, day * DAY_S, HOUR_S, 24)
    return msgspec.msgpack.encode([(*channel, cells.astype("<f4").tobytes()) for channel, cells in summary.items()])


def summarise_next(database: Connection, today: int) -> bool:
    """Today's changes too often to be worth it. Returns whether there was a day to do."""
    query = "SELECT buoy, day FROM days WHERE summary IS NULL AND day != ? ORDER BY day DESC LIMIT 1"
    found = database.execute(query, [today]).fetchone()
    if found is None:
        return False
    buoy, day = found
    readings = _trusted_on(database, buoy, day)
    if readings:
        database.execute("UPDATE days SET summary = ? WHERE buoy = ? AND day = ?", [_packed(readings, day), buoy, day])
    else:
        database.execute("DELETE FROM days WHERE buoy = ? AND day = ?", found)
    for reading in readings:  # the only sign of a visit that was made while the buoy could not be heard
        if any("service" in each.reasons for each in reading.values.values()):
            events.note_visit(database, buoy, reading.time.timestamp())
    return True


def hourly(database: Connection, buoy: str, first_hour: int, end_hour: int) -> Summary:
    """A cell for each hour, up to but not at `end_hour`."""
    first_day, end_day = first_hour // 24, -(-end_hour // 24)
    by_channel: defaultdict[Channel, dict[int, bytes]] = defaultdict(dict)
    query = "SELECT day, summary FROM days WHERE buoy = ? AND day >= ? AND day < ? ORDER BY day DESC"
    for day, packed in database.execute(query, [buoy, first_day, end_day]).fetchall():
        for name, unit, cells in _DECODER.decode(packed or _packed(_trusted_on(database, buoy, day), day)):
            by_channel[name, unit][day - first_day] = cells
    summary = {}
    for channel, by_day in list(by_channel.items())[:MAX_CHANNELS]:
        table = empty_cells(24 * (end_day - first_day)).reshape(_LAYER_COUNT, -1, 24)
        known = np.frombuffer(b"".join(by_day.values()), "<f4").reshape(-1, _LAYER_COUNT, 24)
        table[:, list(by_day)] = known.swapaxes(0, 1)
        summary[channel] = table.reshape(_LAYER_COUNT, -1)[:, first_hour - 24 * first_day : end_hour - 24 * first_day]
    return summary


def first_day(database: Connection, buoy: str) -> int | None:
    day: int | None = database.execute("SELECT min(day) FROM days WHERE buoy = ?", [buoy]).fetchone()[0]
    return day
