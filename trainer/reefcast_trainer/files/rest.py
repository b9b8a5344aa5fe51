"""All that a table holds besides the values that are used: other channels, its own flags, and what those reject."""

import re

import numpy as np

from reefcast.core.arrays import Array
from reefcast.core.units import unit_key
from reefcast.core.variables import FORECAST_VARIABLES
from reefcast.outlets.series import extra_header
from reefcast_trainer.files import names
from reefcast_trainer.files.columns import MISSING_NUMBERS, ChosenColumn
from reefcast_trainer.files.table import Cells, Table

Rest = dict[tuple[str, str], Array]  # by header and datum: numbers, or else texts as objects
REJECTED_BY_FILE = "rejected {}"
SUSPECTED_BY_FILE = "suspect {}"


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


def rest_of(table: Table, chosen: list[ChosenColumn], cells: dict[int, Cells], used: set[int | None]) -> Rest:
    rest = {}
    for source, _, values, rejected, is_suspect in chosen:
        if source.quantity in FORECAST_VARIABLES and source.flag_column is not None:
            rest[f"{source.quantity}_source_flag", source.datum] = _texts(cells[source.flag_column])
            rest[REJECTED_BY_FILE.format(source.quantity), source.datum] = rejected
            rest[SUSPECTED_BY_FILE.format(source.quantity), source.datum] = np.where(is_suspect, values, np.nan)
    converted = {
        i
        for s in chosen
        if s.source.quantity not in FORECAST_VARIABLES
        for i in (s.source.column, s.source.flag_column)
    }
    for column in sorted(cells.keys() - (used - converted)):
        numbers = cells[column].numbers()
        texts = _texts(cells[column])
        is_channel = (
            np.count_nonzero(~np.isnan(numbers))
            > np.count_nonzero((cells[column].texts != "")[cells[column].codes]) / 2
        )
        header = _header_of(table, column)
        while (header, "") in rest:
            header += "_2"
        rest[header, ""] = np.where(np.isin(numbers, MISSING_NUMBERS), np.nan, numbers) if is_channel else texts
    return rest
