"""From one table to its timed readings, with an account of what was understood and dropped."""

import time
import unicodedata
from collections import Counter
from dataclasses import dataclass, field
from datetime import tzinfo

import numpy as np
import pandas as pd

from reefcast.core.arrays import Array
from reefcast.core.times import DAY_S, HOUR_S, iso
from reefcast.core.units import unit_key
from reefcast.core.variables import FORECAST_VARIABLES, VARIABLES
from reefcast.core.weather import WEATHER, WEATHER_VARIABLES
from reefcast.errors import UserError
from reefcast_trainer.files import columns, depths, long_form, names, stamps
from reefcast_trainer.files.quality_codes import QualityColumns
from reefcast_trainer.files.rest import Rest, rest_of
from reefcast_trainer.files.table import Cells, Table
from reefcast_trainer.files.to_utc import utc_times
from reefcast_trainer.files.values import ChosenColumn, Reader

_YEAR_S = 365 * 24 * HOUR_S
_MAY_REACH_AHEAD_S = {"water": 0, "weather": 17 * 24 * HOUR_S}  # the longest forecast
_HINTED = {"water": ("temperature", "do_mgl", "salinity", "ph", "tide"), "weather": WEATHER_VARIABLES}
_RATES_OF_RAIN = ("mmh", "mmhr", "inh", "inhr")
_SPELT = {
    "c": "°C",
    "f": "°F",
    "mgl": "mg/L",
    "mll": "mL/L",
    "uscm": "µS/cm",
    "mscm": "mS/cm",
    "ms": "m/s",
    "pct": "%",
    "kmh": "km/h",
    "hpa": "hPa",
    "wm2": "W/m²",
}


class NotWaterData(UserError):
    """Fatal for a file of its own, but a sheet of notes or a readme in a zip is passed over."""


@dataclass(frozen=True)
class ReadOptions:
    zone: tzinfo | None = None
    named: dict[str, str] = field(default_factory=dict)
    date_order: str | None = None
    stations: tuple[str, ...] = ()
    subject: names.Subject = "water"
    depth: depths.DepthRange | None = None
    keeps_all: bool = False  # the other channels too, the file's flags, and the values that those reject


@dataclass(frozen=True)
class TableReadings:
    times_s: Array  # NaN for a row that was dropped
    series: dict[tuple[str, str], Array]  # by variable and datum
    stations: Cells | None
    notes: list[str]
    rest: Rest | None


def station_key(name: str) -> str:
    return unicodedata.normalize("NFKC", name).lower().rstrip(".")


def is_among(stations: Cells, wanted: tuple[str, ...]) -> Array:
    """(row,): whether its station is one of those."""
    found: Array = stations.texts.isin(map(station_key, wanted)).to_numpy()[stations.codes]
    return found


