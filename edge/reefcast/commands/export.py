"""`reefcast export`."""

import csv
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path

from reefcast.config import load_config
from reefcast.core.flags import words_of
from reefcast.core.reading import Reading
from reefcast.core.times import iso
from reefcast.core.variables import FORECAST_VARIABLES
from reefcast.durable import check_destination, replacing
from reefcast.errors import UserError
from reefcast.plain_csv import as_text, write_plain_csv
from reefcast.quality.hourly import resample
from reefcast.quality.recent import series_of
from reefcast.store import queries, schema

_RAW = "time,time_trusted,reading_id,boot,instrument,channel,value,unit,flag,reasons,origin"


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
        rows = csv.writer(file)
        rows.writerow(_RAW.split(","))
        for reading in readings:
            stamp = reading.stamp
            where = iso(stamp.utc_s), stamp.trusted, reading.id, stamp.boot, as_text(reading.instrument)
            for name, v in reading.values.items():
                origin = "derived" if v.derived else "measured"
                rows.writerow([*where, name, v.value, as_text(v.unit), v.flag, " ".join(words_of(v.reasons)), origin])
