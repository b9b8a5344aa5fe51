"""`reefcast export`."""

import csv
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path

from reefcast.config import load_config
from reefcast.durable import check_destination, replacing
from reefcast.errors import UserError
from reefcast.plain_csv import write_plain_csv
from reefcast.quality.ring import hourly_record
from reefcast.reading import Reading
from reefcast.store import queries, schema
from reefcast.times import iso

_RAW = "time,time_trusted,reading_id,boot,instrument,channel,value,unit,flag,reasons,origin"


def main(arguments: Namespace) -> None:
    folder = load_config(arguments.config).state_folder
    check_destination(arguments.out, arguments.config, folder / schema.FILE_NAME)
    with queries.beside_daemon(folder) as database:
        if arguments.raw:
            _write_raw(arguments.out, queries.readings(database))
        else:
            hours, values = hourly_record((r.stamp.utc_s, r.values) for r in queries.readings(database, "trusted"))
            if not len(hours):
                raise UserError(
                    "no reading has a trusted time; --raw exports them all. The buoy needs NTP, GPS or `rtc = true`"
                )
            write_plain_csv(arguments.out, hours, values)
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
                rows.writerow([*where, name, v.value, as_text(v.unit), v.flag, " ".join(v.reasons), origin])


def as_text(cell: str) -> str:
    """So that a spreadsheet does not run it as a formula."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell
