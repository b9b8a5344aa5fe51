"""Parquet, with the CSV's columns. Times are UTC timestamps, and a missing value is null."""

from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet

from reefcast.outlets.series import Row, Series

UTC_TIME = pa.timestamp("ms", "UTC")
_ROWS_AT_A_TIME = 50_000
# A column's first rows may all be empty, so they cannot show its type.
_TYPES = dict.fromkeys(["time", "since", "until", "issued_at"], UTC_TIME)
_TYPES |= {"value": pa.float64(), "probability": pa.float64(), "flag": pa.int8(), "warning": pa.int8()}
_TYPES |= {"time_trusted": pa.bool_()}


def write_series(path: Path, series: Series) -> None:
    columns = {name: pa.array(values, from_pandas=True) for name, values in series.flat().items()}
    pyarrow.parquet.write_table(pa.table({"time": pa.array(series.times()).cast(UTC_TIME)} | columns), path)


def write_rows(path: Path, rows: Iterable[Row]) -> None:
    remaining: Iterator[Row] = iter(rows)
    schema = pa.schema([(name, _TYPES.get(str(name), pa.string())) for name in next(remaining)])
    with pyarrow.parquet.ParquetWriter(path, schema) as writer:
        while batch := list(islice(remaining, _ROWS_AT_A_TIME)):
            writer.write_table(pa.table(list(map(list, zip(*batch))), schema=schema))
