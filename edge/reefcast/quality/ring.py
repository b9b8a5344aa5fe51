"""The last 48 hours of readings, in memory."""

from collections import deque
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from reefcast.messages import Value
from reefcast.quality.checks import LOOKBACK_S, MISSING, Reason, flags_of, usable
from reefcast.quality.hourly import HALF_HOUR_S, hourly_values, hours_near
from reefcast.reading import Reading
from reefcast.variables import COUNT, HOUR_S, VARIABLES, WINDOW, Array

SPAN_S = (WINDOW + 2) * HOUR_S


class Row(NamedTuple):
    utc_s: float
    instrument: str
    values: Array
    reasons: Array
    others: dict[str, float]  # good values of channels that are not forecast


def as_arrays(values: Mapping[str, Value]) -> tuple[Array, Array]:
    """The seven slots, and their `Reason` bits. A derived vertical velocity says nothing that the tide does not."""
    numbers, reasons = np.full(COUNT, np.nan), np.zeros(COUNT, np.int64)
    for slot, name in enumerate(VARIABLES):
        value = values.get(name)
        if value and value.value is not None and not (value.derived and name == "vertical_velocity"):
            numbers[slot], reasons[slot] = (
                value.value,
                sum(Reason.__members__.get(word.upper(), 0) for word in value.reasons),
            )
            if (
                value.good is None and reasons[slot] < Reason.GROSS_RANGE
            ):  # failed by a newer buoy, for a reason unknown here
                reasons[slot] |= Reason.INSTRUMENT_FAULT
    return numbers, reasons


def hourly_record(readings: Iterable[tuple[float, Mapping[str, Value]]]) -> tuple[Array, Array]:
    """Hours and their good values, from timed readings in order."""
    rows = np.fromiter((np.append(utc_s, usable(*as_arrays(values))) for utc_s, values in readings), (float, 1 + COUNT))
    hours = hours_near(rows[:, 0])
    return hours, hourly_values(rows[:, 0], rows[:, 1:], hours)


class Ring:
    def __init__(self, readings: Iterable[Reading] = ()) -> None:
        self._rows: deque[Row] = deque()
        self.latest: dict[str, Value] = {}
        self.last_good: dict[str, tuple[float, float]] = {}  # when, and the value
        for reading in readings:
            self.add(reading)

    def add(self, reading: Reading) -> None:
        utc_s = reading.stamp.utc_s
        good = {name: value.good for name, value in reading.values.items() if value.good is not None}
        others = {name: value for name, value in good.items() if name not in VARIABLES}
        self._rows.append(Row(utc_s, reading.instrument, *as_arrays(reading.values), others))
        while self._rows[0].utc_s < utc_s - SPAN_S:
            self._rows.popleft()
        self.latest |= reading.values
        self.last_good |= {name: (utc_s, value) for name, value in good.items()}

    def water(self, utc_s: float) -> dict[str, float]:
        """Each channel's good value from this round of sampling or the last."""
        return {name: value for name, (when, value) in self.last_good.items() if utc_s - when <= HOUR_S + HALF_HOUR_S}

    def lookback(self, instrument: str, utc_s: float) -> list[Row]:
        return [row for row in self._rows if row.instrument == instrument and 0 <= utc_s - row.utc_s <= LOOKBACK_S]

    def window(self, hour: int) -> tuple[Array, Array]:
        """The 48 hourly values that end at `hour`, and their flags. A failed hour has its flag but no value."""
        rows, times_s, hours = self._timed(hour)
        values = np.array([row.values for row in rows]).reshape(-1, COUNT)
        reasons = np.array([row.reasons for row in rows], np.int64).reshape(-1, COUNT)
        good, flags = usable(values, reasons), flags_of(values, reasons)
        of_good, of_any = (hourly_values(times_s, np.where(np.isnan(v), np.nan, flags), hours) for v in (good, values))
        flags = np.nan_to_num(np.where(np.isnan(of_good), of_any, of_good), nan=MISSING).astype(int)
        return hourly_values(times_s, good, hours), flags

    def other_channels(self, hour: int) -> dict[str, Array]:
        rows, times_s, hours = self._timed(hour)
        names = [name for name in self.latest if name not in VARIABLES]
        values = np.array([[row.others.get(name, np.nan) for name in names] for row in rows])
        return dict(zip(names, hourly_values(times_s, values.reshape(len(rows), len(names)), hours).T))

    def _timed(self, hour: int) -> tuple[list[Row], Array, Array]:
        rows = sorted(self._rows, key=lambda row: row.utc_s)
        return rows, np.array([row.utc_s for row in rows]), np.arange(hour - WINDOW + 1, hour + 1)
