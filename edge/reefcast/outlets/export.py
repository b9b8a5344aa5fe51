"""A buoy's readings to a file, for `export` on the buoy and `watch --export` ashore."""

from collections.abc import Iterator
from pathlib import Path

from reefcast.core.reading import Reading
from reefcast.errors import UserError
from reefcast.outlets.files import format_of, write_rows, write_series
from reefcast.outlets.series import Site, hourly_series, raw_rows, reading_series


def export(path: Path, readings: Iterator[Reading], site: Site, raw: bool) -> None:
    if raw and format_of(path) != "NetCDF":
        write_rows(path, raw_rows(readings))
        return
    series = (reading_series if raw else hourly_series)(readings)
    if not len(series.times_s):
        raise UserError(
            "no good reading has a trusted time; --raw exports them all, as CSV or Parquet. "
            "The buoy needs NTP, GPS or `rtc = true`"
        )
    write_series(path, series, site)
