"""Channels through time, as every outlet takes them."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from reefcast.core.arrays import Array
from reefcast.core.flags import MISSING, flags_of, words_of
from reefcast.core.reading import Reading
from reefcast.core.series import HourlySeries, ReadingSeries
from reefcast.core.times import HOUR_S, moment
from reefcast.core.units import SAME, Conversion, unit_key
from reefcast.core.variables import FORECAST_VARIABLES, VARIABLES
from reefcast.core.weather import WEATHER
from reefcast.forecast.astronomy import Position
from reefcast.quality.hourly import hourly_flags, hourly_values, hours_near

Row = Sequence[object]
KNOWN_CHANNELS = VARIABLES | WEATHER
_RAW_HEADER = "time,time_trusted,reading_id,boot,instrument,channel,value,unit,flag,reasons,origin"
_MAX_COLUMNS = 200


class Column(NamedTuple):
    header: str
    values: Array  # numbers, or else texts as objects
    flags: Array | None = None  # QARTOD's


class Series(NamedTuple):
    times_s: Array
    columns: list[Column]
    shows_flags: bool = False  # as columns of a flat table. NetCDF always has them

    @classmethod
    def of_hours(cls, hourly: HourlySeries, names: Sequence[str] = FORECAST_VARIABLES) -> "Series":
        columns = [Column(name, values) for name, values in zip(names, hourly.values.T)]
        return cls(hourly.hours * HOUR_S, columns).without_blanks()

    def without_blanks(self) -> "Series":
        """Without the columns and times that have no value. All must be numbers."""
        columns = [column for column in self.columns if not np.isnan(column.values).all()]
        kept = np.flatnonzero(np.any([~np.isnan(column.values) for column in columns], axis=0))
        return self._replace(
            times_s=self.times_s[kept],
            columns=[
                Column(header, values[kept], None if flags is None else flags[kept])
                for header, values, flags in columns
            ],
        )

    def flat(self) -> dict[str, Array]:
        """By header, as a table without `time`."""
        table = {}
        for header, values, flags in self.columns:
            table[header] = values
            if self.shows_flags and flags is not None:
                name = header.partition(" (")[0]
                is_namesake = name != header and name.lower() in FORECAST_VARIABLES
                table[f"{name}_extra_qc" if is_namesake else f"{name}_qc"] = flags.astype(np.int8)
        return table

    def times(self) -> Array:
        """In whole seconds, unless some have a fraction."""
        milliseconds: Array = np.round(self.times_s * 1000).astype("datetime64[ms]")
        return milliseconds if (self.times_s % 1).any() else milliseconds.astype("datetime64[s]")


class Site(NamedTuple):
    name: str
    position: Position | None


def extra_header(name: str, unit: str) -> str:
    """No reader of ours takes a column with this header for the variable that it resembles."""
    return f"{name} ({unit}, extra)" if unit else f"{name} (extra)"


def raw_rows(readings: Iterable[Reading]) -> Iterator[Row]:
    """A header, and then a row for each value."""
    yield _RAW_HEADER.split(",")
    for reading in readings:
        stamp = reading.stamp
        where = moment(stamp.utc_s), stamp.trusted, reading.id, stamp.boot, reading.instrument
        for name, each in reading.values.items():
            reasons = " ".join(words_of(each.reasons))
            yield [*where, name, each.value, each.unit, each.flag, reasons, "derived" if each.derived else "measured"]


def _header_for(channel: str, unit: str) -> tuple[str, Conversion]:
    """A known variable goes by its name, in its own unit. A floating sonde's depth must not pass for the tide."""
    variable = KNOWN_CHANNELS.get(channel)
    if variable and channel != "depth" and unit_key(unit) in ("", *variable.conversions):
        return channel, variable.conversion_from(unit)
    return extra_header(channel, unit), SAME


def _by_header(readings: Iterable[Reading]) -> dict[str, ReadingSeries]:
    """Those with a trusted time, the forecast variables first. A derived vertical velocity only repeats the tide."""
    found: defaultdict[tuple[str, str], array[float]] = defaultdict(lambda: array("d"))
    for reading in readings:
        for name, each in reading.values.items():
            repeats_tide = each.derived and name == "vertical_velocity"
            if reading.stamp.trusted and each.value is not None and not repeats_tide:
                found[name, each.unit].extend((reading.stamp.utc_s, each.value, each.reasons))
    parts = defaultdict(list)
    for (name, unit), numbers in islice(found.items(), _MAX_COLUMNS):
        header, (gain, offset) = _header_for(name, unit)
        parts[header].append(np.reshape(numbers, (-1, 3)) * [1, gain, 1] + [0, offset, 0])
    channels = {}
    for header in [*(name for name in FORECAST_VARIABLES if name in parts), *sorted(parts.keys() - FORECAST_VARIABLES)]:
        times_s, values, reasons = np.concatenate(parts[header]).T
        channels[header] = ReadingSeries(times_s, {header: values}, {header: reasons.astype(np.int64)}).in_time_order()
    return channels


def hourly_series(readings: Iterable[Reading]) -> Series:
    """The good hourly values of every channel."""
    channels = _by_header(readings)
    hours = np.unique(
        np.concatenate([np.empty(0, np.int64), *(hours_near(each.times_s) for each in channels.values())])
    )
    columns = [
        Column(header, hourly_values(each, hours, [header])[:, 0], hourly_flags(each, hours, [header])[:, 0])
        for header, each in channels.items()
    ]
    return Series(hours * HOUR_S, columns).without_blanks()


def reading_series(readings: Iterable[Reading]) -> Series:
    """Every value, failed or not, with its flag."""
    channels = _by_header(readings)
    times_s = np.unique(np.concatenate([np.empty(0), *(each.times_s for each in channels.values())]))
    columns = []
    for header, each in channels.items():
        column = Column(header, np.full(len(times_s), np.nan), flags := np.full(len(times_s), MISSING))
        rows = np.searchsorted(times_s, each.times_s)
        column.values[rows] = each.values[header]
        flags[rows] = flags_of(each.values[header], each.reasons[header])
        columns.append(column)
    return Series(times_s, columns, shows_flags=True)