def read_table(table: Table, options: ReadOptions, dropped: Counter[str]) -> TableReadings:
    when = _time_columns(table, options)
    table = long_form.widened(table, [text for name, text in options.named.items() if name != columns.TIME], when.all())
    sample_depths, sonde_depths = depths.depth_columns(table)
    found = columns.candidates(table, options.named, options.subject, never=sample_depths)
    quality = QualityColumns(table)
    station = next((i for i, h in enumerate(table.headers) if names.STATION.fullmatch(unit_key(h))), None)

    wanted = {column for each in found for column in (each.column, *quality.of(each.column))}
    wanted |= {*when.all(), *sample_depths, *sonde_depths}
    wanted |= {i for i, header in enumerate(table.headers) if i == station or (header and options.keeps_all)}
    cells, misaligned = table.read(wanted)
    dropped["rows that do not line up with the header"] += misaligned
    local = stamps.local_times(table, when, cells, options.date_order)
    stations = None if station is None else Cells(cells[station].texts.map(station_key), cells[station].codes)
    depth = _sample_depth(table, cells, sample_depths, sonde_depths, local.seconds, stations, options)
    found = [each for each in found if each.column != depth or each.named]
    chosen = Reader(table, cells, quality, dropped).choose(found)
    if not chosen:
        raise NotWaterData(_all_dropped(table, found) if found else _no_measurements(table, options.subject))
    used = {column for each in chosen for column in (each.source.column, *each.in_other_units)} | when.all() | {station}
    rest = rest_of(table, chosen, cells, quality, used) if options.keeps_all else None

    has_values = np.any([~np.isnan(series.values) for series in chosen], axis=0)
    is_wanted, is_one_station = _rows_of_stations(stations, options, has_values)
    at_depth = np.ones(len(has_values), bool)
    if depth is not None and (is_one_station or options.depth):  # if not, the stations are the first thing to settle
        counted_s = np.where(is_wanted, local.seconds, np.nan)
        at_depth = depths.rows_at_one_depth(table.headers[depth], cells[depth].numbers(), counted_s, options.depth)
        dropped["rows at another depth"] += int((has_values & ~at_depth).sum())

    in_one_series = ~np.isnan(chosen[0].values) & is_wanted & at_depth & is_one_station
    local = local._replace(seconds=np.where(at_depth, local.seconds, np.nan))
    times_s, zone = utc_times(table, when, local, options.zone, in_one_series)
    has_values |= np.any([~np.isnan(each) for each in (rest or {}).values() if each.dtype != object], axis=0)
    reach_s = _MAY_REACH_AHEAD_S[options.subject]
    times_s = _believable(times_s, has_values & at_depth, cells[when.columns[0]], dropped, reach_s)
    _refuse_if_only_dates(table, local.seconds, times_s[~np.isnan(times_s + chosen[0].values)])

    time_headers = " + ".join(table.headers[column] for column in when.columns)
    notes = [f"time: {time_headers} ({zone}{f'; dates are {local.date_order}' if local.date_order else ''})"]
    series = _variables(table, chosen, times_s, notes)
    if unused := _unused(table, used | {depth} | {i for each in chosen for i in quality.of(each.source.column)}):
        notes.append(f"not used: {', '.join(unused)[:400]}")
    return TableReadings(times_s, series, stations, notes, rest)


def _rows_of_stations(stations: Cells | None, options: ReadOptions, has_values: Array) -> tuple[Array, bool]:
    """The rows with values that `--station` leaves, and whether those are of one station."""
    if stations is None:
        return has_values, True
    is_wanted = has_values
    if options.stations and options.subject == "water":
        is_wanted = has_values & is_among(stations, options.stations)
    return is_wanted, len(np.unique(stations.codes[is_wanted])) <= 1


def _refuse_if_only_dates(table: Table, local_s: Array, one_series_s: Array) -> None:
    is_crowded = len(one_series_s) > 3 and len(np.unique(one_series_s)) < len(one_series_s) / 2
    if is_crowded and not (local_s % DAY_S > 0).any():
        raise UserError(
            "its rows have a date but no time of day that can be read; name both, as in --column time=DATE+TIME. "
            f"The columns are {table.listing()}"
        )


def _unused(table: Table, used: set[int | None]) -> list[str]:
    """Without CDMO's flags. A parameter may be used in one unit and not in another."""
    unused = (
        f"{header} in {unit}" if unit and column in table.parts else header
        for column, (header, unit) in enumerate(zip(table.headers, table.units))
        if column not in used
    )
    return [header for header in dict.fromkeys(unused) if header and not header.lower().startswith("f_")]


def _time_columns(table: Table, options: ReadOptions) -> stamps.TimeColumns:
    named = options.named.get(columns.TIME)
    if named and options.subject == "weather" and not table.named(named.partition("+")[0]):
        named = None  # it is the water's
    if when := stamps.find_time(table, named):
        return when
    raise NotWaterData(
        f"no column holds a date and time; name one with --column time=HEADER, or two with time=DATE+TIME. "
        f"The columns are {table.listing()}"
    )


def _sample_depth(
    table: Table,
    cells: dict[int, Cells],
    sure: list[int],
    possible: list[int],
    local_s: Array,
    stations: Cells | None,
    options: ReadOptions,
) -> int | None:
    """The column that says at which depth each row was measured, if there is one."""
    if filled := [column for column in sure if not np.isnan(cells[column].numbers()).all()]:
        return filled[0]
    if options.subject != "water" or not possible:
        return None
    when_and_where = local_s if stations is None else local_s + stations.codes * float(1 << 34)
    column = possible[0]
    values = cells[column].numbers()
    is_profiler = depths.is_a_profiler(when_and_where, values, table.headers[column], table.units[column])
    return column if options.depth or is_profiler or depths.is_a_profile(when_and_where, values) else None


