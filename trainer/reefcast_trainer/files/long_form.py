"""Tables that say in their rows what a value is: with a column of parameters, or of units, or both.

Each parameter and unit becomes a column of its own, which is empty in the other rows.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from reefcast.core.arrays import Array
from reefcast.core.units import unit_key
from reefcast.errors import UserError
from reefcast_trainer.files import names
from reefcast_trainer.files.table import Cells, Part, Table

# Patterns for a header's `unit_key`. Of a tuple, the first that the table has is taken.
_VALUE = re.compile(
    r"(result)?(measured?|data|obs|observed|numeric|sample)?(value|val|result)(valeur)?|resultmeasure|data|state|reading|"
    r"measurement|valeur|valor|valore|(mess)?wert|(numerieke)?waarde"
)
_PARAMETER = (
    r"entityid|field|sensortype|channel|(result)?characteristic(name)?|(param(eter|etre|etro)?|variable)+(name|nm|label)?",
    r"(param(eter)?|parm|variable|usgsp)(code|cd|id)|analyte(name)?|determinand(label|name)?|constituent|observedproperty",
    r"description|measure|measurement(name|type)?|metric|quantity|indicator|topic|sensor(name)?|grootheidomschrijving",
)
_UNIT = re.compile(
    r"(result|value|measure|data|variable|parameter|determinand)*(units?|uom|unite|unidad|einheit|eenheid)"
    r"(ofmeasure(ment)?|code|cd|name|label|abbreviation|symbol)?"
)
_SERIES = re.compile(r"timeseriesid|statisticid|sensornumber")  # two of one parameter, such as top and bottom
_MAX_PARTS = 2000
_MAX_CELLS = 60_000_000
_UNIT_ABOVE = re.compile(
    r"(?im)^[\W_]*(?:(?:value|data|ts)[ _])?units?(?:[ _]?symbol| of measure\w*)?\s*[:=,;\t][\W_]*?(\w[^,;\t\r\n\"]*|%)"
)
_PARAMETER_ABOVE = re.compile(r"(?im)^[\W_]*(?:value )?parameter(?:[ _]?name)?\s*[:=,;\t]\W*(\w[^;\t\r\n\"]*?)[,\s]*$")


@dataclass(frozen=True)
class _Widened(Table):
    source: Table | None = None
    groups: dict[int, Array] | None = None  # by value column: the part that each row belongs to

    def read(self, columns: set[int]) -> tuple[dict[int, Cells], int]:
        assert self.source and self.groups
        parts = {column: self.parts[column] for column in columns & self.parts.keys()}
        cells, misaligned = self.source.read((columns - parts.keys()) | {part.value_column for part in parts.values()})
        for column, part in parts.items():
            texts, codes = cells[part.value_column]
            if len(codes) * len(parts) > _MAX_CELLS:
                raise UserError(f"its rows times its parameters are over {_MAX_CELLS:,}; split it into several files")
            own, distinct = pd.factorize(np.where(self.groups[part.value_column] == part.group, codes, -1))
            cells[column] = Cells(texts.iloc[distinct].where(distinct >= 0, "").reset_index(drop=True), own)
        return {column: cells[column] for column in columns}, misaligned

    def series_of_rows(self) -> Array | None:
        return next(iter((self.groups or {}).values()), None)


def _find(keys: dict[int, str], pattern: str | re.Pattern[str]) -> list[int]:
    return [column for column, key in keys.items() if re.fullmatch(pattern, key)]


def _value_column(table: Table, keys: dict[int, str], named: Collection[str]) -> int | None:
    """Or the one column that the user named, if its header says nothing of its own."""
    if known := _find(keys, _VALUE):
        return min(known, key=lambda column: ("val" not in keys[column], column))
    wanted = {column for text in named for header in (text, text.rpartition(":")[0]) for column in table.named(header)}
    unknown = [column for column in wanted if not names.is_known(table.headers[column])]
    return unknown[0] if len(wanted) == len(unknown) == 1 else None


def _own_unit_column(keys: dict[int, str], column: int) -> int | None:
    """As `Temp_unit`, or a bare `Unit` to the right of it."""
    own = _find(keys, re.escape(keys[column]) + r"(units?|uom)")
    return own[0] if own else column + 1 if _UNIT.fullmatch(keys.get(column + 1, "")) else None


def _labels(cells: Cells | None, count: int) -> "pd.Series[str]":
    return pd.Series(cells.texts.to_numpy(object)[cells.codes] if cells else [""] * count, dtype=str)


def _split(table: Table, value: int, by: list[int | None]) -> tuple[Array, pd.DataFrame]:
    """Each row's group, and each group's parameter, unit and series."""
    cells, _ = table.read({value, *(column for column in by if column is not None)})
    count = len(cells[value].codes)
    rows = pd.DataFrame(
        {key: _labels(cells.get(-1 if c is None else c), count) for key, c in zip(("parameter", "unit", "series"), by)}
    )
    if by[0] is not None and re.search(r"code|cd", table.headers[by[0]], re.I):  # a spreadsheet drops USGS's zeros
        rows["parameter"] = rows.parameter.mask(rows.parameter.str.fullmatch(r"\d{1,5}"), rows.parameter.str.zfill(5))
    has_number = ~np.isnan(cells[value].numbers())
    groups = rows[has_number].groupby(list(rows.columns), sort=False).ngroup()
    found = rows[has_number].drop_duplicates(ignore_index=True)
    if len(found) > _MAX_PARTS:
        raise UserError(f"it has over {_MAX_PARTS} parameters; export only those that are wanted")
    for _, own in found.groupby("parameter"):  # people write a unit once, or leave it off a few rows
        units = own.unit[own.unit != ""]
        if len(units):
            found.loc[own.index[own.unit == ""], "unit"] = (
                units.iloc[0] if units.map(unit_key).nunique() == 1 else "unstated"
            )
    of_row = np.full(count, -1)
    of_row[has_number] = groups
    return of_row, found


def _with_title(table: Table, value: int | None) -> Table:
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


def widened(table: Table, named: Collection[str], time_columns: Collection[int]) -> Table:
    """`named` holds what the user gave for each `--column`."""
    keys = {column: unit_key(header) for column, header in enumerate(table.headers) if column not in time_columns}
    value = _value_column(table, keys, named)
    table = _with_title(table, value)
    splits: dict[int, list[int | None]] = {}
    for column in keys.keys() - {value}:
        if (unit := _own_unit_column(keys, column)) is not None and names.is_known(table.headers[column]):
            splits[column] = [None, unit, None]
    if value is not None:
        others = {column: key for column, key in keys.items() if column != value}
        parameter = next((found[0] for pattern in _PARAMETER if (found := _find(others, pattern))), None)
        units = [_own_unit_column(keys, value), *_find(others, _UNIT)]
        unit = next((column for column in units if column is not None), None)
        if parameter is not None or unit is not None:
            splits = {value: [parameter, unit, next(iter(_find(others, _SERIES)), None)]} | (
                {} if parameter is not None else splits
            )
    elif not splits and len(known := [c for c in keys if names.is_known(table.headers[c])]) == 1 and _find(keys, _UNIT):
        splits[known[0]] = [None, _find(keys, _UNIT)[0], None]
    return _with_parts(table, splits) if splits else table


def _with_parts(table: Table, splits: dict[int, list[int | None]]) -> Table:
    headers, units, meanings = list(table.headers), list(table.units), list(table.meanings)
    parts = {}
    groups = {}
    for value, by in splits.items():
        groups[value], found = _split(table, value, by)
        has_namesake = found.groupby("parameter").series.transform("nunique") > 1
        labels = found.parameter.mask(has_namesake, found.parameter + " " + found.series)
        for group, (parameter, unit, label) in enumerate(zip(found.parameter, found.unit, labels)):
            parts[len(headers)] = Part(value, group, by[0], is_one_of_several=labels.nunique() > 1)
            headers.append(label.strip() if labels.nunique() > 1 else table.headers[value])
            meanings.append(parameter or table.meanings[value])
            units.append(unit or table.units[value])
        for column in (value, *by):
            if column is not None:
                headers[column] = meanings[column] = ""
    copy = _Widened(**vars(table), source=table, groups=groups)
    return replace(copy, headers=headers, units=units, meanings=meanings, parts=parts, written_headers=table.headers)
