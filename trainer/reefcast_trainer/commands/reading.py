"""`reefcast clean`, and the options that every file-reading command shares with it."""

from argparse import Namespace

import numpy as np

from reefcast.core.series import HourlySeries
from reefcast.durable import check_destination
from reefcast.errors import UserError
from reefcast.plain_csv import write_plain_csv
from reefcast.quality.hourly import resample
from reefcast_trainer.files.columns import parse_column_options
from reefcast_trainer.files.readings import ReadOptions
from reefcast_trainer.files.record import CleanRecord, Record, read_record
from reefcast_trainer.files.weather import hours_off_noon, read_weather
from reefcast_trainer.files.zones import parse_zone

_MAX_HOURS_OFF_NOON = 2.5


def read_options(arguments: Namespace) -> ReadOptions:
    zone = parse_zone(arguments.tz) if arguments.tz else None
    return ReadOptions(zone, parse_column_options(arguments.column), arguments.date_order, tuple(arguments.station))


def read_files(arguments: Namespace) -> Record:
    if "out" in arguments:
        check_destination(arguments.out, *arguments.files)
    return read_record(arguments.files, read_options(arguments), print)


def read_cleaned(arguments: Namespace) -> CleanRecord:
    record = read_files(arguments).cleaned()
    print(f"dropped: {record.failed_hourly_values} hourly values that failed quality control")
    return record


def read_weather_for(water: HourlySeries, arguments: Namespace) -> HourlySeries | None:
    if arguments.weather is None:
        return None
    check_destination(arguments.out, arguments.weather)
    weather = read_weather(arguments.weather, read_options(arguments), print)
    covered = np.isin(water.hours, weather.hours)
    if not covered.any():
        raise UserError(f"{arguments.weather} has none of the record's hours; get the weather of the same period")
    print(f"The weather covers {covered.mean():.0%} of the record's hours")
    if arguments.position and abs(late_h := hours_off_noon(weather, arguments.position[1])) > _MAX_HOURS_OFF_NOON:
        print(f"Warning: its sunlight peaks {late_h:+.0f} hours from noon at --position; check that, and its time zone")
    return weather


def main(arguments: Namespace) -> None:
    write_plain_csv(arguments.out, resample(read_files(arguments).readings))
