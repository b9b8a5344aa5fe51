"""`reefcast.read`."""

from dataclasses import replace
from pathlib import Path
from typing import Unpack

import pandas as pd

from reefcast.forecast.astronomy import Position
from reefcast.outlets.files import check_table, format_of, write_series
from reefcast.outlets.series import Site
from reefcast_trainer.api.inputs import Data, File, Reading, checked_position, log, paths_in, read_options, sources_in
from reefcast_trainer.files.record import read_record
from reefcast_trainer.files.tidy import every_reading, hourly_values_of


def read(
    path: Data,
    *,
    raw: bool = False,
    out: File | None = None,
    position: Position | None = None,
    **reading: Unpack[Reading],
) -> pd.DataFrame:
    """Read one site's logger exports into a table, as `reefcast clean` does.

    Args:
        path: a file, a folder or a table; or several.
        raw: keep the logger's own times, its flags and its other channels, and add a QARTOD flag to each variable.
        out: also write the table, as .csv, .parquet or .nc.
        position: (north, east) in degrees, for a NetCDF file.
        reading: `tz`, `column`, `date_order`, `station` and `depth`, as the command's options.

    Returns:
        A table whose index is `time`, in UTC, with a column of hourly values for each variable, in its own unit.

    Raises:
        UserError: the message names the cause and the remedy.
    """
    sources = sources_in(path)
    position = checked_position(position)
    if out:
        check_table(Path(out), *paths_in(*sources))
    options = replace(read_options(reading), keeps_all=raw)
    record = read_record(sources, options, log.info)
    wants_flags = bool(out and format_of(Path(out)) == "NetCDF")
    series = every_reading(record) if raw else hourly_values_of(record, wants_flags)
    if out:
        write_series(Path(out), series, Site(record.station or Path(out).stem, position))
    return pd.DataFrame(series.flat(), pd.DatetimeIndex(series.times(), name="time", tz="UTC").as_unit("us"))
