"""CSV, in which no text can run as a spreadsheet's formula."""

import csv
import io
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import islice

import numpy as np

from reefcast.core.arrays import Array
from reefcast.core.times import iso
from reefcast.outlets.series import KNOWN_CHANNELS, Row, Series

_ROWS_AT_A_TIME = 1000


def as_text(cell: str) -> str:
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell


def hour_labels(hours: Array) -> Array:
    """ISO 8601 times, in the shape of `hours`."""
    labels: Array = np.datetime_as_string(hours.astype("datetime64[h]"), unit="s", timezone="UTC")
    return labels


def _cell(value: object) -> object:
    if isinstance(value, str):
        return as_text(value)
    return iso(value.timestamp()) if isinstance(value, datetime) else value


def rows_as_csv(rows: Iterable[Row]) -> Iterator[str]:
    """In pieces, so that years need no more memory than a day."""
    remaining = iter(rows)
    while batch := list(islice(remaining, _ROWS_AT_A_TIME)):
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(map(_cell, row) for row in batch)
        yield text.getvalue()


def _cells(header: str, values: Array) -> list[str]:
    """Sondes repeat a few thousand values, so each is formatted once."""
    distinct, where = np.unique(values, return_inverse=True)
    if values.dtype == object:
        texts = [next(rows_as_csv([[text]]))[:-1] if text else "" for text in distinct]
    else:
        digits = 8 if header in KNOWN_CHANNELS else 15  # another channel may be a count, or a time
        texts = ["" if np.isnan(value) else f"{value + 0:.{digits}g}" for value in distinct]
    cells: list[str] = np.array(texts, object)[where].tolist()
    return cells


def series_as_csv(series: Series) -> Iterator[str]:
    """The plain CSV: `time`, and a column for each channel."""
    table = series.flat()
    yield from rows_as_csv([["time", *table]])
    columns = [np.datetime_as_string(series.times(), timezone="UTC").tolist(), *map(_cells, table, table.values())]
    yield "\n".join([*map(",".join, zip(*columns)), ""])
