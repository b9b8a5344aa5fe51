"""Buoys and the shore are upgraded at different times. Release 0.1 comes from this repository's history."""

import json
import shutil
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
from farm import START_S
from support import REEFCAST, eventually, get, process, reefcast

from reefcast.forecast.bundle import Bundle
from reefcast.forecast.model import Model
from reefcast.outlets.files import write_hourly
from reefcast_demo.broker import free_port
from reefcast_trainer.evaluate.replay import Forecaster
from reefcast_trainer.files.readings import ReadOptions
from reefcast_trainer.files.record import read_record
from reefcast_trainer.synthetic import synthetic_record
from reefcast_trainer.windows import windows_of

pytestmark = pytest.mark.slow
OLD_BUOY = """
import sys, time
from pathlib import Path
from reefcast.config import load_config
from reefcast.daemon.loop import Daemon
from reefcast.simulator import clock, instruments, terminal
config, uplink_works = load_config(Path(sys.argv[1])), sys.argv[2] == "True"
first_s, *oxygen = map(float, sys.argv[3:])
fast, (sonde,) = clock.FastClock(first_s, sys.argv[3]), config.instrument
def water():
    return {"temperature": 20, "salinity": 25, "do_mgl": oxygen[round((fast.true_s - first_s) / 3600)]}
def wait_once_delivered(*arguments):  # or else an alert may overtake its reading, and be told without it
    while uplink_works and daemon._store.backlog():
        time.sleep(0.001)
    return clock.FastClock.wait(fast, *arguments)
fast.wait = wait_once_delivered
daemon = Daemon(config, fast)
with terminal.VirtualPort(Path(sonde.port), instruments.VIRTUAL["line"](sonde, water)):
    daemon.run(first_s + 3600 * (len(oxygen) - 0.5))
"""


@pytest.fixture
def run_old_buoy(farm, released):
    def run(*oxygen):
        first_s = farm.clock.true_s
        farm.pass_minutes(60 * len(oxygen) - 55)
        command = [sys.executable, "-c", OLD_BUOY, farm.config_file, farm.uplink_works, first_s, *oxygen]
        subprocess.run(list(map(str, command)), env=released, check=True, timeout=300)
        farm.pass_minutes(55)

    return run


def test_an_old_buoys_alarm_has_its_reading(farm, run_old_buoy):
    run_old_buoy(5, 4.5, 1.6)
    (alarm,) = eventually(farm.alarms)
    assert alarm.title == "north: Oxygen below 2 mg/L, at 1.6 mg/L" and farm.figure() == "1.6 mg/L"


def test_an_old_buoys_missed_alarm_is_caught_up_with_its_worst_value(farm, run_old_buoy):
    farm.stop_watch()
    run_old_buoy(5, 1.9, 0.8, 1.2, 5, 6, 6)
    farm.start_watch()
    (notice,) = eventually(lambda: farm.phone.notices)
    assert "Missed" in notice.title and "Worst 0.8 mg/L" in notice.text


def test_an_old_buoys_alarm_comes_by_name_through_health(farm, run_old_buoy, heard):
    run_old_buoy(5)
    health = eventually(lambda: heard.of("health"))[-1]
    assert "active" not in health
    later = {"alerts": ["hypoxia"], "time": "2026-07-10T01:00:00Z"}
    heard.client.publish("reefcast/north/health", json.dumps(health | later), qos=1)
    assert eventually(farm.alarms)[0].title == "north: Oxygen below 2 mg/L" and farm.card()["states"][0] == "alarm"


