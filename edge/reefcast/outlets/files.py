"""Choosing the format by the suffix. The libraries for Parquet and NetCDF load only when they are asked for."""

import importlib.util
import warnings
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Literal

from reefcast.core.series import HourlySeries
from reefcast.core.variables import FORECAST_VARIABLES
from reefcast.durable import check_destination, replacing
from reefcast.errors import UserError, install_advice
from reefcast.outlets.csv_file import rows_as_csv, series_as_csv
from reefcast.outlets.series import Row, Series, Site

Format = Literal["CSV", "Parquet", "NetCDF"]
FORMATS: dict[str, Format] = {".csv": "CSV", ".txt": "CSV", "": "CSV", ".parquet": "Parquet", ".nc": "NetCDF"}
FLAT: Collection[Format] = ("CSV", "Parquet")  # for a table that is not one series in time
_LIBRARIES = {"Parquet": "pyarrow", "NetCDF": "netCDF4"}


def format_of(path: Path, allowed: Collection[Format] = ("CSV", "Parquet", "NetCDF")) -> Format:
    found = FORMATS.get(path.suffix.lower())
    if found is None or found not in allowed:
        suffixes = [suffix for suffix in (".csv", ".parquet", ".nc") if FORMATS[suffix] in allowed]
        raise UserError(f"cannot write {path} as {path.suffix}; end its name in {' or '.join(suffixes)}")
    if found in _LIBRARIES and importlib.util.find_spec(_LIBRARIES[found]) is None:
        raise UserError(
            f"{found} needs {_LIBRARIES[found]}. {install_advice('files')}. "
            "Or write a .csv here, and convert it with `reefcast clean --raw` on a workstation"
        )
    return found


def check_table(path: Path, *inputs: Path, allowed: Collection[Format] = ("CSV", "Parquet", "NetCDF")) -> None:
    """Fail before the work, not after it."""
    check_destination(path, *inputs)
    format_of(path, allowed)


def weather_beside(path: Path) -> Path:
    """Where the weather goes that belongs to a record of water."""
    return path.with_name(f"{path.stem}.weather{path.suffix or '.csv'}")


def _write_text(path: Path, pieces: Iterable[str]) -> None:
    with replacing(path) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        file.writelines(pieces)


def write_rows(path: Path, rows: Iterable[Row]) -> None:
    """The first row is the header."""
    if format_of(path, FLAT) == "CSV":
        _write_text(path, rows_as_csv(rows))
    else:
        from reefcast.outlets import parquet_file

        with replacing(path) as draft:
            parquet_file.write_rows(draft, rows)


def warn_if_unplaced(path: Path, site: Site) -> None:
    if site.position is None:
        warnings.warn(f"{path} has no position, which ERDDAP needs. docs/outlets.md says how to give one", stacklevel=2)


def write_series(path: Path, series: Series, site: Site | None = None) -> None:
    kind = format_of(path)
    if kind == "CSV":
        _write_text(path, series_as_csv(series))
    elif kind == "Parquet":
        from reefcast.outlets import parquet_file

        with replacing(path) as draft:
            parquet_file.write_series(draft, series)
    else:
        from reefcast.outlets import netcdf_file

        site = site or Site(path.stem, None)
        with replacing(path) as draft:
            netcdf_file.write_series(draft, series, site)
        warn_if_unplaced(path, site)


def write_hourly(
    path: Path, hourly: HourlySeries, names: Sequence[str] = FORECAST_VARIABLES, site: Site | None = None
) -> None:
    write_series(path, Series.of_hours(hourly, names), site)
