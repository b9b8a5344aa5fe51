"""What happens in the water, and what then reaches the phone."""

import math
import time

import pytest
from support import eventually, reefcast

from reefcast.simulator.instruments import VIRTUAL
from reefcast.simulator.terminal import VirtualPort

PER_CENT = '"temperature", "salinity", "do_percent"'
WITH_DEPTH = '"temperature", "salinity", "do_mgl", "depth"'
IN_AIR = {"salinity": 0.02, "do_mgl": 8.3, "do_percent": 100, "depth": 0.0, "temperature": 25}
PACIFIC = '[alerts]\npresets = ["pacific_oyster"]\noff = ["summer_mortality"]'


def between(start, end, during, otherwise=None):
    return lambda minute: during if start <= minute < end else otherwise or {}


@pytest.mark.parametrize(
    ("channels", "before", "during", "minutes", "reading"),
    [
        (WITH_DEPTH, {"do_mgl": 9}, {"do_mgl": 0.5}, 999, "0.5"),
        (WITH_DEPTH, {"do_mgl": 10}, {"do_mgl": 1.5}, 20, "1.5"),
        (PER_CENT, {"do_percent": 60}, {"do_percent": 15, "salinity": 2, "temperature": 20}, 999, "1.35"),
    ],
)
def test_a_crash_is_confirmed_and_told_at_once(farm, channels, before, during, minutes, reading):
    farm.configure(channels)
    farm.water = between(180, 180 + minutes, during, before)
    farm.run(4)
    assert farm.told() == [(180, f"Oxygen below 2 mg/L, at {reading} mg/L")]
    (alarm,) = farm.alarms()
    assert alarm.title.startswith("north: ") and f"{reading} mg/L at Fri 10 Jul" in alarm.text


def test_a_glitch_that_the_second_sample_refutes_wakes_nobody(farm):
    glitches = [0.5]
    farm.water = lambda minute: {"do_mgl": glitches.pop()} if minute == 120 and glitches else {}
    farm.run(4)
    assert not glitches and farm.told() == []


def test_what_cannot_be_confirmed_is_told_as_unconfirmed_and_later_as_confirmed(farm):
    readings = [None, 0.5]
    farm.water = lambda minute: {} if minute < 120 else {"do_mgl": readings.pop() if readings else 0.6}
    farm.run(3)
    assert farm.told() == [
        (120, "Oxygen below 2 mg/L, at 0.5 mg/L (unconfirmed)"),
        (135, "Confirmed: Oxygen below 2 mg/L, at 0.6 mg/L"),
    ]


def test_a_second_sample_that_hangs_delays_the_alarm_by_two_minutes(farm):
    readings = [0.5]

    def water(minute):
        if minute == 120 and not readings:
            farm.clock.true_s += 121
            eventually(farm.alarms)
        return {"do_mgl": readings.pop()} if minute == 120 and readings else {}

    farm.water = water
    farm.run(3)
    assert farm.told() == [(122, "Oxygen below 2 mg/L, at 0.5 mg/L (unconfirmed)")]


def test_a_dead_salinity_probe_does_not_blind_a_per_cent_sonde(farm):
    farm.configure(PER_CENT)
    farm.water = lambda minute: {"salinity": None, "do_percent": 90 if minute < 60 else 10}
    farm.run(2)
    ((minute, title),) = farm.told()
    assert minute == 60 and title.startswith("Oxygen below 2 mg/L, at 0.7") and "unconfirmed" in title


@pytest.mark.parametrize(("oxygen", "until", "ph"), [(0.5, 999, 8), (0.5, 999, None), (0.5, 116, 8), (0.0, 116, 8)])
def test_with_fast_sampling_the_alarm_does_not_wait_for_the_hour(farm, oxygen, until, ph):
    farm.configure('"temperature", "salinity", "do_mgl", "ph"', top="sample_minutes = 5")
    farm.water = between(65, until, {"do_mgl": oxygen, "ph": ph}, {"ph": ph})
    farm.run(1.9)
    ((minute, title),) = farm.told()
    assert minute == 65 and title.startswith(f"Oxygen below 2 mg/L, at {oxygen:g} mg/L") and farm.alarms()


