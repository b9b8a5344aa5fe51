"""Units that are stated apart from the header: above it, or in a column."""

import re
from dataclasses import replace

from reefcast.core.units import unit_key
from reefcast_trainer.files import names
from reefcast_trainer.files.table import Table

UNIT_HEADER = re.compile(
    r"(result|value|measure|data|variable|parameter|determinand)*(units?|uom|unite|unidad|einheit|eenheid)"
    r"(ofmeasure(ment)?|code|cd|name|label|abbreviation|symbol)?"
)
_UNIT_ABOVE = re.compile(
    r"(?im)^[\W_]*(?:(?:value|data|ts)[ _])?units?(?:[ _]?(?:symbol|name)| of measure\w*)?[\s\"]*[:=,;\t]"
    r"[\W_]*?(\w[^,;\t\r\n\"]*|%)"
)
_PARAMETER_ABOVE = re.compile(
    r"(?im)^[\W_]*(?:value )?parameter(?:[ _]?type)?(?:[ _]?name)?[\s\"]*[:=,;\t]\W*(\w[^;\t\r\n\"]*?)[,\s\"]*$"
)


def with_title(table: Table, value: int | None) -> Table:
    """What the lines above the header say: of the value column, or of any column by its name."""
    units, meanings = list(table.units), list(table.meanings)
    stated = _UNIT_ABOVE.search(table.title)
    unit = stated[1].strip() if stated else ""
    for column, header in enumerate(table.headers):
        match = names.recognise(header) or names.recognise(header, subject="weather")
        if column == value and not units[column]:
            units[column] = unit
        elif match and not match.unit and not units[column]:
            own = re.findall(
                rf"(?im)^\W*{re.escape(header)}\b.*?(?:[:=(\[,]|\bin\b)\s*([^:=(\[,\r\n]*\w)\W*$", table.title
            )
            conversions = names.QUANTITIES[match.name.quantity].conversions
            units[column] = next((each for each in [*own, unit] if unit_key(each) in conversions.keys() - {"1"}), "")
    if value is not None and (parameter := _PARAMETER_ABOVE.search(table.title)):
        meanings[value] = parameter[1]
    return replace(table, units=units, meanings=meanings)


def unit_columns(table: Table, keys: dict[int, str]) -> dict[int, int]:
    """Of a wide table: by a measurement whose header has no unit, the column that gives it."""
    measured = {column: named for column in keys if (named := names.quantities_of(table.headers[column]))}
    unitless = [column for column in measured if not names.states_unit(table.headers[column], table.units[column])]
    found: dict[int, int] = {}
    for unit, key in keys.items():
        if UNIT_HEADER.fullmatch(key):
            given = set(map(unit_key, table.sample_of(unit)))
            fitting = [c for c in unitless if any(given & names.QUANTITIES[q].conversions.keys() for q in measured[c])]
            owners = [unit - 1] if unit - 1 in unitless else unitless if len(measured) == 1 else fitting
        else:
            subject = re.fullmatch(r"(.+?)[ _.(]*(?:units?|uom)\)?", table.headers[unit], re.I)
            quantities = names.quantities_of(subject[1]) if subject else set()
            owners = [column for column in unitless if measured[column] & quantities]
            owners = [unit - 1] if unit - 1 in owners else owners
        found |= {column: unit for column in owners if column not in found}
    return found
