"""Measures each item beside its rival, and rewrites the table in a page: speed.py STATIONS_FOLDER PAGE"""

import re
import sys
import tempfile
from functools import partial
from pathlib import Path

import pandas as pd
import speed_buoy
import speed_link
import speed_models
import speed_pi
import speed_shore
import speed_upgrade
from emulated import Board
from support import REEFCAST
from timing import Table, in_turns, run, seconds

from reefcast.core.variables import FORECAST_VARIABLES, VARIABLES
from reefcast_trainer.synthetic import synthetic_record

USGS_CODES = {"temperature": "00010", "salinity": "00480", "do_mgl": "00300", "tide": "00065"}


def long_table(path, years):
    """Synthetic water as USGS exports it: a row for each of four parameters, every 15 minutes."""
    record = synthetic_record(days=365 * years)
    water = pd.DataFrame(record.values, pd.to_datetime(record.hours * 3600, unit="s", utc=True), FORECAST_VARIABLES)
    water = water.resample("15min").interpolate().round(2).rename_axis("time")
    rows = water.melt(value_vars=list(USGS_CODES), ignore_index=False).sort_index(kind="stable")
    names = rows.pop("variable")
    rows["monitoring_location_id"] = "USGS-00000000"
    rows["parameter_code"] = names.map(USGS_CODES)
    rows["unit_of_measure"] = names.map(lambda name: VARIABLES[name].unit)
    rows["approval_status"] = "Approved"
    rows.to_csv(path)
    return path


def files(table, stations, work):
    read_csv = "import pandas, sys; pandas.read_csv(sys.argv[1])"
    for size, path in (
        ("1 year", stations / "cbvgiwq/cbvgiwq2015.csv.gz"),
        ("22 years", next(stations.glob("elksmwq/*.gz"))),
        ("a long table, 1 year", long_table(work / "long1.csv", 1)),
        ("a long table, 10 years", long_table(work / "long10.csv", 10)),
    ):
        ours = partial(run, *REEFCAST, "clean", path, "--tz=-05:00", "--out", work / "clean.csv")
        rival = partial(run, sys.executable, "-c", read_csv, path)
        table.add("`clean`", size, "s", *in_turns(ours, rival, repeats=9), most_share=2)
    reef = stations.parent / "reef"
    coarse = [
        "--coarse",
        next(reef.glob("*.txt")),
        "--coarse-column",
        "SST@90th_HS",
        "--predictors",
        "latitude",
        "longitude",
    ]
    sst = [*REEFCAST, "sst", next(reef.glob("*.gz")), "--target", "CRW_SST", *coarse, "--out", work / "sst"]
    table.add("`sst`", "33,000 rows", "s", seconds(lambda: run(*sst)))
    table.add("`demo`", "96 hours", "s", seconds(lambda: run(*REEFCAST, "demo")))


if __name__ == "__main__":
    table = Table()
    stations = Path(sys.argv[1])
    page = Path(sys.argv[2])
    with tempfile.TemporaryDirectory() as name:
        files(table, stations, Path(name))
        board = Board(Path(name, "board"))
        speed_models.measure(table, board, stations, Path(name))
        speed_pi.measure(table, board, Path(name, "history.csv"), Path(name))
        for part in (speed_buoy, speed_link, speed_shore, speed_upgrade):
            part.measure(table, Path(name))
    page.write_text(
        re.sub(r"^\| What .*\n(\|.*\n)*", lambda _: table.markdown() + "\n", page.read_text(), count=1, flags=re.M)
    )
