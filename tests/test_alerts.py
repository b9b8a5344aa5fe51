import shutil
from itertools import groupby

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from replay import AlertReplay, accepted_record, alarm_spells, share_of_hypoxic_days
from support import SHARED, START, eventually, needs_shared

from reefcast.alerts import coral
from reefcast.alerts.rules import rules_from
from reefcast.config import Alerts
from reefcast.core.variables import DO_MGL, DO_PERCENT, TEMPERATURE
from reefcast.sensors.line import Line
from reefcast.simulator.instruments import VIRTUAL
from reefcast.simulator.terminal import VirtualPort

nan = np.nan
RULES = {rule.name: rule for rule in rules_from(["eastern_oyster", "pacific_oyster", "hatchery", "coral"], [], [])}


def active_by_reading(name, minutes=60, **series):
    """Through the buoy's checks and rules, with each value repeated if a second sample is asked for."""
    sonde = Line(port="x", columns=list(series))
    buoy = AlertReplay(sonde, [RULES[name]], 60 * minutes)
    states = []
    for index, values in enumerate(zip(*series.values())):
        buoy.sample(START * 3600 + 60 * minutes * index, dict(zip(series, values)))
        states.append(int(name in buoy.alerts.active))
    return states


def story(heard, name, reports):
    """When the alert was raised, for each spell; None for each spell without it."""
    eventually(lambda: len(heard.of("alert")) >= reports)
    sets = sorted(heard.of("alert"), key=lambda report: report["sequence"])
    sinces = [
        next((alert["since"][8:13] for alert in report["active"] if alert["name"] == name), None) for report in sets
    ]
    return [since for since, _ in groupby(sinces)]


def test_hysteresis_and_missing_data_keep_an_alert_up_until_a_lasting_recovery():
    oxygen = [5, 3.9, 4.2, nan, nan, 4.4, 4.6, 4.2, 4.6, 4.7, 4.2]
    assert active_by_reading("low_oxygen", do_mgl=oxygen) == [0] + [1] * 8 + [0, 0]
    assert active_by_reading("hypoxia", 15, do_mgl=[1] + [3] * 5 + [1] + [3] * 6) == [1] * 12 + [0]


def test_combined_conditions_must_hold_together_for_the_duration():
    salinity = [4] * 3 + [9] + [4] * 11
    temperature = [26] * 11 + [nan, 24.5, 23, 23]
    assert active_by_reading("warm_and_fresh", salinity=salinity, temperature=temperature) == [0] * 9 + [1] * 5 + [0]
    assert not any(active_by_reading("warm_and_fresh", salinity=[4] * 9, temperature=[20] * 9))


def test_a_rule_of_hours_takes_as_long_with_faster_sampling():
    assert active_by_reading("low_ph", 5, ph=[7.5] * 23 + [7.9] + [7.5] * 24) == [0] * 47 + [1]


@given(st.integers(0, 10**6))
def test_whatever_came_before_a_low_reading_leaves_the_alarm_standing(seed):
    rng = np.random.default_rng(seed)
    oxygen = rng.choice([nan, -1, 0, 0.4, 1.9, 2.2, 7, 12, 99], 30)
    water = {"do_mgl": oxygen, "temperature": rng.choice([nan, 20, 31], 30), "salinity": rng.choice([0, 0.1, 30], 30)}
    water["depth"] = rng.choice([0, 1], 30)
    assert all(np.array(active_by_reading("hypoxia", 15, **water))[oxygen < 2])


def test_no_rule_speaks_of_safety():
    assert not any(word in rule.message.lower() for rule in RULES.values() for word in ("safe", "harvest"))


def test_an_alert_is_raised_once_and_cleared_once_across_restarts(rig, heard):
    rig.values[:12, DO_MGL] = [5, 3, 1.9, 1.5, nan, nan, 1.7, 2.2, 3, 5, 5, 5]
    rig.values[:12, DO_PERCENT] = nan
    for hours in (3, 2, 5):
        rig.run(hours)
        rig.reboot()
    assert story(heard, "hypoxia", 10) == [None, "10T02", None]


def test_the_forecast_warns_before_the_water_does(rig, heard):
    rig.values[:, DO_PERCENT] = nan
    rig.values[:, DO_MGL] = 5.5 + 2.5 * np.cos((np.arange(400) - 21) / 24 * 2 * np.pi)
    rig.run(46)  # to five in the afternoon, with oxygen at its daily best
    report = eventually(lambda: [report for report in heard.of("alert") if report["time"].startswith("2026-07-11T21")])[
        0
    ]
    (warning,) = [alert for alert in report["active"] if "oxygen" in alert["name"]]
    assert warning["name"] == "low_oxygen:forecast" and warning["risk"]["probability"] >= 0.7
    assert "2026-07-12T04" <= warning["risk"]["expected_at"] <= "2026-07-12T09" and 2 < warning["risk"]["worst"] < 4


