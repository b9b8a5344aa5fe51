"""From files to one site's record."""

import stat
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from reefcast.core.arrays import Array
from reefcast.core.series import HourlySeries, ReadingSeries
from reefcast.core.times import HOUR_S, iso
from reefcast.core.variables import CHECKS, FORECAST_VARIABLES
from reefcast.core.weather import WEATHER_VARIABLES
from reefcast.errors import UserError
from reefcast.quality.cleaning import clean
from reefcast.quality.hourly import hours_near, resample
from reefcast.quality.layout import Layout
from reefcast_trainer.files import rest
from reefcast_trainer.files.readings import NotWaterData, ReadOptions, TableReadings, is_among, read_table
from reefcast_trainer.files.sources import TABLE_NAME, Source, tables_in
from reefcast_trainer.files.values import REJECTED_BY_FLAGS

Say = Callable[[str], object]


_FAILED = "hourly values that failed quality control"
_MIN_CONFLICTS = 12  # fewer repeated times with different values are put down to a clock change
_CONFLICT_SHARE = 0.1  # of a variable's suspect step: values that differ by less are one reading, rounded twice


class CleanRecord(NamedTuple):
    """A record as the buoy would have seen it."""

    layout: Layout
    readings: ReadingSeries  # with what can be derived, and each value's reasons
    hourly: HourlySeries
    dropped: dict[str, int]
    station: str

    @property
    def failed_hourly_values(self) -> int:
        return self.dropped[_FAILED]


class Record(NamedTuple):
    """One site's readings, at the logger's own spacing."""

    readings: ReadingSeries
    dropped: dict[str, int]  # how many rows or values were left out, by the reason in words
    station: str = ""  # if the files name one
    rest: pd.DataFrame | None = None  # by time, all else that they hold; only if `keeps_all`

    def checked(self) -> tuple[Layout, ReadingSeries]:
        """Derived and checked, by the buoy's own code."""
        layout = Layout.of_record(self.readings.values)
        (station,) = layout.every_station
        return layout, clean(self.readings, station)

    def cleaned(self) -> CleanRecord:
        layout, readings = self.checked()
        hourly = resample(readings)
        unchecked = resample(ReadingSeries(readings.times_s, readings.values))
        failed = int(np.count_nonzero(~np.isnan(unchecked.values)) - np.count_nonzero(~np.isnan(hourly.values)))
        if not len(hourly.hours):
            raise UserError("every reading failed quality control; check that the sonde was in the water and working")
        return CleanRecord(layout, readings, hourly, self.dropped | {_FAILED: failed}, self.station)


def read_record(paths: Sequence[Source], options: ReadOptions, say: Say) -> Record:
    """All the files as one site. `say` is told what was understood and what was dropped."""
    dropped: Counter[str] = Counter()
    parts = list(_read_all(paths, options, dropped, say))
    if len(stations := _station_names(parts)) > 1 and not options.stations:
        raise UserError(
            f"these are different stations: {', '.join(stations[:10])}. Give one station's files, or choose with "
            "--station NAME (repeat it if one station has several names)"
        )
    is_the_waters_choice = options.subject == "weather" and len(stations) < 2
    return _join(parts, () if is_the_waters_choice else options.stations, dropped, say)


def read_sites(paths: Sequence[Path], options: ReadOptions, say: Say) -> dict[str, Record]:
    """A site is a folder, or a value of the station column; other files together are one site."""
    loose = [path for path in paths if not path.is_dir()]
    sites = {path.resolve().name: read_record([path], options, say) for path in paths if path.is_dir()}
    if loose:
        dropped: Counter[str] = Counter()
        parts = list(_read_all(loose, options, dropped, say))
        for name in options.stations or _station_names(parts) or [""]:
            sites[name or "site"] = _join(parts, (name,) if name else (), dropped.copy(), say)
    return sites


def _files_in(folder: Path) -> list[Path]:
    """Raises for one that cannot be reached, which `Path.is_file` would pass over."""
    shown = (path for path in folder.iterdir() if not path.name.startswith("."))
    return sorted(path for path in shown if stat.S_ISREG(path.stat().st_mode))


def _read_all(
    paths: Sequence[Source], options: ReadOptions, dropped: Counter[str], say: Say
) -> Iterator[TableReadings]:
    said: list[str] = []
    for given in paths:
        inside: Sequence[Source] = [given]
        if isinstance(given, Path) and given.is_dir():
            inside = _files_in(given)
        source = given if isinstance(given, Path) else TABLE_NAME
        problem = f"{source}: found no header with rows of data below it; export it again as CSV"
        count = 0
        for table in (table for path in inside for table in tables_in(path)):
            try:
                readings = read_table(table, options, dropped)
            except NotWaterData as error:
                problem = f"{table.name}: {error}"
                say(f"{table.name}: passed over")
                continue
            except UserError as error:
                raise UserError(f"{table.name}: {error}") from None
            say("\n  ".join([table.name, *readings.notes]) if readings.notes != said else f"{table.name}: the same")
            said = readings.notes
            count += 1
            yield readings
        if not count:
            raise UserError(problem)


