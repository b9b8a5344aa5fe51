"""The first start after an upgrade, on years of synthetic readings in the formats of release 0.1."""

import json
import sqlite3
import subprocess
import time
from contextlib import closing

from support import REEFCAST, Mosquitto, Rig, Subscriber, eventually, process

from reefcast.core.times import iso
from reefcast.core.variables import FORECAST_VARIABLES, VARIABLES
from reefcast.migration import migrate
from reefcast.store import schema
from reefcast_shore.archive import format as archive_format

PERIOD_S = 900
VALUES = {name: {"value": 7.123, "unit": VARIABLES[name].unit, "flag": 1} for name in FORECAST_VARIABLES}


def measure(table, work):
    for size, years in (("1 year", 1), ("10 years", 10)):
        (folder := work / f"upgrade{years}").mkdir()
        now_s = int(time.time())
        times_s = range(now_s - years * 365 * 86400, now_s - PERIOD_S, PERIOD_S)
        with Mosquitto(folder) as broker:
            table.add("Upgrade of a buoy, until its first reading", size, "s", buoy(folder, broker, times_s))
            table.add("Upgrade of a shore, until `watch` listens", size, "s", shore(folder, broker, times_s))


def write_format_1(path, steps, insert, rows):
    path.parent.mkdir()
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA journal_mode = WAL")
        migrate(database, steps[:1])
        with database:
            database.executemany(insert, rows)


def buoy(folder, broker, times_s):
    rig = Rig(folder, broker.mqtt)
    values = json.dumps(VALUES).encode()
    rows = ((f"{utc_s:024x}", utc_s - times_s[0], utc_s, values) for utc_s in times_s)
    insert = "INSERT INTO readings VALUES (NULL, ?, 'old', ?, ?, 1, 0, 'sonde', ?)"
    write_format_1(rig.config.state_folder / schema.FILE_NAME, schema.STEPS, insert, rows)
    with rig.sonde, Subscriber(broker.port) as heard:
        began = time.perf_counter()
        with process([*REEFCAST, "run", "--config", rig.config_file], stderr=subprocess.DEVNULL):
            eventually(lambda: heard.of("observation"), step_s=0.002)
            return time.perf_counter() - began


def shore(folder, broker, times_s):
    def row(utc_s):
        name = f"{utc_s:024x}"
        head = {"schema": 1, "buoy": "north", "id": name, "time_trusted": True, "reading_id": name, "revision": 0}
        return name, utc_s, json.dumps(head | {"time": iso(utc_s), "instrument": "sonde", "values": VALUES}).encode()

    insert = "INSERT INTO observations VALUES ('north', ?, 0, ?, ?)"
    write_format_1(folder / "watch-state" / archive_format.FILE_NAME, archive_format.STEPS, insert, map(row, times_s))
    (folder / "watch.toml").write_text(f"port = 0\n[mqtt]\nport = {broker.port}\n")
    began = time.perf_counter()
    with process([*REEFCAST, "watch", "--config", folder / "watch.toml"], stdout=subprocess.PIPE) as child:
        assert b"http" in child.stdout.readline()
        return time.perf_counter() - began
