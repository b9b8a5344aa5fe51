"""Parquet and NetCDF, judged by the IOOS compliance-checker, xarray and pandas; and the recipe for InfluxDB."""

import re
import subprocess
import tomllib
from fnmatch import fnmatch

import numpy as np
import pandas as pd
import pytest
import requests
import xarray as xr
from support import ROOT, eventually, free_port, listening, process, reefcast, tool

from reefcast import UserError, hindcast, read
from reefcast.core.weather import WEATHER_VARIABLES
from reefcast.outlets.files import write_hourly
from reefcast.outlets.series import Site
from reefcast_trainer.synthetic import synthetic_site

HERE = (37.22, -76.39)
TIMES = pd.date_range("2024-07-15", periods=96, freq="15min", tz="-05:00", unit="us")


@pytest.fixture
def logged(tmp_path):
    """A day in CDMO's layout, with a rejected value, a suspect one, a spike and a missing one."""
    wave = np.sin(np.arange(96) / 9).round(2)
    table = pd.DataFrame(
        {"StationCode": "Baie é", "DateTimeStamp": TIMES.strftime("%m/%d/%Y %H:%M"), "Temp": 20 + wave}
    )
    table = table.assign(
        F_Temp="<0>", DO_mgl=7 + wave, cDepth=1 + wave, Depth=2 + wave, **{"Turb (NTU)": 5.0, "=note": "=ok"}
    )
    table.loc[[4, 8], "F_Temp"] = "<-3> [SSM]", "<1> (CSM)"
    table.loc[[12, 16], "DO_mgl"] = 19.5, -9999
    table.to_csv(tmp_path / "logged.csv", index=False)
    return tmp_path / "logged.csv"


def opened(path):
    command = [tool("compliance-checker"), "--test=cf:1.11", "--criteria=strict", path]
    checked = subprocess.run(command, capture_output=True, text=True)
    assert checked.returncode == 0 and "All tests passed" in checked.stdout, checked.stdout
    return xr.load_dataset(path)


def in_utc(times):
    return pd.DatetimeIndex(times, tz="UTC").tolist()


def test_raw_keeps_the_loggers_rate_its_flags_and_its_other_channels(logged, tmp_path):
    reefcast("clean", logged, "--tz=-05:00", "--raw", "--out", tmp_path / "raw.csv")
    raw = pd.read_csv(tmp_path / "raw.csv", parse_dates=[0], index_col=0)
    assert (
        raw.index.tolist() == TIMES.tolist() and raw.temperature.tolist() == pd.read_csv(logged).Temp.round(2).tolist()
    )
    assert raw.temperature_qc.iloc[[3, 4, 8]].tolist() == [1, 4, 3] and raw.do_mgl_qc.iloc[[12, 16]].tolist() == [4, 9]
    assert (raw.temperature_source_flag.iloc[4], raw["Turb (NTU)"].iloc[0], raw["'=note"].iloc[0]) == (
        "<-3> [SSM]",
        5,
        "'=ok",
    )
    again, direct = read(tmp_path / "raw.csv"), read(logged, tz="-05:00")
    pd.testing.assert_frame_equal(again[["temperature", "tide"]], direct[["temperature", "tide"]])


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".nc"])
def test_raw_keeps_what_changes_from_year_to_year(tmp_path, suffix):
    header = "DateTimeStamp,Depth,Level,Turb,F_Turb,Count,Remark\n"
    (tmp_path / "1.csv").write_text(f"{header}2020-06-15 12:00,,3.5,,,1575664501,dry\n")
    (tmp_path / "2.csv").write_text(f"{header}2021-06-15 12:00,1.5,,8,<0>,MM,7\n2021-06-15 13:00,1.6,,900,<-3>,MM,8\n")
    out = tmp_path / f"raw{suffix}"
    raw = read([tmp_path / "1.csv", tmp_path / "2.csv"], tz="UTC", raw=True, out=out, position=HERE)
    assert (raw["Level (m, extra)"].iloc[0], raw.tide.iloc[1], raw.Remark.iloc[0]) == (3.5, 1.5, "dry")
    assert raw.Turb.iloc[1:].tolist() == [8, 900] and raw.Turb_qc.tolist() == [9, 2, 4]
    assert read(out, raw=True).Count.iloc[0] == 1575664501
    assert read(out).tide.tolist() == [1.5, 1.6]


