"""Choosing one column for each variable, and reading it in the variable's own unit."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from reefcast.core.arrays import Array
from reefcast.core.units import unit_key
from reefcast.core.variables import FORECAST_VARIABLES, VARIABLES, sources_of
from reefcast.core.weather import WEATHER_VARIABLES
from reefcast.errors import UserError
from reefcast_trainer.files import names
from reefcast_trainer.files.table import Cells, Table

MISSING_NUMBERS = [sign * code for sign in (1, -1) for code in (888.88, 999, 999.9, 999.99, 6999, 7999, 9999, 99999)]
MISSING_NUMBERS += [-99, -99.9, -99.99]
_MISSING_WORDS = r"(?i)[-.*?–—]*|#?n/?a!?|nan|null|none|nd|mm|missing|no ?data|-?inf|#\w+[!?]|eqp|ice|dis|mnt|ssn"
_CONDUCTIVITIES = sources_of("salinity")
_SALINITIES = {"salinity", *_CONDUCTIVITIES}
_MISSING_AS_99 = ("tide", "salinity", "do_mgl", "ph", "wind_speed")  # NDBC's code for a missing value
# CDMO's and NDBC's older files state no units, but are known by another of their columns.
_IMPLIED_UNITS = {"spcond": ("f_spcond", "mS/cm"), "tide": ("wtmp", "ft")}
_BELIEVABLE_MEDIAN = {"temperature": (-3, 40), "do_mgl": (-0.5, 25), "air_temperature": (-40, 40), "humidity": (2, 105)}
_MAX_USUAL_RAIN_MM = 5
_NAMEABLE = (*FORECAST_VARIABLES, *WEATHER_VARIABLES)


class Candidate(NamedTuple):
    quantity: str
    column: int
    unit: str
    rank: int
    datum: str
    named: bool
    flag_column: int | None


class ChosenColumn(NamedTuple):
    source: Candidate
    header: str
    values: Array
    rejected: Array  # the values that the file's own flags reject; NaN elsewhere
    is_suspect: Array  # by those flags


def parse_column_options(options: list[str]) -> dict[str, str]:
    named = {}
    for option in options:
        quantity, _, header = (part.strip() for part in option.partition("="))
        if quantity.lower() not in (*_NAMEABLE, *_CONDUCTIVITIES) or not header:
            raise UserError(f"--column {option!r} must be VARIABLE=HEADER[:UNIT], with one of {', '.join(_NAMEABLE)}")
        named[quantity.lower()] = header
    return named


def candidates(table: Table, named: dict[str, str], subject: names.Subject) -> list[Candidate]:
    named = {quantity: text for quantity, text in named.items() if names.subject_of(quantity) == subject}
    found = [_named(table, quantity, text) for quantity, text in named.items() if text.lower() != "none"]
    taken = {candidate.column for candidate in found}
    settled = set(named)
    if settled & _SALINITIES:
        settled |= _SALINITIES
    for column, header in enumerate(table.headers):
        sibling, implied = _IMPLIED_UNITS.get(header.lower(), ("", ""))
        unit_row = table.units[column]
        if not unit_row and sibling in map(str.lower, table.headers):
            unit_row = implied
        match = names.recognise(header, unit_row, subject)
        if match and match.name.quantity not in settled and column not in taken:
            name = match.name
            found.append(
                Candidate(name.quantity, column, match.unit, match.rank, name.datum, False, _flags(table, column))
            )
    return found


def _named(table: Table, quantity: str, text: str) -> Candidate:
    headers = [" ".join(header.lower().split()) for header in table.headers]
    for header, unit in ((text, ""), text.rpartition(":")[::2]):
        wanted = " ".join(header.lower().split())
        exact = [column for column, each in enumerate(headers) if each == wanted]
        fits = exact or [column for column, each in enumerate(headers) if each.split(" (")[0] == wanted]
        if wanted and len(fits) > 1:
            raise UserError(f"several columns are named {header!r}; give the whole header, or rename all but one")
        if wanted and fits:
            (column,) = fits
            unit = unit or names.unit_in(table.headers[column], table.units[column], quantity)
            if quantity == "salinity" and unit_key(unit) in VARIABLES["conductivity"].conversions:
                quantity = "specific_conductance" if "sp" in wanted else "conductivity"
            return Candidate(quantity, column, unit, 0, "", True, _flags(table, column))
    raise UserError(f"--column {quantity}={text}: there is no such column. The columns are {listing(table)}")


def listing(table: Table) -> str:
    return ", ".join(header[:60] for header in table.headers[:60] if header)


def _flags(table: Table, column: int) -> int | None:
    name = table.headers[column].lower().split(" (")[0]
    wanted = (f"f_{name}", f"{name}_qc_agg", f"{name}_qc", f"{name}_qartod_flag")
    return next((i for i, header in enumerate(table.headers) if header.lower().split(" (")[0] in wanted), None)


def choose(table: Table, found: list[Candidate], cells: dict[int, Cells], dropped: Counter[str]) -> list[ChosenColumn]:
    """The best column with values for each variable; for the tide, one for each datum."""
    chosen: list[ChosenColumn] = []
    for candidate in sorted(found, key=lambda c: (c.quantity in _CONDUCTIVITIES, c.quantity == "conductivity", c.rank)):
        quantity = candidate.quantity
        has_salinity = any(s.source.quantity in _SALINITIES - {quantity} for s in chosen)
        outranked = any(s.source.quantity == quantity and s.source.rank < candidate.rank for s in chosen)
        if outranked or (quantity in _CONDUCTIVITIES and has_salinity):
            continue
        series = _read(table, candidate, cells, dropped)
        values = series.values
        if np.isnan(values).all():
            continue
        for rival in chosen:
            tied = (rival.source.quantity, rival.source.rank) == (candidate.quantity, candidate.rank)
            if tied and (rival.source.datum == candidate.datum or np.mean(~np.isnan(rival.values + values)) > 0.01):
                raise UserError(
                    f"{rival.header!r} and {series.header!r} could both be {candidate.quantity}; "
                    f"choose with --column '{candidate.quantity}={rival.header}'"
                )
        chosen.append(series)
    for series in chosen:
        _check_percent(series, chosen)
        _check_weather(series)
    return chosen


def _read(table: Table, candidate: Candidate, cells: dict[int, Cells], dropped: Counter[str]) -> ChosenColumn:
    column = cells[candidate.column]
    quantity = candidate.quantity
    variable = names.QUANTITIES[quantity]
    header = table.headers[candidate.column]
    values = column.numbers()
    is_word = ~(column.texts.str.fullmatch(_MISSING_WORDS) | (column.texts == header)).to_numpy(bool)
    unread = np.isnan(values) & is_word[column.codes]
    if unread.sum() > max(5, np.count_nonzero(~np.isnan(values))):
        example = column.texts[column.codes[unread.argmax()]]
        raise UserError(
            f"{header!r} holds text such as {example!r}; keep only numbers, or give --column {quantity}=none"
        )

    with_comma = column.texts[column.texts.str.contains(",", regex=False)]
    if (
        unit_key(candidate.unit) in ("uscm", "mm", "ugl")
        and len(with_comma)
        and with_comma.str.fullmatch(r"\d+,\d{3}").all()
    ):
        raise UserError(
            f"in {header!r}, the comma of {with_comma.iloc[0]!r} could mark thousands or decimals; "
            f"save it without thousands separators, or give --column {quantity}=none"
        )

    def drop(where: Array, reason: str) -> None:
        dropped[f"values {reason}"] += int(np.count_nonzero(where & ~np.isnan(values)))
        values[where] = np.nan

    dropped["values that are not numbers"] += int(unread.sum())
    codes = [*MISSING_NUMBERS, 99, 99.99] if quantity in _MISSING_AS_99 else MISSING_NUMBERS
    if quantity in ("pressure", "sunlight"):  # for which 999 is an ordinary value
        codes = [code for code in codes if not 0 < code < 1000]
    drop(np.isin(values, codes), "with a missing-value code")
    is_rejected = is_suspect = np.zeros(len(values), bool)
    if candidate.flag_column is not None:
        flags = cells[candidate.flag_column]
        is_cdmo = table.headers[candidate.flag_column].lower().startswith("f_")
        patterns = (r"<?\s*-\d", r"<?\s*1") if is_cdmo else ("[49]", "3")
        is_rejected, is_suspect = (flags.texts.str.match(code).to_numpy(bool)[flags.codes] for code in patterns)
    rejected = np.where(is_rejected, values, np.nan)
    drop(is_rejected, "rejected by the file's flags")
    try:
        gain, offset = variable.conversion_from(candidate.unit)
    except UserError as error:
        raise UserError(f"{header!r}: {error}. Give it as --column '{quantity}={header}:UNIT'") from None
    values = values * gain + offset
    low, high = variable.possible
    given = values[~np.isnan(values)]
    if given.size:
        least, most = _BELIEVABLE_MEDIAN.get(quantity, (low, high))
        median = np.median(given[:: 1 + given.size // 20_000])
        if not least <= median <= most and np.ptp(given) > 0:  # a constant is a dead probe, not another unit
            raise UserError(
                f"the values of {header!r} (typically {(median - offset) / gain:g}) contradict the unit "
                f"{candidate.unit or variable.unit!r}; give --column '{quantity}={header}:UNIT', "
                f"or --column {quantity}=none to leave it out"
            )
        if quantity == "tide" and not candidate.named and given.size >= 12 and np.ptp(given) == 0:
            drop(~np.isnan(values), "of a depth that never changes")
    drop((values < low) | (values > high), "outside the plausible range")
    return ChosenColumn(candidate, header, values, rejected * gain + offset, is_suspect)


def _check_percent(series: ChosenColumn, chosen: list[ChosenColumn]) -> None:
    """Days on end under 20 % are more likely mg/L, unless the file has mg/L too or the user insists."""
    alone = all(other.source.quantity != "do_mgl" for other in chosen)
    if series.source.quantity == "do_percent" and alone and not series.source.named and np.nanmax(series.values) < 20:
        raise UserError(
            f"the values of {series.header!r} look like mg/L, which contradicts the unit %; "
            f"give --column 'do_mgl={series.header}:mg/L' or --column 'do_percent={series.header}'"
        )


def _check_weather(series: ChosenColumn) -> None:
    source, header, values, *_ = series
    if source.quantity == "rain" and np.nanmedian(values) > _MAX_USUAL_RAIN_MM and np.count_nonzero(values > 0) > 24:
        raise UserError(f"{header!r} looks like a running total; give each row's own rain, or --column rain=none")
    if source.quantity == "sunlight" and not source.unit and 0.1 < np.nanmax(values) < 2:
        raise UserError(f"the values of {header!r} look like kW/m²; give --column 'sunlight={header}:kW/m2', or W/m2")
