"""From one table to its timed readings, with an account of what was understood and dropped."""

import time
import unicodedata
from collections import Counter
from dataclasses import dataclass, field
from datetime import tzinfo

import numpy as np

from reefcast.core.arrays import Array
from reefcast.core.times import HOUR_S, iso
from reefcast.core.units import unit_key
from reefcast.core.variables import FORECAST_VARIABLES, VARIABLES
from reefcast.core.weather import WEATHER
from reefcast.errors import UserError
from reefcast_trainer.files import columns, names, stamps
from reefcast_trainer.files.rest import Rest, rest_of
from reefcast_trainer.files.table import Cells, Table

_YEAR_S = 365 * 24 * HOUR_S
_MAY_REACH_AHEAD_S = {"water": 0, "weather": 17 * 24 * HOUR_S}  # the longest forecast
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


def read_table(table: Table, options: ReadOptions, dropped: Counter[str]) -> TableReadings:
    when = stamps.find_time(table)
    if when is None:
        raise NotWaterData(f"no column holds a date and time. The columns are {columns.listing(table)}")
    found = columns.candidates(table, options.named, options.subject)
    station = next((i for i, h in enumerate(table.headers) if names.STATION.fullmatch(unit_key(h))), None)
    wanted = {i for c in found for i in (c.column, c.flag_column)} | {station, *when.all()}
    if options.keeps_all:
        wanted |= {column for column, header in enumerate(table.headers) if header}
    cells, misaligned = table.read({column for column in wanted if column is not None})
    dropped["rows that do not line up with the header"] += misaligned
    chosen = columns.choose(table, found, cells, dropped)
    if not chosen:
        raise NotWaterData(
            f"no column holds {options.subject} measurements under a known name; "
            "name one with --column VARIABLE=HEADER[:UNIT]. "
            f"The columns are {columns.listing(table)}"
        )
    local = stamps.local_times(table, when, cells, options.date_order)
    times_s, zone = stamps.utc_times(table, when, local, options.zone)
    used = {i for s in chosen for i in (s.source.column, s.source.flag_column)} | when.all() | {station}
    rest = rest_of(table, chosen, cells, used) if options.keeps_all else None
    numbers = [*(series.values for series in chosen), *(each for each in (rest or {}).values() if each.dtype != object)]
    has_values = np.any([~np.isnan(values) for values in numbers], axis=0)
    times_s = _believable(times_s, has_values, cells[when.columns[0]], dropped, _MAY_REACH_AHEAD_S[options.subject])

    timed = times_s[~np.isnan(local.seconds + times_s)]
    if len(timed) > 3 and not (local.seconds % 86400 > 0).any() and len(np.unique(timed)) < len(timed) / 2:
        raise UserError("its rows have a date but no time of day that can be read; name that column Time, as in 13:30")
    time_headers = " + ".join(table.headers[column] for column in when.columns)
    notes = [f"time: {time_headers} ({zone}{f'; dates are {local.date_order}' if local.date_order else ''})"]
    series = {(s.source.quantity, s.source.datum): s.values for s in chosen}
    for source, header, values, *_ in chosen:
        variable = source.quantity
        unit = _SPELT.get(source.unit, source.unit)
        if variable == "rain" and unit_key(unit) in _RATES_OF_RAIN:
            series["rain", ""] = values * row_spacing_s(times_s) / HOUR_S
        if variable in FORECAST_VARIABLES or variable in WEATHER:
            own_unit = names.QUANTITIES[variable].unit
            if not unit and (header == variable or variable == "ph"):  # the plain CSV's are implied
                unit = own_unit
            notes.append(f"{variable}: {header} ({unit or 'no unit stated, so ' + own_unit})")
            continue
        # Here, since the plain CSV has no column for conductivity, and one file's joins another's salinity.
        temperature = series.get(("temperature", ""), np.full(len(values), np.nan))
        (formula,) = [each for each in VARIABLES["salinity"].derived_from if each.source == variable]
        series["salinity", ""] = formula.convert(series.pop((variable, "")), temperature)
        notes.append(f"salinity: derived from {header} ({unit or 'mS/cm'})")
    if unused := [h for i, h in enumerate(table.headers) if h and i not in used and not h.lower().startswith("f_")]:
        notes.append(f"not used: {', '.join(unused)[:400]}")
    stations = None if station is None else Cells(cells[station].texts.map(station_key), cells[station].codes)
    return TableReadings(times_s, series, stations, notes, rest)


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