@pytest.mark.parametrize(("top", "minute"), [("", 75), ("sample_faster_in_low_oxygen = false", 120)])
def test_low_oxygen_speeds_up_the_sampling_unless_that_is_turned_off(farm, top, minute):
    farm.configure(top=top)
    farm.water = lambda minute: {"do_mgl": 5 if minute < 60 else 3.5 if minute < 70 else 1.9}
    farm.run(3)
    assert farm.told() == [(60, "Oxygen below 4 mg/L, at 3.5 mg/L"), (minute, "Oxygen below 2 mg/L, at 1.9 mg/L")]


def test_a_recovery_is_told_once_it_lasts_and_so_is_the_relapse(farm):
    farm.water = lambda minute: {"do_mgl": 1.5 if minute in (60, 105, 225) else 3.0}
    farm.run(4)
    assert farm.told("below 2") == [
        (60, "Oxygen below 2 mg/L, at 1.5 mg/L"),
        (195, "Ended: Oxygen below 2 mg/L"),
        (225, "Oxygen below 2 mg/L, at 1.5 mg/L"),
    ]


def test_a_stuck_oxygen_sensor_is_told_within_twelve_hours(farm):
    farm.configure('"temperature", "salinity", "do_mgl", "do_percent", "ph"')
    farm.water = between(120, 74 * 60, {"do_mgl": 7.0})
    farm.run(76)
    (raised, title), (ended, _) = farm.told()
    assert "oxygen sensor (do_mgl) seems stuck" in title and raised <= 14 * 60 and ended == 74 * 60


@pytest.mark.parametrize("name", ["dissolved_oxygen", "odo"])
def test_oxygen_under_a_name_that_no_rule_reads_fails_probe_and_raises_an_alert(farm, name):
    farm.configure(f'"temperature", "salinity", "{name}"')
    farm.water = lambda minute: {name: 1.0}
    with farm.sonde():
        assert "Name it do_mgl" in reefcast("probe", "--config", farm.config_file, ok=False)
    farm.run(2)
    (alarm,) = farm.alarms()
    assert f"No alert rule reads the oxygen channel '{name}'" in alarm.title
    assert farm.figure(name) == "1.00"


@pytest.mark.parametrize(
    ("variable", "value", "channel"), [("do_mgl", 0.9, "do_bottom"), ("do_percent", 11, "do_bottom_mgl")]
)
def test_a_second_depth_gets_its_variables_checks_and_rules(farm, variable, value, channel):
    farm.configure(f'"temperature", "salinity", "do_mgl", {{ name = "do_bottom", variable = "{variable}" }}')
    farm.water = lambda minute: {"do_bottom": value * 7 if minute == 0 else 999 if minute == 60 else value}
    farm.run(3)
    ((minute, title),) = farm.told()
    assert minute == 120 and title.startswith(f"Oxygen below 2 mg/L ({channel}), at 0.")
    assert "gross_range" in farm.kept("do_bottom")[1]["reasons"]


@pytest.mark.parametrize("channels", [WITH_DEPTH, PER_CENT])
def test_an_intertidal_sonde_wakes_nobody(farm, channels):
    def dry(minute):
        return minute / 60 % 12.42 >= 10.4

    farm.configure(channels, more=PACIFIC)
    farm.water = lambda minute: IN_AIR if dry(minute) else {}
    farm.run(96)
    assert farm.phone.notices == []
    assert [row["flag"] == "4" for row in farm.kept("salinity")] == [dry(60 * hour) for hour in range(96)]


@pytest.mark.parametrize("depth", ["", ', "depth"'])
def test_in_air_every_channel_fails_and_longer_than_a_tide_is_an_alarm(farm, depth):
    farm.configure(f'"temperature", "salinity", "do_mgl", "turbidity"{depth}')
    farm.water = between(120, 20 * 60, IN_AIR | {"salinity": 0.1})
    farm.run(3)
    assert {each["text"] for each in farm.page()["buoy"]["figures"].values()} == {"out of the water"}
    farm.run(18)
    (raised, title), (ended, _) = farm.told()
    assert "out of the water" in title and 14.4 * 60 < raised <= 16 * 60 and ended == 20 * 60


@pytest.mark.parametrize(("channels", "salinity"), [('"temperature", "salinity"', 25), (PER_CENT, 9)])
def test_hot_air_is_not_hot_water_even_with_no_depth_sensor(farm, channels, salinity):
    farm.configure(channels, more=PACIFIC.replace('"summer_mortality"', '"summer_mortality", "low_salinity"'))
    farm.water = between(120, 360, IN_AIR | {"temperature": 29}, {"salinity": salinity})
    farm.run(8)
    assert farm.told() == []


