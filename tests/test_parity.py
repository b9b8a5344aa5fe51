"""The same synthetic water through the daemon and through `hindcast`."""

import msgspec
import numpy as np
import pandas as pd
from support import START, eventually, reefcast

from reefcast.core.series import ReadingSeries
from reefcast.core.variables import FORECAST_VARIABLES
from reefcast.daemon.loop import Daemon
from reefcast.simulator.buoy import replayed, virtual_buoy
from reefcast.simulator.clock import FastClock
from reefcast.simulator.estuary import POSITION, estuary
from reefcast_trainer.files.readings import ReadOptions
from reefcast_trainer.files.record import read_record

HOURS = 72
DRY_HOURS = (20.1, 24.1)
GAP_HOURS = (55.1, 60.1)
FALL_HOURS = (40, 41, 44, 45)  # from normal to zero, and back


def quarter_hourly_water():
    """Oxygen is in per cent alone. It falls to zero within an hour, which from hourly values looks like a fault."""
    hours = np.arange(0, HOURS - 0.9, 0.25)
    hourly = pd.DataFrame(estuary(START + np.arange(HOURS), seed=2), columns=FORECAST_VARIABLES)
    names = ["temperature", "salinity", "tide", "do_percent"]
    water = pd.DataFrame({name: np.interp(hours, hourly.index, hourly[name]) for name in names}, hours)
    water["do_percent"] *= np.interp(hours, FALL_HOURS, [1, 0, 0, 1])
    water.loc[slice(*DRY_HOURS), ["salinity", "tide", "do_percent"]] = 0.02, 0.01, 100.3
    water = water.drop(water.loc[slice(*GAP_HOURS)].index)
    return water.round(2).set_index(pd.to_datetime(START + water.index, unit="h", utc=True).rename("time"))


def run_the_daemon(water, folder, broker):
    times_s = np.array([time.timestamp() for time in water.index])
    readings = ReadingSeries(times_s, {name: water[name].to_numpy() for name in water})
    clock = FastClock(times_s[0])
    config, sonde = virtual_buoy(folder, readings.values, replayed(readings, 900, clock.wall_s), broker.mqtt, POSITION)
    with sonde:
        Daemon(msgspec.structs.replace(config, sample_minutes=15), clock).run(times_s[-1] + 60)


def rows_of(forecasts):
    return pd.DataFrame(
        (forecast["issued_at"], valid_at, name, each["value"][lead], each["lower"][lead], each["upper"][lead])
        for forecast in forecasts
        for lead, valid_at in enumerate(forecast["valid_at"])
        for name, each in forecast["variables"].items()
    ).set_axis(["issued_at", "valid_at", "variable", "value", "lower", "upper"], axis=1)


def raisings_in(reports):
    """Each as its name, and the minutes at which it began and ended."""
    until = {}
    for report in sorted(reports, key=lambda report: report["sequence"]):
        active = {(alert["name"].replace(":sonde", ":record"), alert["since"][:16]) for alert in report["active"]}
        until |= {key: report["time"][:16] for key in until.keys() - active if not until[key]}
        until |= dict.fromkeys(active, "")
    return sorted((*key, end) for key, end in until.items())


def test_the_daemon_and_hindcast_give_the_same_hourly_values_forecasts_and_alerts(broker, heard, tmp_path):
    water = quarter_hourly_water()
    water.to_csv(tmp_path / "water.csv")
    run_the_daemon(water, tmp_path, broker)
    position = "--position={},{}".format(*POSITION)
    reefcast("hindcast", "water.csv", position, "--out", "forecasts.csv", "--alerts", "alerts.csv", cwd=tmp_path)
    eventually(lambda: ("reefcast/demo/status", b"offline") in heard.received)
    forecasts = sorted(heard.of("forecast"), key=lambda forecast: forecast["issued_at"])

    hourly = read_record([tmp_path / "water.csv"], ReadOptions(), print).cleaned().hourly
    ashore = pd.DataFrame(hourly.values, hourly.hours - START, FORECAST_VARIABLES).dropna(axis=1, how="all")
    for forecast in forecasts:
        hour = int(pd.Timestamp(forecast["issued_at"]).timestamp()) // 3600 - START
        afloat = pd.DataFrame({name: each["value"] for name, each in forecast["history"].items()}, dtype=float)
        assert list(afloat) == list(ashore)
        np.testing.assert_array_equal(afloat, ashore.reindex(range(hour - 47, hour + 1)))
    assert sorted(set(range(HOURS)) - set(ashore.index)) == [
        21,
        22,
        23,
        56,
        57,
        58,
        59,
    ]  # 24 and 60 have the reading of a quarter past
    assert ashore.do_mgl.loc[41:44].tolist() == [0] * 4

    expected = pd.read_csv(tmp_path / "forecasts.csv")
    pd.testing.assert_frame_equal(rows_of(forecasts), expected, atol=1e-3)
    assert "do_mgl" in set(expected.variable)

    alerts = pd.read_csv(tmp_path / "alerts.csv", keep_default_na=False)
    assert raisings_in(heard.of("alert")) == sorted(zip(alerts.name, alerts.since.str[:16], alerts.until.str[:16]))
    assert sorted(set(alerts.name)) == [
        "hypoxia",
        "hypoxia:forecast",
        "low_oxygen",
        "low_oxygen:forecast",
        "silent:record",
    ]
