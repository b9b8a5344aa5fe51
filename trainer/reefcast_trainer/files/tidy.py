"""A record as `clean` writes it."""

import numpy as np
import pandas as pd

from reefcast.core.arrays import Array
from reefcast.core.flags import FAIL, MISSING, NOT_EVALUATED, SUSPECT, flags_of
from reefcast.core.series import HourlySeries, ReadingSeries
from reefcast.core.times import HOUR_S
from reefcast.core.variables import FORECAST_VARIABLES
from reefcast.outlets.series import Column, Series
from reefcast.quality.hourly import hourly_values, resample
from reefcast_trainer.files.record import Record
from reefcast_trainer.files.rest import REJECTED_BY_FILE, SUSPECTED_BY_FILE

_VERDICTS = (REJECTED_BY_FILE.format(""), SUSPECTED_BY_FILE.format(""))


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


def _flagged(header: str, values: "pd.Series[float]", checks: "pd.Series[float]", rest: pd.DataFrame) -> Column:
    """A value that the file's own flags reject is kept too, and fails."""
    rejected, suspected = (
        rest[key] if key in rest else pd.Series(np.nan, rest.index)
        for key in (REJECTED_BY_FILE.format(header), SUSPECTED_BY_FILE.format(header))
    )
    flags = checks.where(values.notna(), FAIL).where(values.notna() | rejected.notna(), MISSING)
    flags = flags.mask(suspected.notna() & (flags < SUSPECT), SUSPECT)
    return Column(header, values.fillna(rejected).to_numpy(float), flags.to_numpy(int))


def every_reading(record: Record) -> Series:
    assert record.rest is not None
    times_s = np.union1d(record.readings.times_s, record.rest.index)
    used = pd.DataFrame(record.readings.values, record.readings.times_s).reindex(times_s, columns=FORECAST_VARIABLES)
    checks = pd.DataFrame(_flags(record), record.readings.times_s).reindex(times_s, columns=FORECAST_VARIABLES)
    rest = record.rest.reindex(times_s)
    columns = [_flagged(name, used[name], checks[name], rest) for name in FORECAST_VARIABLES]
    unchecked = pd.Series(float(NOT_EVALUATED), times_s)
    for header in [each for each in rest.columns if not each.startswith(_VERDICTS)]:
        cells = rest[header]
        if not pd.api.types.is_float_dtype(cells):  # it may be numbers in one file and text in another
            columns.append(Column(header, cells.fillna("").astype(str).to_numpy(object)))
        elif REJECTED_BY_FILE.format(header) in rest:
            columns.append(_flagged(header, cells, unchecked, rest))
        else:
            columns.append(Column(header, cells.to_numpy(float)))
    return Series(times_s, [each for each in columns if _has_values(each)], shows_flags=True)


def _has_values(column: Column) -> bool:
    return bool((column.values != "").any() if column.values.dtype == object else (~np.isnan(column.values)).any())