def test_a_reboot_does_not_end_the_dry_alarm(farm):
    farm.water = between(60, 9999, IN_AIR)
    farm.run(15)
    farm.reboot(clock_error_s=-3600)
    farm.run(2)
    assert len(farm.told()) == 1 and farm.card()["states"][0] == "alarm"


def test_a_per_cent_probe_is_not_judged_before_its_neighbours_salinity_is_in(farm):
    ctd = '[[instrument]]\nname = "ctd"\ndriver = "line"\nport = "ctd"\npoll = "?"\n'
    ctd += 'channels = ["temperature", "salinity"]'
    farm.configure('"do_percent"', more=ctd)
    farm.water = lambda minute: {"do_percent": 55}
    slow = VIRTUAL["line"](farm.config.instrument[1], lambda: time.sleep(1) or {"temperature": 12, "salinity": 15})
    with VirtualPort(farm.folder / "ctd", slow):
        farm.run(1)
    assert farm.told() == [] and farm.figure() == "5.4 mg/L"


def test_a_probe_that_keeps_dropping_to_zero_is_one_alarm(farm):
    farm.water = lambda minute: {"do_mgl": 0.0} if minute % 60 == 0 and minute else {}
    farm.run(5.25)
    assert len(farm.told()) == 1 and farm.figure() == "0.0 mg/L (doubtful)"


@pytest.mark.parametrize("order", [1, -1])
def test_a_rule_may_join_heat_stress_to_a_measured_channel(farm, order):
    when = ", ".join(['{ variable = "temperature", above = 25 }', '{ variable = "hotspot", above = 1 }'][::order])
    rule = f'[[alerts.rule]]\nname = "both"\nmessage = "Both"\nwhen = [{when}]'
    farm.configure(more=f"[alerts]\nmax_monthly_mean = 18\n{rule}")
    farm.water = between(26 * 60, 9999, {"temperature": 26})
    farm.run(27)
    assert [minute for minute, _ in farm.told("Both")] == [26 * 60]


def test_a_freshet_does_not_hide_hypoxia(farm):
    farm.water = lambda minute: {"salinity": 6 if minute < 120 else 0.04, "do_mgl": 8.5 if minute < 240 else 1.2}
    farm.run(5)
    assert farm.told() == [(240, "Oxygen below 2 mg/L, at 1.2 mg/L")]


@pytest.mark.parametrize(
    ("channels", "salinities", "hour"),
    [(WITH_DEPTH, [25], 6), (PER_CENT, [25, 15, 6], 7), (PER_CENT, [25], 19)],  # the last looks just like air
)
def test_a_well_oxygenated_freshet_raises_low_salinity(farm, channels, salinities, hour):
    farm.configure(channels, more=PACIFIC)
    by_hour = dict(enumerate(salinities))
    farm.water = lambda minute: {"salinity": by_hour.get(minute // 60, 0.04), "do_mgl": 9 + math.sin(minute) / 9}
    farm.run(21)
    assert [minute for minute, _ in farm.told("Salinity below 10")] == [60 * hour]


def test_the_alerts_of_a_probe_that_was_removed_end(farm):
    farm.water = lambda minute: {"do_mgl": 1.0 if minute < 60 else None}
    farm.run(5)
    assert len(farm.card()["alerts"]) == 2  # one line for each cause
    farm.configure('"temperature", "salinity"')
    farm.run(1)
    assert farm.told()[-1] == (300, "No longer checked: Oxygen below 2 mg/L")
    assert farm.card()["states"][0] == "clear" and "do_mgl" not in farm.card()["figures"]


@pytest.mark.slow
def test_a_forecast_warning_is_told_once_for_each_night_and_is_never_urgent(farm):
    farm.water = lambda minute: {"do_mgl": 4.5 + 3.5 * math.cos((minute / 60 - 21) / 24 * 2 * math.pi)}
    farm.run(6 * 24)
    warnings = [notice for notice in farm.phone.titled("Forecast") if "hypoxia:forecast" in notice.text]
    nights = [notice.text.split("expected ")[1][:10] for notice in warnings]
    assert len(nights) == len(set(nights)) >= 5
    assert {notice.priority for notice in farm.phone.titled("Forecast")} == {"high"}
