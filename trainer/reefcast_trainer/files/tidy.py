"""A record as `clean` writes it."""

import numpy as np
import pandas as pd

from reefcast.core.arrays import Array
from reefcast.core.flags import FAIL, MISSING, SUSPECT, flags_of
from reefcast.core.series import HourlySeries, ReadingSeries
from reefcast.core.times import HOUR_S
from reefcast.core.variables import FORECAST_VARIABLES
from reefcast.outlets.series import Column, Series
from reefcast.quality.hourly import hourly_values, resample
from reefcast_trainer.files.record import Record
from reefcast_trainer.files.rest import REJECTED_BY_FILE, SUSPECTED_BY_FILE


def _flags(record: Record) -> dict[str, Array]:
    """By variable: what the buoy's checks say of each reading, or NaN where there is none."""
    checked = record.checked()[1]
    return {
        name: np.where(np.isnan(values), np.nan, flags_of(values, checked.reasons_in(name)))
        for name, values in record.readings.values.items()
    }


def hourly_values_of(record: Record, with_flags: bool) -> Series:
    """No value is left out for its flag. The checks are slow, so they are run only if the flags are wanted."""
    hourly: HourlySeries = resample(record.readings)
    if not with_flags:
        return Series.of_hours(hourly)
    flags = hourly_values(ReadingSeries(record.readings.times_s, _flags(record)), hourly.hours)
    columns = map(Column, FORECAST_VARIABLES, hourly.values.T, np.nan_to_num(flags, nan=MISSING).T)
    return Series(hourly.hours * HOUR_S, list(columns)).without_blanks()


def every_reading(record: Record) -> Series:
    """A value that the file's own flags reject is kept too, and fails."""
    assert record.rest is not None
    times_s = np.union1d(record.readings.times_s, record.rest.index)
    used = pd.DataFrame(record.readings.values, record.readings.times_s).reindex(times_s, columns=FORECAST_VARIABLES)
    checks = pd.DataFrame(_flags(record), record.readings.times_s).reindex(times_s, columns=FORECAST_VARIABLES)
    rest = record.rest.reindex(times_s)
    columns = []
    for name in FORECAST_VARIABLES:
        rejected, suspected = (
            rest.pop(key) if key in rest else pd.Series(np.nan, times_s)
            for key in (REJECTED_BY_FILE.format(name), SUSPECTED_BY_FILE.format(name))
        )
        values = used[name].fillna(rejected)
        flags = checks[name].fillna(FAIL).where(values.notna(), MISSING)
        flags = flags.mask(suspected.notna() & (flags < SUSPECT), SUSPECT)
        if values.notna().any():
            columns.append(Column(name, values.to_numpy(float), flags.to_numpy(int)))
    for header, cells in rest.dropna(axis=1, how="all").items():
        is_number = pd.api.types.is_float_dtype(cells)
        columns.append(Column(str(header), cells.to_numpy(float) if is_number else cells.fillna("").to_numpy(object)))
    return Series(times_s, columns, shows_flags=True)
