"""The last 48 hours of readings, in memory."""

import math
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from reefcast.messages import Value
from reefcast.quality.checks import FAILING, LOOKBACK_S, MISSING, Reason, flags_of, usable
from reefcast.quality.hourly import HALF_HOUR_S, hourly_values, hours_near
from reefcast.reading import Reading
from reefcast.variables import COUNT, HOUR_S, VARIABLES, WINDOW, Array

SPAN_S = (WINDOW + 2) * HOUR_S


class Cell(NamedTuple):
    number: float  # NaN if missing
    reasons: int = 0  # `Reason` bits

    def flagged(self, reasons: int) -> "Cell":
        return Cell(self.number, self.reasons | reasons)


class Row(NamedTuple):
    utc_s: float
    instrument: str
    cells: dict[str, Cell]  # by channel


def cell_of(value: Value) -> Cell:
    reasons = sum(Reason.__members__.get(word.upper(), 0) for word in value.reasons)
    if value.flag == 4 and not reasons & FAILING:  # failed by a newer buoy, for a reason unknown here
        reasons |= Reason.INSTRUMENT_FAULT
    return Cell(math.nan if value.value is None else value.value, reasons)


def cells_of(values: Mapping[str, Value]) -> dict[str, Cell]:
    """A derived vertical velocity says nothing that the tide does not, and is left out."""
    return {name: cell_of(v) for name, v in values.items() if not (v.derived and name == "vertical_velocity")}


def table_of(rows: Iterable[Row], channels: Sequence[str]) -> tuple[Array, Array]:
    """Values and `Reason` bits, each (reading, channel)."""
    absent = Cell(math.nan)
    flat = np.fromiter((part for row in rows for name in channels for part in row.cells.get(name, absent)), float)
    table = flat.reshape(-1, len(channels), 2)
    return table[..., 0], table[..., 1].astype(np.int64)


def hourly_record(readings: Iterable[tuple[float, Mapping[str, Value]]]) -> tuple[Array, Array]:
    """Hours and their good values, from timed readings in order."""

    def good(values: Mapping[str, Value], name: str) -> float:
        value = values.get(name)
        if value is None or value.good is None or (value.derived and name == "vertical_velocity"):
            return math.nan
        return value.good

    timed = ([utc_s, *(good(values, name) for name in VARIABLES)] for utc_s, values in readings)
    rows = np.fromiter(timed, (float, 1 + COUNT))
    hours = hours_near(rows[:, 0])
    return hours, hourly_values(rows[:, 0], rows[:, 1:], hours)


class Ring:
    def __init__(self, readings: Iterable[Reading] = ()) -> None:
        self._rows: deque[Row] = deque()
        self.latest: dict[str, Value] = {}
        self.last_good: dict[str, tuple[float, float]] = {}  # when, and the value
        self._last_read_s: dict[str, float] = {}  # by instrument
        for reading in readings:
            self.add(reading)

    def add(self, reading: Reading) -> None:
        utc_s = reading.stamp.utc_s
        self._rows.append(Row(utc_s, reading.instrument, cells_of(reading.values)))
        while self._rows[0].utc_s < utc_s - SPAN_S:
            self._rows.popleft()
        self.latest |= reading.values
        self.last_good |= {name: (utc_s, v.good) for name, v in reading.values.items() if v.good is not None}
        self._last_read_s[reading.instrument] = utc_s

    def water(self, utc_s: float) -> dict[str, float]:
        """Each channel's good value from this round of sampling or the last."""
        return {name: value for name, (when, value) in self.last_good.items() if utc_s - when <= HOUR_S + HALF_HOUR_S}

    def since_reading_s(self, instrument: str, utc_s: float, unknown_s: float) -> float:
        return max(utc_s - self._last_read_s.get(instrument, utc_s - unknown_s), 0)

    def lookback(self, instrument: str, utc_s: float) -> list[Row]:
        recent = list(takewhile(lambda row: utc_s - row.utc_s <= LOOKBACK_S, reversed(self._rows)))
        return [row for row in reversed(recent) if row.instrument == instrument and row.utc_s <= utc_s]

    def window(self, hour: int) -> tuple[Array, Array]:
        """The 48 hourly values that end at `hour`, and their flags. A failed hour has its flag but no value."""
        rows = sorted(self._rows, key=lambda row: row.utc_s)
        times_s = np.array([row.utc_s for row in rows])
        hours = np.arange(hour - WINDOW + 1, hour + 1)
        values, reasons = table_of(rows, VARIABLES)
        good = usable(values, reasons)
        flags = flags_of(values, reasons)
        of_good, of_any = (hourly_values(times_s, np.where(np.isnan(v), np.nan, flags), hours) for v in (good, values))
        flags = np.nan_to_num(np.where(np.isnan(of_good), of_any, of_good), nan=MISSING).astype(int)
        return hourly_values(times_s, good, hours), flags