def test_an_old_watch_tells_a_new_buoys_alarm_and_its_archive_opens_whole(farm, released):
    farm.stop_watch()
    settings = f'port = 0\nstate = "old"\n[mqtt]\nport = {farm.broker.port}\n[webhook]\nurl = "{farm.phone.url}"'
    (farm.folder / "watch.toml").write_text(settings)
    command = [sys.executable, "-m", "reefcast", "watch", "--config", farm.folder / "watch.toml"]
    farm.clock.true_s = (time.time() // 3600 - 1) * 3600  # the old one heeds only a report of the last hours
    farm.configure('"temperature", "salinity", "do_mgl", "odo"')
    first_minute = (farm.clock.true_s - START_S) / 60
    farm.water = lambda minute: {"do_mgl": 8 if minute < first_minute + 60 else 0.0, "odo": 1}
    farm.phone.answer = lambda notice: 503 if "zero_oxygen" in notice.title else 200
    with process(command, env=released, stdout=subprocess.PIPE, text=True) as watch:
        address = watch.stdout.readline().split()[-1]
        eventually(lambda: not get(address, "/api/fleet")["problems"])
        farm.run(1.25)
        eventually(lambda: get(address, "/api/fleet")["buoys"][0]["state"] == "alarm")
        eventually(lambda: len(get(address, "/api/buoy/north")["observations"]) == 3)
        assert get(address, "/api/fleet")["ignored"] == 0
    shutil.rmtree(farm.folder / "shore")
    (farm.folder / "old").rename(farm.folder / "shore")
    farm.phone.answer = lambda notice: 200
    farm.start_watch()
    farm.run(0.25)
    told = ["hypoxia", "low_oxygen", "unread:odo", "zero_oxygen"]  # each once, and some from the old queue
    assert sorted(title for _, title in farm.told()) == told and len(farm.kept()) == 4
    month = get(
        farm.address, f"/api/buoy/north/charts?from={farm.clock.true_s - 30 * 86400:.0f}&to={time.time() + 9999:.0f}"
    )
    assert month["charts"][0]["extremes"][1]["text"] == "8.0 mg/L"  # which only the old one heard
    assert month["kept_since_s"]


def test_an_old_database_opens_with_its_outbox_and_its_standing_alarm(farm, run_old_buoy):
    farm.stop_watch()
    farm.configure(port=free_port())  # where no broker listens
    run_old_buoy(5, 4.5, 1.6, 1.5)
    farm.configure()
    farm.water = lambda minute: {"do_mgl": 1.4}
    farm.start_watch()
    farm.run(1)
    (alarm,) = eventually(farm.alarms)
    assert "Oxygen below 2 mg/L" in alarm.title
    eventually(lambda: len(farm.kept()) >= 5)
    oxygen = [float(row["value"]) for row in farm.kept()]
    assert sorted(oxygen, reverse=True)[:5] == [5, 4.5, 1.6, 1.5, 1.4]
    (standing,) = [row for row in get(farm.address, "/api/buoy/north/alerts.csv") if row["name"] == "hypoxia"]
    assert standing["since"].startswith("2026-07-10T02:00")  # the old daemon's raising, and not a new one


def test_an_old_bundle_forecasts_as_it_did_and_an_old_buoy_says_why_it_refuses_a_new_one(
    released, site_bundle, tmp_path
):
    def old_reefcast(*arguments):
        subprocess.run([*REEFCAST, *map(str, arguments)], env=released, check=True, capture_output=True)

    old_bundle = tmp_path / "old.reef"
    old_reefcast("train", site_bundle.with_suffix(".csv"), "--position=37.2,-76.4", "--out", old_bundle)
    assert Bundle(old_bundle).manifest.forest_outputs
    water = tmp_path / "water.csv"
    write_hourly(water, synthetic_record(days=10, seed=4))
    old_reefcast("hindcast", water, "--model", old_bundle, "--out", tmp_path / "old.csv")
    reefcast("hindcast", water, "--model", old_bundle, "--out", tmp_path / "new.csv")
    old, new = (pd.read_csv(tmp_path / f"{name}.csv") for name in ("old", "new"))
    windows = windows_of(read_record([water], ReadOptions(), print).cleaned().hourly, None)
    unguarded = Forecaster.of(Model(old_bundle)).predict(windows).value
    np.testing.assert_allclose(unguarded[~np.isnan(unguarded)], old.value, atol=1e-4)
    before_the_guard_has_evidence = slice(24 * 24 * 7)
    pd.testing.assert_frame_equal(new[before_the_guard_has_evidence], old[before_the_guard_has_evidence], atol=1e-4)

    with pytest.raises(subprocess.CalledProcessError) as refusal:
        old_reefcast("hindcast", water, "--model", site_bundle, "--out", tmp_path / "old.csv")
    assert b"upgrade reefcast" in refusal.value.stderr
