"""All that a table holds besides the values that are used: other channels, its own flags, and what those reject."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from reefcast.core.arrays import Array
from reefcast.core.units import unit_key
from reefcast.core.variables import FORECAST_VARIABLES
from reefcast.outlets.series import extra_header
from reefcast_trainer.files import names
from reefcast_trainer.files.quality_codes import QualityColumns, judge
from reefcast_trainer.files.table import Cells, Table
from reefcast_trainer.files.values import MISSING_NUMBERS, MISSING_WORDS, ChosenColumn

Rest = dict[tuple[str, str], Array]  # by header and datum: numbers, or else texts as objects
# No header holds a tab.
REJECTED_BY_FILE = "rejected\t{}"
SUSPECTED_BY_FILE = "suspect\t{}"


def _texts(cells: Cells) -> Array:
    texts: Array = cells.texts.mask(cells.texts == "").to_numpy(object)[cells.codes]
    return texts


def _header_of(table: Table, column: int) -> str:
    """With its unit. One that could pass for a variable is marked, so that it stays unused if it is read again."""
    header, unit = table.headers[column], table.units[column].strip("()")
    if bracketed := re.fullmatch(r"(.*?)\s*[(\[]([^()\[\]]*)[)\]]", header):
        header, unit = bracketed[1], unit or bracketed[2]
    plain = f"{header} ({unit})" if unit else header
    could_pass = names.recognise(table.headers[column], table.units[column]) or names.recognise(plain)
    return extra_header(header, unit) if could_pass or unit_key(header) == "time" else plain


def _channel(cells: Cells) -> Array | None:
    """Its numbers, unless it is mostly text."""
    numbers = cells.numbers()
    is_given = ~cells.texts.str.fullmatch(MISSING_WORDS).to_numpy(bool)[cells.codes]
    if np.count_nonzero(~np.isnan(numbers)) < np.count_nonzero(is_given) / 2:
        return None
    return np.where(np.isin(numbers, MISSING_NUMBERS), np.nan, numbers)


def rest_of(
    table: Table, chosen: list[ChosenColumn], cells: dict[int, Cells], quality: QualityColumns, used: set[int | None]
) -> Rest:
    rest = {}
    taken = set(used)
    for source, _, values, rejected, is_suspect, *_ in chosen:
        if source.quantity not in FORECAST_VARIABLES:  # a conductivity, which is kept beside its salinity
            taken.discard(source.column)
        elif flag_columns := quality.of(source.column):
            rest[REJECTED_BY_FILE.format(source.quantity), source.datum] = rejected
            rest[SUSPECTED_BY_FILE.format(source.quantity), source.datum] = np.where(is_suspect, values, np.nan)
            judged = ~np.isnan(values) | ~np.isnan(rejected) | (source.column not in table.parts)
            flags = np.where(judged, _texts(cells[flag_columns[0]]), np.nan)
            rest[f"{source.quantity}_source_flag", source.datum] = flags
            taken.add(flag_columns[0])
    for column in sorted(cells.keys() - taken):
        header = _header_of(table, column)
        while (header, "") in rest:
            header += "_2"
        numbers = _channel(cells[column])
        rest[header, ""] = _texts(cells[column]) if numbers is None else numbers
        if numbers is not None and (flag_columns := tuple(quality.own(column))):
            verdicts = [judge(table.headers[each], cells[each], numbers) for each in flag_columns]
            is_bad = np.any([each.is_bad for each in verdicts], axis=0)
            is_suspect = np.any([each.is_suspect for each in verdicts], axis=0)
            rest[header, ""] = np.where(is_bad, np.nan, numbers)
            rest[REJECTED_BY_FILE.format(header), ""] = np.where(is_bad, numbers, np.nan)
            rest[SUSPECTED_BY_FILE.format(header), ""] = np.where(is_suspect, numbers, np.nan)
    return rest


def joined(parts: Sequence[tuple[Array, Rest]], datum: str) -> pd.DataFrame:
    """By time. A tide from another zero than `datum` becomes a channel of its own."""

    def name_for(header: str, own_datum: str) -> str:
        if own_datum in ("", datum):
            return header
        return header.replace("tide", own_datum if header.endswith("_flag") else extra_header(own_datum, "m"))

    frames = [pd.DataFrame({name_for(*key): cells for key, cells in rest.items()}, times_s) for times_s, rest in parts]
    return pd.concat(frames).groupby(level=0).first()
