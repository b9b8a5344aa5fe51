"""Finding the columns that could be each variable: by their names, or as the user names them."""

import re
import shlex
from collections.abc import Collection
from typing import NamedTuple

from reefcast.core.units import unit_key
from reefcast.core.variables import FORECAST_VARIABLES, VARIABLES, sources_of
from reefcast.core.weather import WEATHER_VARIABLES
from reefcast.errors import UserError
from reefcast_trainer.files import names
from reefcast_trainer.files.table import Table

CONDUCTIVITIES = sources_of("salinity")
SALINITIES = {"salinity", *CONDUCTIVITIES}
# CDMO's and NDBC's older files state no units, but are known by another of their columns.
_IMPLIED_UNITS = {"spcond": ("f_spcond", "mS/cm"), "tide": ("wtmp", "ft")}
TIME = "time"
_MAX_QUOTED = 60
_NAMEABLE = (TIME, *FORECAST_VARIABLES, *WEATHER_VARIABLES)


class Candidate(NamedTuple):
    quantity: str
    column: int
    unit: str
    rank: int
    datum: str
    named: bool


def parse_column_options(options: list[str]) -> dict[str, str]:
    named = {}
    for option in options:
        quantity, _, header = (part.strip() for part in option.partition("="))
        if quantity.lower() not in (*_NAMEABLE, *CONDUCTIVITIES) or not header:
            raise UserError(f"--column {option!r} must be VARIABLE=HEADER[:UNIT], with one of {', '.join(_NAMEABLE)}")
        named[quantity.lower()] = header
    return named


def _are_several(table: Table, columns: list[int]) -> bool:
    """One parameter's rows in several units count as one column."""
    return len({table.parts[each].value_column if each in table.parts else each for each in columns}) > 1


def option_for(table: Table, quantity: str, column: int, unit: str = "") -> str:
    """The `--column` that would take this one, ready to be pasted into a shell."""
    header, meaning = table.headers[column], table.meanings[column]
    if table.named(meaning) == [column] and len(meaning) <= _MAX_QUOTED:
        header = meaning
    header = table.aliases.get(column, header)
    is_unique = not _are_several(table, table.named(header))
    return "--column " + shlex.quote(f"{quantity}={header if is_unique else f'#{column + 1}'}{unit and ':'}{unit}")


def candidates(table: Table, named: dict[str, str], subject: names.Subject, never: Collection[int]) -> list[Candidate]:
    """`never` holds the columns that are known to be something else."""
    named = {
        quantity: text for quantity, text in named.items() if quantity != TIME and names.subject_of(quantity) == subject
    }
    found = [
        each for quantity, text in named.items() if text.lower() != "none" for each in _named(table, quantity, text)
    ]
    taken = {candidate.column for candidate in found}
    settled = set(named)
    if settled & SALINITIES:
        settled |= SALINITIES
    for column, meaning in enumerate(table.meanings):
        sibling, implied = _IMPLIED_UNITS.get(meaning.lower(), ("", ""))
        unit_row = table.units[column]
        if not unit_row and sibling in map(str.lower, table.headers):
            unit_row = implied
        match = names.recognise(meaning, unit_row, subject)
        if match is None or match.name.quantity in settled or column in taken or column in never:
            continue
        is_parameter = table.is_long and column in table.parts
        if not (is_parameter and match.name.datum == "Depth"):  # which may be a sample's, or the bottom's
            is_summary = is_parameter and bool(re.search(r"average|mean", meaning, re.I))
            found.append(
                Candidate(match.name.quantity, column, match.unit, match.rank + is_summary, match.name.datum, False)
            )
    return found


def _named(table: Table, quantity: str, text: str) -> list[Candidate]:
    """Several, for a parameter whose rows are in several units."""
    for header, unit in ((text, ""), text.rpartition(":")[::2]):
        fits = table.named(header)
        if _are_several(table, fits):
            option = option_for(table, quantity, fits[0])
            raise UserError(f"several columns are named {header!r}; choose by its place, as in {option}")
        if fits:
            _refuse_if_another(table, quantity, fits[0], header)
            found = [_candidate(table, quantity, column, unit) for column in fits]
            fitting = [
                each for each in found if unit_key(each.unit) in ("", *names.QUANTITIES[each.quantity].conversions)
            ]
            return fitting or found
        _refuse_if_mixed(table, quantity, header)
    raise UserError(f"--column {quantity}={text}: there is no such column. The columns are {table.listing()}")


def _candidate(table: Table, quantity: str, column: int, unit: str) -> Candidate:
    meaning = table.meanings[column]
    unit = unit or names.unit_in(meaning, table.units[column], quantity)
    if quantity == "salinity" and unit_key(unit) in VARIABLES["conductivity"].conversions:
        match = names.recognise(meaning, unit)
        is_specific = match.name.quantity == "specific_conductance" if match else "sp" in meaning.lower()
        quantity = "specific_conductance" if is_specific else "conductivity"
    return Candidate(quantity, column, unit, 0, "", True)


def _refuse_if_mixed(table: Table, quantity: str, header: str) -> None:
    """The user has named the value column of a table with several parameters."""
    parts = {
        c: part
        for c, part in table.parts.items()
        if table.own_headers[part.value_column].lower() == header.strip().lower()
    }
    if parts:
        parameter_column = next(iter(parts.values())).parameter_column
        by = "its rows' series" if parameter_column is None else repr(table.own_headers[parameter_column])
        raise UserError(
            f"{header!r} holds several measurements, told apart by {by}: "
            f"{', '.join(list(dict.fromkeys(table.headers[column] for column in parts))[:30])}. "
            f"Name one, as in {hint_for(table, [quantity], parts)}"
        )


def _akin(quantity: str) -> set[str]:
    return next((each for each in (SALINITIES, {"do_mgl", "do_percent"}) if quantity in each), {quantity})


def _refuse_if_another(table: Table, quantity: str, column: int, header: str) -> None:
    """The user has named the value column of a table with one parameter."""
    parameter = table.meanings[column]
    suggested = names.quantities_within(parameter)
    is_by_parameter = header.lower() == parameter.lower() or parameter == table.headers[column]
    if suggested and not suggested & _akin(quantity) and not is_by_parameter:
        option = "--column " + shlex.quote(f"{quantity}={parameter}")
        raise UserError(f"{header!r} holds {parameter!r}, which does not look like {quantity}. If it is, give {option}")


def hint_for(table: Table, quantities: Collection[str], among: Collection[int]) -> str:
    """The `--column` for a parameter whose words suggest one of the quantities; or else its form."""
    for quantity in quantities:
        fitting = [column for column in among if quantity in names.quantities_within(table.meanings[column])]
        if exact := [column for column in fitting if names.quantities_of(table.meanings[column])] or fitting:
            return option_for(table, quantity, exact[0])
    return f"--column {next(iter(quantities)) if len(quantities) == 1 else 'VARIABLE'}=PARAMETER"
