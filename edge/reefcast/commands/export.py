"""`reefcast export`."""

import csv
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path

from reefcast.config import load_config
from reefcast.core.reading import Reading
from reefcast.core.variables import FORECAST_VARIABLES
from reefcast.durable import check_destination, replacing
from reefcast.errors import UserError
from reefcast.plain_csv import raw_rows, write_plain_csv
from reefcast.quality.hourly import resample
from reefcast.quality.recent import series_of
from reefcast.store import queries, schema


def main(arguments: Namespace) -> None:
    folder = load_config(arguments.config).state_folder
    check_destination(arguments.out, arguments.config, folder / schema.FILE_NAME)
    with queries.open_read_only(folder) as database:
        if arguments.raw:
            _write_raw(arguments.out, queries.readings(database))
        else:
            timed = ((each.stamp.utc_s, each.values) for each in queries.readings(database, "trusted"))
            series = series_of(timed, FORECAST_VARIABLES)
            if not len(series.times_s):
                raise UserError(
                    "no reading has a trusted time; --raw exports them all. The buoy needs NTP, GPS or `rtc = true`"
                )
            write_plain_csv(arguments.out, resample(series))
    print(f"Wrote {arguments.out}")


def _write_raw(path: Path, readings: Iterable[Reading]) -> None:
    with replacing(path) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(raw_rows(readings))