def _station_names(parts: list[TableReadings]) -> list[str]:
    names: set[str] = set()
    for part in parts:
        if part.stations:
            used = np.bincount(part.stations.codes[~np.isnan(part.times_s)]).nonzero()[0]
            names.update(part.stations.texts.iloc[used])
    return sorted(names - {""})


def _join(parts: list[TableReadings], stations: tuple[str, ...], dropped: Counter[str], say: Say) -> Record:
    named = ", ".join(_station_names(parts)) or "none"
    parts = [_of_stations(part, stations) for part in parts]
    station = next(iter(_station_names(parts)), "")
    datum, other_tides = _main_datum(parts)
    dropped.update(other_tides)
    times_s = np.concatenate([part.times_s for part in parts])
    order = np.argsort(times_s, kind="stable")[: np.count_nonzero(~np.isnan(times_s))]
    if not order.size:
        raise UserError(f"no usable reading is left; the stations named are: {named}")
    times_s = times_s[order]
    values = {}
    for variable in (*FORECAST_VARIABLES, *WEATHER_VARIABLES):
        if any(name == variable for part in parts for name, _ in part.series):
            joined = np.concatenate([_column(part, variable, datum) for part in parts])[order]
            if not np.isnan(joined).all():
                values[variable] = _without_repeats(times_s, joined, variable, dropped)
    if not values:
        raise UserError("no usable reading is left; check the columns above, or choose others with --column")
    record = Record(_one_reading_per_time(times_s, values), dict(+dropped), station, _rest(parts, datum))
    hours = hours_near(record.readings.times_s)
    say(f"period: {iso(hours[0] * HOUR_S)} to {iso(hours[-1] * HOUR_S)}, {len(hours)} hours with values")
    for reason, count in record.dropped.items():
        is_kept_apart = record.rest is not None and reason in (REJECTED_BY_FLAGS, *other_tides)
        say(f"{'kept apart' if is_kept_apart else 'dropped'}: {count} {reason}")
    return record


def _rest(parts: list[TableReadings], datum: str) -> pd.DataFrame | None:
    kept = []
    for part in parts:
        if part.rest is not None:
            other_tides = {key: values for key, values in part.series.items() if key[1] not in ("", datum)}
            kept.append((part.times_s, other_tides | part.rest))
    return rest.joined(kept, datum) if kept else None


def _column(part: TableReadings, variable: str, datum: str) -> Array:
    for key in (variable, ""), (variable, datum):
        if key in part.series:
            return part.series[key]
    return np.full(len(part.times_s), np.nan)


def _one_reading_per_time(times_s: Array, values: dict[str, Array]) -> ReadingSeries:
    """Rows of the same time become one, as from one sonde. Rows with no value are left out."""
    has_value = np.any([~np.isnan(column) for column in values.values()], axis=0)
    rows = np.flatnonzero(has_value)
    is_first = np.diff(times_s[rows], prepend=-np.inf) > 0
    if has_value.all() and is_first.all():
        return ReadingSeries(times_s, values)
    starts = np.flatnonzero(is_first)
    merged = {name: np.fmax.reduceat(column[rows], starts) for name, column in values.items()}  # at most one is not NaN
    return ReadingSeries(times_s[rows[starts]], merged)


def _of_stations(part: TableReadings, stations: tuple[str, ...]) -> TableReadings:
    if not stations or part.stations is None:
        return part
    return replace(part, times_s=np.where(is_among(part.stations, stations), part.times_s, np.nan))


def _main_datum(parts: list[TableReadings]) -> tuple[str, dict[str, int]]:
    """`Depth` and `Level` have different zeros, so the one with more values is used, and the others' are counted."""
    counts: Counter[str] = Counter()
    for part in parts:
        for (_, datum), values in part.series.items():
            if datum:
                counts[datum] += int(np.count_nonzero(~np.isnan(values + part.times_s)))
    measured = {datum: count for datum, count in (+counts).items() if not datum.startswith("c")} or counts
    main = max(measured, key=measured.__getitem__, default="")
    return main, {
        f"{datum} values, never joined to {main} (--column tide={datum} takes them instead)": count
        for datum, count in measured.items()
        if datum != main
    }


def _without_repeats(times_s: Array, values: Array, variable: str, dropped: Counter[str]) -> Array:
    """Of readings with the same time, the first that was given is kept."""
    rows = np.flatnonzero(~np.isnan(values))
    repeated = np.diff(times_s[rows]) == 0
    if not repeated.any():
        return values
    step = CHECKS[variable].step if variable in CHECKS else np.ptp(values[rows])
    conflicts = repeated & (np.abs(np.diff(values[rows])) > step * _CONFLICT_SHARE)
    if conflicts.sum() > max(_MIN_CONFLICTS, repeated.sum() / 2):
        raise UserError(
            f"{conflicts.sum()} times, such as {iso(times_s[rows[conflicts.argmax()]])}, have two different values of "
            f"{variable}. If these are different stations or depths, give them one at a time; "
            "if not, check that the times have their time of day and the same --tz"
        )
    dropped["values with a repeated time"] += int(repeated.sum())
    values[rows[1:][repeated]] = np.nan
    return values