def _all_dropped(table: Table, found: list[columns.Candidate]) -> str:
    headers = ", ".join(dict.fromkeys(table.headers[each.column] for each in found))
    return (
        f"no column holds a usable value: those of {headers} are all missing, impossible or rejected by the file's "
        f"flags. If the readings are elsewhere, give --column VARIABLE=HEADER. The columns are {table.listing()}"
    )


def _no_measurements(table: Table, subject: names.Subject) -> str:
    example = ""
    if table.is_long:
        parameter_column = next(iter(table.parts.values())).parameter_column or 0
        option = columns.hint_for(table, _HINTED[subject], table.parts)
        example = f" A HEADER may be a value of {table.own_headers[parameter_column]!r}, as in {option}."
    return (
        f"no column holds {subject} measurements under a known name; name one with --column VARIABLE=HEADER[:UNIT]."
        f"{example} The columns are {table.listing()}"
    )


def _variables(
    table: Table, chosen: list[ChosenColumn], times_s: Array, notes: list[str]
) -> dict[tuple[str, str], Array]:
    """By variable and datum. `notes` is told where each came from."""
    series = {(s.source.quantity, s.source.datum): s.values for s in chosen}
    for source, header, values, _, _, accounts, _ in chosen:
        variable = source.quantity
        unit = _SPELT.get(source.unit, source.unit)
        if table.meanings[source.column] != header:
            header = f"{header}, {table.meanings[source.column]}"
        if variable == "rain" and unit_key(unit) in _RATES_OF_RAIN:
            series["rain", ""] = values * row_spacing_s(times_s[~np.isnan(values)]) / HOUR_S
        if variable in FORECAST_VARIABLES or variable in WEATHER:
            own_unit = names.QUANTITIES[variable].unit
            if not unit and (header == variable or variable == "ph"):  # the plain CSV's are implied
                unit = own_unit
            notes.append(f"{variable}: {header} ({unit or 'no unit stated, so ' + own_unit})")
        else:
            # Here, since the plain CSV has no column for conductivity, and one file's joins another's salinity.
            (formula,) = [each for each in VARIABLES["salinity"].derived_from if each.source == variable]
            temperature = _at_the_same_times(series.get(("temperature", "")), times_s, table.is_long)
            series["salinity", ""] = formula.convert(series.pop((variable, "")), temperature)
            notes.append(f"salinity: derived from {header} ({unit or 'mS/cm'})")
        notes += [f"  {name} holds {account}" for name, account in accounts.items()]
    return series


def _at_the_same_times(values: Array | None, times_s: Array, are_in_other_rows: bool) -> Array:
    if values is None:
        return np.full(len(times_s), np.nan)
    return pd.Series(values).groupby(times_s).transform("first").to_numpy() if are_in_other_rows else values


def row_spacing_s(times_s: Array) -> float:
    steps_s = np.diff(np.unique(times_s[~np.isnan(times_s)]))
    return float(np.median(steps_s)) if steps_s.size else HOUR_S


def _believable(times_s: Array, has_values: Array, texts: Cells, dropped: Counter[str], reach_s: float) -> Array:
    unread = np.isnan(times_s) & has_values
    if unread.sum() > max(8, has_values.sum() / 10) or np.isnan(times_s).all():
        example = texts.texts[texts.codes[unread.argmax()]]
        raise UserError(
            f"cannot read the date and time in {unread.sum()} rows, such as {example!r}; write them as 2024-06-30 14:00"
        )
    ahead_s = times_s - time.time() - reach_s
    future = ahead_s > 600
    unset = times_s < _YEAR_S
    # A wrong zone puts the newest rows hours ahead; a stray stamp is years out.
    if (future & (ahead_s < 48 * HOUR_S)).any() or future.sum() > max(1, len(times_s) / 10):
        first = iso(min(times_s[future].min(), 2.5e11))
        raise UserError(
            f"{future.sum()} rows are in the future, from {first}; check --tz, --date-order and the logger's clock"
        )
    dropped["rows with no readable time"] += int(unread.sum())
    dropped["rows dated in the future or in 1970"] += int((future | unset).sum())
    return np.where(future | unset | ~has_values, np.nan, times_s)
