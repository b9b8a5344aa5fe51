"""Tables that say in their rows what a value is: with a column of parameters, or of units, or both.

Each parameter and unit becomes a column of its own, which is empty in the other rows.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from reefcast.core.arrays import Array
from reefcast.core.units import unit_key
from reefcast.errors import UserError
from reefcast_trainer.files import names
from reefcast_trainer.files.stated_units import UNIT_HEADER, unit_columns, with_title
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
_SERIES = re.compile(r"timeseriesid|statisticid|sensornumber")  # two of one parameter, such as top and bottom
_MAX_PARTS = 2000
_MAX_TRIED = 20
_MAX_CELLS = 60_000_000


class _Keys(NamedTuple):
    """The columns that say what a row's value is."""

    parameter: int | None
    unit: int | None
    series: int | None = None
    station: int | None = None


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
    unknown = [column for column in wanted if not names.quantities_of(table.headers[column])]
    return unknown[0] if len(wanted) == len(unknown) == 1 else None


def _parameter_column(table: Table, keys: dict[int, str]) -> int | None:
    """By its header; or else by what it holds."""
    if by_header := [column for pattern in _PARAMETER for column in _find(keys, pattern)]:
        return by_header[0]
    for column, key in keys.items():
        sample = table.sample_of(column)
        is_other = names.STATION.fullmatch(key) or UNIT_HEADER.fullmatch(key) or len(sample) < len(table.sample)
        distinct = [] if is_other else [text for text in dict.fromkeys(sample) if not text[0].isdigit()][:_MAX_TRIED]
        if distinct and sum(bool(names.quantities_within(text)) for text in distinct) >= len(distinct) / 2:
            return column
    return None


def _kinds_of_row(cells: dict[int, Cells], value: int, by: _Keys) -> tuple[Array, pd.DataFrame]:
    """Each row's kind; and each kind's keys, and whether its value is a number. Rows are many, and kinds are few."""
    keys = {key: cells[column] for key, column in by._asdict().items() if column is not None}
    rows = pd.DataFrame({key: each.codes for key, each in keys.items()})
    rows["has_number"] = ~np.isnan(cells[value].numbers())
    by_kind = rows.groupby(list(rows.columns), sort=False)
    kinds = by_kind.head(1).reset_index(drop=True)
    for key in by._fields:
        kinds[key] = keys[key].texts.str.replace("\xa0", " ").array[kinds[key].to_numpy()] if key in keys else ""
    return by_kind.ngroup().to_numpy(), kinds


def _split(table: Table, value: int, by: _Keys) -> tuple[Array, pd.DataFrame]:
    """Each row's group, and each group's parameter, unit and series."""
    cells, _ = table.read({value, *(column for column in by if column is not None)})
    kind_of_row, kinds = _kinds_of_row(cells, value, by)
    header = "" if by.parameter is None else unit_key(table.headers[by.parameter])
    if re.search(r"code|cd", header):  # a spreadsheet drops USGS's zeros
        is_code = kinds.parameter.str.fullmatch(r"\d{1,5}")
        kinds["parameter"] = kinds.parameter.mask(is_code, kinds.parameter.str.zfill(5))
    elif header == "sensortype":  # CDEC's, where the water's is TEMP W
        kinds["parameter"] = kinds.parameter.replace("TEMP", "AIR TEMP")
    if by.series is not None:  # each station numbers its own
        are_several = kinds.groupby(["station", "parameter"]).series.transform("nunique") > 1
        kinds["series"] = kinds.series.where(are_several, "")
    measured = kinds.loc[kinds.has_number, ["parameter", "unit", "series"]]
    groups = measured.groupby(list(measured.columns), sort=False).ngroup()
    found = measured.drop_duplicates(ignore_index=True)
    if len(found) > _MAX_PARTS:
        raise UserError(f"it has over {_MAX_PARTS} parameters; export only those that are wanted")
    for _, own in found.groupby("parameter"):  # people write a unit once, or leave it off a few rows
        units = own.unit[own.unit != ""]
        if len(units):
            found.loc[own.index[own.unit == ""], "unit"] = (
                units.iloc[0] if units.map(unit_key).nunique() == 1 else "unstated"
            )
    return groups.reindex(kinds.index, fill_value=-1).to_numpy()[kind_of_row], found


def _is_long(table: Table, parameter: int, named: Collection[str]) -> bool:
    """A wide table may happen to have a `Reading` and a `Sensor` beside its measurements."""
    matches = (names.recognise(header, unit) for header, unit in zip(table.headers, table.units))
    if not any(match and match.name.datum != "Depth" for match in matches):
        return True
    parameters = table.read({parameter})[0][parameter].texts.iloc[:_MAX_PARTS]
    wanted = {text.partition(":")[0].lower() for text in named}
    return any(names.quantities_within(text) or text.lower() in wanted for text in parameters)


def widened(table: Table, named: Collection[str], time_columns: Collection[int]) -> Table:
    """`named` holds what the user gave for each `--column`."""
    keys = {column: unit_key(header) for column, header in enumerate(table.headers) if column not in time_columns}
    value = _value_column(table, keys, named)
    table = with_title(table, value)
    others = {column: key for column, key in keys.items() if column != value}
    splits = {column: _Keys(None, unit) for column, unit in unit_columns(table, others).items()}
    if value is not None:
        parameter = _parameter_column(table, others)
        units = [*_find(others, re.escape(keys[value]) + "(units?|uom)"), *_find(others, UNIT_HEADER)]
        unit = value + 1 if value + 1 in units else next(iter(units), None)
        series, station = (next(iter(_find(others, pattern)), None) for pattern in (_SERIES, names.STATION))
        if parameter is not None and _is_long(table, parameter, named):
            splits = {value: _Keys(parameter, unit, series, station)}
        elif unit is not None:
            splits = {column: by for column, by in splits.items() if by.unit != unit or column == unit - 1}
            splits[value] = _Keys(None, unit, series, station)
    return _with_parts(table, splits) if splits else table


def _with_parts(table: Table, splits: dict[int, _Keys]) -> Table:
    headers, units, meanings = list(table.headers), list(table.units), list(table.meanings)
    aliases = dict(table.aliases)
    parts = {}
    groups = {}
    for value, by in splits.items():
        groups[value], found = _split(table, value, by)
        labels = found.parameter + " " + found.series
        are_several = labels.nunique() > 1
        for group, (parameter, unit, label) in enumerate(zip(found.parameter, found.unit, labels)):
            parts[len(headers)] = Part(value, group, by.parameter)
            if value in aliases and not are_several:
                aliases[len(headers)] = aliases[value]
            headers.append(label.strip() if are_several else table.headers[value])
            meanings.append(parameter or table.meanings[value])
            units.append(unit or table.units[value])
        for column in (value, by.parameter, by.unit, by.series):
            if column is not None:
                headers[column] = meanings[column] = ""
                aliases.pop(column, None)
    copy = _Widened(**vars(table), source=table, groups=groups)
    return replace(
        copy,
        headers=headers,
        units=units,
        meanings=meanings,
        aliases=aliases,
        parts=parts,
        written_headers=table.headers,
    )