@pytest.mark.parametrize("raw", [False, True])
def test_clean_writes_the_same_values_in_each_format(logged, tmp_path, raw):
    for suffix in ("csv", "PARQUET", "nc"):
        table = read(logged, tz="-05:00", raw=raw, position=HERE, out=tmp_path / f"out.{suffix}")
    pd.testing.assert_frame_equal(
        pd.read_parquet(tmp_path / "out.PARQUET").set_index("time"), table, check_index_type=False
    )
    pd.testing.assert_frame_equal(read(tmp_path / "out.PARQUET"), read(tmp_path / "out.csv"))
    found = opened(tmp_path / "out.nc")
    assert in_utc(found.time) == table.index.tolist() and (found.latitude, found.longitude) == HERE
    assert (found.featureType, found.station.item(), found.station.cf_role) == ("timeSeries", "baie é", "timeseries_id")
    assert (found.do_mgl.units, found.temperature.standard_name) == ("mg L-1", "sea_water_temperature")
    np.testing.assert_array_equal(found.do_mgl, table.do_mgl)
    flags = found[found.do_mgl.ancillary_variables]
    assert flags.sel(time="2024-07-15T08:00").item() == 4 and flags.sel(time="2024-07-15T20:00").item() == 1
    if raw:
        assert found.Turb.standard_name == "sea_water_turbidity" and found.temperature_source_flag[4] == "<-3> [SSM]"


def test_a_file_with_no_position_is_valid_and_the_command_says_so(logged, tmp_path):
    assert "has no position" in reefcast("clean", logged, "--tz=-05:00", "--out", tmp_path / "out.nc")
    assert "latitude" not in opened(tmp_path / "out.nc").variables


def test_a_hindcast_is_the_same_in_each_format(logged, tmp_path):
    for suffix in ("parquet", "nc"):
        options = {"out": tmp_path / f"out.{suffix}", "alerts": tmp_path / "alerts.parquet"}
        table = hindcast(logged, tz="-05:00", position=HERE, **options)
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out.parquet"), table)
    assert str(pd.read_parquet(tmp_path / "alerts.parquet").since.dt.tz) == "UTC"
    found = opened(tmp_path / "out.nc")
    oxygen = table[table.variable == "do_mgl"]
    assert in_utc(found.valid_at.values.ravel()) == oxygen.valid_at.tolist() and found.do_mgl.units == "mg L-1"
    for name, column in {"do_mgl": "value", "do_mgl_lower": "lower", "do_mgl_upper": "upper"}.items():
        np.testing.assert_allclose(found[name].values.ravel(), oxygen[column], atol=1e-5)


def test_weather_has_standard_names(tmp_path):
    weather = synthetic_site(days=3)[1]
    write_hourly(tmp_path / "sky.nc", weather, WEATHER_VARIABLES, Site("sky", HERE))
    found = opened(tmp_path / "sky.nc")
    assert found.wind_direction.standard_name == "wind_from_direction"
    np.testing.assert_array_equal(found.wind_speed, weather.values[:, 1])


def test_the_buoy_and_the_shore_export_each_format(farm):
    farm.configure('"temperature", "salinity", "do_mgl", "battery", "depth"', top=f"position = {list(HERE)}")
    farm.water = lambda minute: {"battery": 12.6} | ({"salinity": 99} if minute == 60 else {})
    farm.run(3)
    (farm.folder / "watch.toml").write_text(f'state = "shore"\n[positions]\nnorth = {list(HERE)}')
    for command in (["export"], ["watch", "--config", "watch.toml", "--export", "north"]):
        for options in (["--out", "hourly.nc"], ["--raw", "--out", "raw.nc"], ["--raw", "--out", "raw.parquet"]):
            reefcast(*command, *options, cwd=farm.folder)
        hourly, raw = opened(farm.folder / "hourly.nc"), opened(farm.folder / "raw.nc")
        assert np.isnan(hourly.salinity[1]) and raw.salinity[1] == 99 and hourly.latitude == HERE[0]
        assert hourly.salinity_qc_agg[1] == raw.salinity_qc_agg[1] == 4 and hourly.battery.units == "V"
        rows = pd.read_parquet(farm.folder / "raw.parquet").query("channel == 'salinity'")
        assert (
            rows.time.tolist() == in_utc(raw.time.dt.round("s")) and rows.value.tolist() == raw.salinity.values.tolist()
        )
        reefcast(*command, "--raw", "--out", "raw.csv", cwd=farm.folder)
        converted = read(farm.folder / "raw.csv", raw=True)
        assert converted.temperature.tolist() == pytest.approx(raw.temperature.values) and "tide" not in converted