def test_silence_a_sudden_zero_and_a_low_battery_are_alerts(rig, heard, tmp_path):
    rig.values[2:4, [DO_PERCENT, DO_MGL]] = 0
    rig.values[6:11] = nan
    supply = Line(name="supply", port=str(tmp_path / "supply"), columns=["battery"], poll="?")
    rig.set(instrument=[*rig.config.instrument, supply])
    with VirtualPort(tmp_path / "supply", VIRTUAL["line"](supply, lambda: {"battery": 11.2})):
        rig.run(12)
    assert story(heard, "zero_oxygen", 12) == [None, "10T02", None]
    assert story(heard, "silent:sonde", 12) == [None, "10T08", None]
    assert story(heard, "low_battery", 12) == [None, "10T01"]
    assert story(heard, "hypoxia", 12) == [None, "10T02", None] and heard.of("health")[-1]["battery_v"] == 11.2


@needs_shared
@pytest.mark.slow
def test_the_alarm_stands_on_the_hypoxic_days_of_a_real_record_and_does_not_flap():
    record = accepted_record(SHARED / "data/stations/apacpwq")
    low = record.index[record.do_mgl < 2]
    near = low.normalize().unique()
    record = record[
        record.index.normalize().isin([*near, *(near + pd.Timedelta(days=1)), *(near - pd.Timedelta(days=1))])
    ]
    spells = alarm_spells(record, sample_minutes=15)
    assert len(near) == 142 and share_of_hypoxic_days(record, spells) >= 0.98
    assert all(any(start <= time <= end for start, end in spells) for time in low), "a relapse was not told"
    assert min(end - start for start, end in spells) >= pd.Timedelta(minutes=90)
    for start, end in spells:
        oxygen = record.do_mgl[start:end].dropna()
        assert (oxygen[oxygen[oxygen < 2.5].index[-1] :] >= 2.5).sum() <= 8, "over two hours of recovery"


def test_degree_heating_weeks_count_whole_hotspots_of_one_degree_or_more():
    stress = coral.heat_stress({-84: 40, 0: 29.0, 1: 30.0, 2: 28.8, 3: 29.2}, 3, 28.0)
    assert (stress.hotspot, stress.dhw, stress.level, stress.days) == (1.2, 0.6, "warning", 4)
    levels = [
        coral.heat_stress(dict.fromkeys(range(days), mean), days - 1, 28).level
        for mean, days in ((27, 1), (28.5, 1), (30, 14), (30, 28), (31, 84))
    ]
    assert levels == ["no stress", "watch", "alert 1", "alert 2", "alert 5"]


def test_the_buoy_publishes_heat_stress_and_raises_the_coral_alert(rig, heard):
    rig.set(alerts=Alerts(presets=["coral"], max_monthly_mean=20))
    rig.run(50)
    rig.reboot()
    rig.run(47)
    daily = rig.values[:96, TEMPERATURE].reshape(4, 24).mean(axis=1) - 20
    assert story(heard, "bleaching_warning", 97) == [None, "10T23"]
    stress = eventually(lambda: (c := heard.of("health")[-1]["coral"])["days"] == 4 and c)
    assert stress["dhw"] == pytest.approx(daily.sum() / 7, abs=0.01) and "analogue" in stress["note"]


@needs_shared
@pytest.mark.parametrize("series", ["pixel", "region"])
def test_degree_heating_weeks_match_noaas(series):
    if series == "pixel":
        table = pd.read_csv(next((SHARED / "data/reef").glob("*.csv.gz")))
        table = table[(table.latitude == table.latitude[0]) & (table.longitude == table.longitude[0])]
        dates = pd.to_datetime(table.time)
        sst = table.CRW_SST
        dhw = table.CRW_DHW
        mean = 28.59
    else:  # the region's HotSpot is a percentile over its pixels, so it stands in for the temperature
        table = pd.read_csv(next((SHARED / "data/reef").glob("*.txt")), sep=r"\s+", skiprows=21)
        dates = pd.to_datetime({"year": table.YYYY, "month": table.MM, "day": table.DD})
        sst = table["90th_HS>0"]
        dhw = table["DHW_from_90th_HS>1"]
        mean = 0
    days = (dates - pd.Timestamp(0)).dt.days.tolist()
    ours = [
        coral.heat_stress(dict(zip(days[i - 84 : i + 1], sst.to_numpy()[i - 84 : i + 1].tolist())), days[i], mean).dhw
        for i in range(84, len(days))
    ]
    print("largest difference", np.abs(ours - dhw[84:]).max())
    assert max(ours) > 8 and np.abs(ours - dhw[84:]).max() <= 0.2


def test_a_sleeping_buoy_reports_a_sonde_that_never_worked(rig, heard):
    rig.values[:] = nan
    for _ in range(4):
        rig.run(1, once=True)
        rig.reboot()
    assert story(heard, "silent:sonde", 4) == [None, "10T02"]


def test_the_sequence_rises_even_from_a_restored_backup(rig, heard, tmp_path):
    rig.run(1)
    shutil.copytree(rig.config.state_folder, tmp_path / "backup")
    rig.run(3)
    rig.set(state=str(tmp_path / "backup"))
    rig.run(1)
    eventually(lambda: len(heard.of("alert")) == 5)
    assert max(heard.of("alert"), key=lambda report: report["sequence"])["time"] == "2026-07-10T04:00:00Z"
