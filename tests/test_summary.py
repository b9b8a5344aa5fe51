"""The summary of the last weeks, and the hourly values that the buoy keeps for it. All the water here is synthetic."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import START, eventually, reefcast

from reefcast.core.flags import FAIL, PASS, reasons_of
from reefcast.core.reading import Reading, Stamp, Value
from reefcast.core.series import SUMMARY_HOURS, HourlySeries
from reefcast.core.variables import PH, TEMPERATURE, VARIABLE_COUNT
from reefcast.forecast.installed import GENERAL
from reefcast.forecast.model import Model
from reefcast.forecast.summary import summarize
from reefcast.outlets.files import write_hourly
from reefcast.simulator.estuary import POSITION
from reefcast.store.store import Store
from reefcast_trainer.models.fitted import errors_of
from reefcast_trainer.windows import windows_of

HOURS = np.arange(1 - SUMMARY_HOURS, 25)


def summary_of(series):
    past = series[:SUMMARY_HOURS]
    return summarize((past - past[-1])[:, None])


@pytest.mark.parametrize("days", [30, 7])
def test_the_cycles_of_sun_and_moon_are_told_apart_and_carried_forward(days):
    sun = 0.5 * np.cos(2 * np.pi * HOURS / 24 + 1)
    moon = np.cos(2 * np.pi * HOURS / 12.4206 + 2)
    water = np.where(-24 * days < HOURS, sun + moon + 0.002 * HOURS, np.nan)
    summary = summary_of(water)
    for found, true in ((summary.solar_cycle, sun), (summary.lunar_cycle, moon)):
        assert np.abs(found[:, 0] - (true[-24:] - true[-25])).mean() < (0.05 if days == 30 else 0.2)


@given(st.integers(0, 10**6), st.sampled_from([0, 0.2, 0.6]))
def test_the_days_and_the_usual_changes_are_those_that_pandas_finds(seed, lost_share):
    rng = np.random.default_rng(seed)
    water = pd.Series(rng.normal(size=SUMMARY_HOURS).cumsum())
    water[:-1] = water[:-1].mask(rng.random(SUMMARY_HOURS - 1) < lost_share)
    summary = summary_of(water.to_numpy())
    days = (water - water.iloc[-1]).groupby(water.index // 24).agg(["count", "mean", "min", "max"])
    days = days.where(days["count"] >= 12)
    for period, own in ((-1, days[-1:]), (0, days[:8])):
        expected = np.nan_to_num([own["mean"].mean(), (own["mean"] - own["min"]).mean(), own["mean"].notna().mean()])
        found = summary.levels[period, 0], summary.dips[period, 0], summary.days_known[period, 0]
        assert found == pytest.approx(expected, abs=1e-3)
    assert summary.usual_daily_change()[0] == pytest.approx(water[-240:].diff(24).abs().mean(), rel=1e-4)


def test_on_a_calm_reef_the_general_model_beats_naive_and_gains_from_its_first_weeks():
    rng = np.random.default_rng(0)
    hours = START + np.arange(2000)
    water = np.full((len(hours), VARIABLE_COUNT), np.nan)
    cycle = 0.06 * np.cos(2 * np.pi * hours / 24) + 0.04 * np.cos(2 * np.pi * hours / 12.4206)
    water[:, TEMPERATURE] = 28 + cycle + rng.normal(0, 0.008, len(hours)).cumsum() + rng.normal(0, 0.03, len(hours))
    windows = windows_of(HourlySeries(hours, water), (12, -69))[SUMMARY_HOURS:-24:3]
    with_weeks, without = (
        errors_of(Model(GENERAL).predict(past, windows.issued(), windows.position).value, windows).ratio()
        for past in (windows.weeks(), windows.past())
    )
    assert with_weeks < 0.97 * without < 0.97


def test_the_store_gives_the_good_reading_nearest_each_hour(tmp_path):
    rng = np.random.default_rng(0)
    times_s = START * 3600.0 + np.sort(rng.uniform(0, 35 * 86400, 2500))
    table = pd.DataFrame({"temperature": rng.normal(20, 1, 2500), "ph": rng.normal(8, 0.1, 2500)}, times_s)
    failed = rng.random(table.shape) < 0.3
    store = Store(tmp_path, "a", 1 << 30)
    for (time_s, row), fails in zip(table.to_dict("index").items(), failed):
        values = {
            name: Value(row[name], "", FAIL, reasons_of(["spike"], FAIL)) if fail else Value(row[name], "", PASS)
            for name, fail in zip(table, fails)
        }
        store.commit(Reading("", Stamp("earlier", 0, time_s, True), "sonde", values))
    weeks = store.weeks(Stamp("now", 0, times_s[-1], True), list(table))
    hours = np.arange(round(times_s[-1] / 3600) - SUMMARY_HOURS + 1, round(times_s[-1] / 3600) + 1)
    for name, slot in (("temperature", TEMPERATURE), ("ph", PH)):
        expected = table.mask(failed)[name].dropna().reindex(hours * 3600.0, method="nearest", tolerance=1800)
        np.testing.assert_array_equal(pd.Series(weeks.values[:, slot], weeks.hours).reindex(hours), expected)


def test_a_restart_loses_none_of_the_weeks(rig, heard, tmp_path):
    rig.run(130)
    rig.reboot()
    rig.run(2)
    rig.reboot()
    rig.run(1, once=True)
    eventually(lambda: len(heard.of("forecast")) == 133 - 11)
    published = max(heard.of("forecast"), key=lambda forecast: forecast["issued_at"])["variables"]["do_mgl"]["value"]
    last_forecasts = []
    for first in (0, 133 - 48):
        write_hourly(tmp_path / "water.csv", HourlySeries(rig.hours[first:133], rig.values[first:133]))
        reefcast("hindcast", "water.csv", "--position={},{}".format(*POSITION), "--out", "out.csv", cwd=tmp_path)
        last_forecasts.append(pd.read_csv(tmp_path / "out.csv").query("variable == 'do_mgl'").value[-24:])
    assert np.allclose(last_forecasts[0], published, atol=1e-3)
    assert not np.allclose(last_forecasts[1], published, atol=1e-2)