@pytest.mark.parametrize("name", ["out.xlsx", "out.json", "out.csv.gz"])
def test_a_suffix_that_cannot_be_written_is_refused_before_the_work(logged, tmp_path, name):
    assert ".csv or .parquet or .nc" in reefcast("clean", logged, "--out", tmp_path / name, ok=False)
    with pytest.raises(UserError, match=r"\.csv or \.parquet$"):
        hindcast(logged, risks=tmp_path / "risks.nc")
    assert list(tmp_path.iterdir()) == [logged]


def flattened(value, name=""):
    """As Telegraf's documents say of its `json` parser: nested names are joined by underscores."""
    if not isinstance(value, dict | list):
        return {name: value}
    parts = value.items() if isinstance(value, dict) else enumerate(value)
    return {key: leaf for part, inner in parts for key, leaf in flattened(inner, f"{name}_{part}".lstrip("_")).items()}


def line_for(message, settings):
    flat = flattened(message)
    tags = ",".join(f"{key}={str(flat[key]).lower()}" for key in settings["tag_keys"])
    wanted = [key for key in flat if any(fnmatch(key, pattern) for pattern in settings["fieldinclude"])]
    fields = ",".join(f"{key}={flat[key]}" for key in wanted if flat[key] is not None)
    return f"{settings['name_override']},{tags} {fields} {pd.Timestamp(flat[settings['json_time_key']]).value}"


@pytest.mark.slow
def test_the_documented_queries_find_a_buoys_messages_in_influxdb(rig, heard, tmp_path):
    rig.values[5, 5] = 55
    rig.run(13)
    eventually(lambda: len(heard.of("forecast")) == 2 and len(heard.of("observation")) >= 13)
    inputs = tomllib.loads((ROOT / "deploy/telegraf.conf").read_text())["inputs"]["mqtt_consumer"]
    lines = [line_for(message, each) for each in inputs for message in heard.of(each["topics"][0].split("/")[-1])]
    port = free_port()
    (tmp_path / "influx.conf").write_text(
        f'reporting-disabled = true\nbind-address = "127.0.0.1:{free_port()}"\n[meta]\ndir = "meta"\n'
        f'[data]\ndir = "data"\nwal-dir = "wal"\n[http]\nbind-address = "127.0.0.1:{port}"'
    )
    with process([tool("influxd"), "-config", "influx.conf"], cwd=tmp_path, stderr=subprocess.DEVNULL):
        eventually(lambda: listening(port))
        requests.post(f"http://127.0.0.1:{port}/query", {"q": "CREATE DATABASE reefcast"}).raise_for_status()
        requests.post(f"http://127.0.0.1:{port}/write?db=reefcast", "\n".join(lines)).raise_for_status()
        found = []
        for query in re.findall(r"SELECT .*", (ROOT / "docs/outlets.md").read_text()):
            asked = {"db": "reefcast", "q": query.replace("$timeFilter", "time > 0")}
            (series,) = requests.get(f"http://127.0.0.1:{port}/query", asked).json()["results"][0]["series"]
            found.append([value for _, value in series["values"]])
    by_time = sorted(heard.of("forecast"), key=lambda forecast: forecast["issued_at"])
    lows = [each["variables"]["do_mgl"]["low"]["value"] for each in by_time if "do_mgl" in each["variables"]]
    assert found == [np.delete(rig.values[:13, 5], 5).tolist(), lows]
