"""What the functions share: their sources, and the options for reading them."""

import logging
import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypedDict, cast

import numpy as np
import pandas as pd

from reefcast.core.series import HourlySeries
from reefcast.errors import UserError
from reefcast.forecast.astronomy import Position
from reefcast.presence import is_present
from reefcast_trainer.files.columns import parse_column_options
from reefcast_trainer.files.depths import parse_depth
from reefcast_trainer.files.readings import ReadOptions
from reefcast_trainer.files.record import CleanRecord, read_record
from reefcast_trainer.files.sources import Source
from reefcast_trainer.files.weather import hours_off_noon, read_weather
from reefcast_trainer.files.zones import parse_zone

log = logging.getLogger("reefcast_trainer")
File = str | os.PathLike[str]
Data = pd.DataFrame | File | Sequence[pd.DataFrame | File]
_MAX_HOURS_OFF_NOON = 2.5


class Reading(TypedDict, total=False):
    """The options for reading files, as docs/files.md describes them."""

    tz: str | None
    column: Mapping[str, str] | Sequence[str] | str  # {"temperature": "Temp:F"}, or ["temperature=Temp:F"]
    date_order: str | None
    station: Sequence[str] | str
    depth: float | str | None


def _listed(given: Sequence[str] | str | None) -> list[str]:
    return [given] if isinstance(given, str) else list(given or [])


def read_options(given: Reading) -> ReadOptions:
    if unknown := given.keys() - Reading.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {unknown.pop()!r}")
    if given.get("date_order") not in (None, "mdy", "dmy", "ymd"):
        raise UserError("date_order must be mdy, dmy or ymd")
    column = given.get("column")
    named = [f"{name}={header}" for name, header in column.items()] if isinstance(column, Mapping) else _listed(column)
    zone = parse_zone(str(tz)) if (tz := given.get("tz")) else None
    depth = None if given.get("depth") is None else parse_depth(str(given["depth"]))
    stations = tuple(_listed(given.get("station")))
    return ReadOptions(zone, parse_column_options(named), given.get("date_order"), stations, depth=depth)


def sources_in(data: Data) -> list[Source]:
    is_several = isinstance(data, Iterable) and not isinstance(data, pd.DataFrame | pd.Series | str)
    sources = [_source(each) for each in (cast(Iterable[object], data) if is_several else [data])]
    if not sources:
        raise UserError("no file or table was given; check the folder, or the pattern that should find them")
    return sources


def weather_sources_in(data: Data | None) -> list[Source]:
    return [] if data is None else sources_in(data)


def _source(given: object) -> Source:
    if isinstance(given, pd.DataFrame | pd.Series):
        return pd.DataFrame(given)
    if not isinstance(given, str | os.PathLike):
        raise UserError(f"give a file's name or a pandas table, and not {type(given).__name__}")
    check_exists(Path(given))
    return Path(given)


def check_exists(path: Path) -> None:
    if not is_present(path):
        remedy = "check the pattern, or in Python expand it with `glob`" if "*" in str(path) else "check the name"
        raise UserError(f"{path}: No such file or directory; {remedy}")


def paths_in(*sources: Source) -> list[Path]:
    return [each for each in sources if isinstance(each, Path)]


def checked_position(position: Position | None) -> Position | None:
    if position is None:
        return None
    is_pair = np.shape(position) == (2,) and np.issubdtype(np.asarray(position).dtype, np.number)
    if not (is_pair and abs(position[0]) <= 90 and abs(position[1]) <= 180):
        raise UserError("position must be (north, east) in degrees, such as (37.22, -76.39)")
    return float(position[0]), float(position[1])


def cleaned_record(sources: Sequence[Source], options: ReadOptions) -> CleanRecord:
    record = read_record(sources, options, log.info).cleaned()
    log.info(f"dropped: {record.failed_hourly_values} hourly values that failed quality control")
    return record


def weather_for(
    water: HourlySeries, sources: Sequence[Source], options: ReadOptions, position: Position | None
) -> HourlySeries | None:
    if not sources:
        return None
    weather = read_weather(sources, options, log.info)
    covered = np.isin(water.hours, weather.hours)
    if not covered.any():
        raise UserError("the weather has none of the record's hours; get the weather of the same period")
    log.info(f"The weather covers {covered.mean():.0%} of the record's hours")
    if position and abs(late_h := hours_off_noon(weather, position[1])) > _MAX_HOURS_OFF_NOON:
        problem = f"its sunlight peaks {late_h:+.0f} hours from noon at --position; check that, and its time zone"
        warnings.warn(problem, stacklevel=3)
    return weather
