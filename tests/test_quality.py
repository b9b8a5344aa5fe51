import gsw
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ioos_qc import qartod
from support import SHARED, START, needs_shared

from reefcast.core.flags import Reason, flags_of
from reefcast.core.reading import Reading, Stamp
from reefcast.core.seawater import oxygen_solubility_mgl, practical_salinity, salinity_from_specific
from reefcast.core.series import ReadingSeries
from reefcast.core.variables import (
    CHECKS,
    DO_MGL,
    DO_PERCENT,
    FORECAST_VARIABLES,
    PH,
    SALINITY,
    TEMPERATURE,
    TIDE,
    VARIABLE_COUNT,
    VARIABLES,
)
from reefcast.quality.assess import assess
from reefcast.quality.checks import FLAT_S, check
from reefcast.quality.hourly import hourly_values, hours_near
from reefcast.quality.layout import Layout
from reefcast.quality.recent import RecentReadings
from reefcast.sensors.bus import Sample
from reefcast.sensors.calibration import measurements_in
from reefcast.sensors.driver import Raw
from reefcast.sensors.line import Line
from reefcast.sensors.settings import Channel
from reefcast.simulator.estuary import estuary
from reefcast_trainer.files.record import Record

nan = np.nan


def check_table(times_s, values):
    """The reasons (reading, variable) of values (reading, variable)."""
    reasons = check(ReadingSeries(times_s, dict(zip(FORECAST_VARIABLES, values.T))))
    return np.column_stack([reasons[name] for name in FORECAST_VARIABLES])


def checked(variable, series, times_h=None):
    values = np.full((len(series), VARIABLE_COUNT), nan)
    values[:, variable] = series
    reasons = check_table(3600.0 * np.array(times_h or range(len(series))), values)
    return flags_of(values, reasons)[:, variable].tolist(), reasons[:, variable]


def test_oxygen_solubility_agrees_with_gsw():
    temperature, salinity = np.meshgrid(np.linspace(0, 38, 20), np.linspace(0, 40, 9))
    density = gsw.rho(gsw.SR_from_SP(salinity), temperature, 0)
    expected = gsw.O2sol_SP_pt(salinity, temperature) * density * 31.9988e-6
    np.testing.assert_allclose(oxygen_solubility_mgl(temperature, salinity), expected, rtol=1e-3)
    assert oxygen_solubility_mgl(10, 35) == pytest.approx(9.024, abs=5e-4)


def test_salinity_agrees_with_gsw():
    conductivity, temperature = np.meshgrid(np.linspace(0.1, 60, 80), np.linspace(0, 35, 8))
    expected = gsw.SP_from_C(conductivity, temperature, 0)
    found = practical_salinity(conductivity, temperature)
    np.testing.assert_allclose(found[expected > 2], expected[expected > 2], atol=1e-6)
    np.testing.assert_allclose(found, expected, atol=0.02)
    assert salinity_from_specific(53.087, nan) == pytest.approx(35, abs=0.03)


@pytest.mark.parametrize("variable", [TEMPERATURE, SALINITY, DO_PERCENT, DO_MGL, PH])
def test_flags_agree_with_ioos_qc(variable):
    limits = CHECKS[FORECAST_VARIABLES[variable]]
    possible = VARIABLES[FORECAST_VARIABLES[variable]].possible
    rng = np.random.default_rng(variable)
    times = np.arange(400) * 3600
    wild = rng.uniform(possible[0] - 3, possible[1] + 3, 400)
    reasons = checked(variable, wild)[1]
    ours = np.select([reasons & Reason.GROSS_RANGE > 0, reasons & Reason.UNUSUAL > 0], [4, 3], 1)
    assert ours.tolist() == qartod.gross_range_test(wild, possible, limits.usual).tolist()

    series = rng.uniform(*limits.usual, 400)
    series[100:120], series[200:206] = series[100], series[200]
    reasons = checked(variable, series)[1]
    rate = qartod.rate_of_change_test(series, times, limits.per_hour / 3600)
    flat = qartod.flat_line_test(series, times, FLAT_S, 100 * FLAT_S, limits.flat)
    assert (flat == 3).sum() == 14
    assert ((reasons & Reason.RATE_OF_CHANGE > 0) == (rate == 3)).all()
    assert ((reasons & Reason.FLAT_LINE > 0) == (flat == 3)).all()


def test_a_spike_fails_alone_and_a_new_level_is_accepted():
    assert checked(TEMPERATURE, [20, 20.1, 35, 20.2, 20.3])[0] == [2, 1, 4, 3, 1]
    assert checked(SALINITY, [25, 25.1, 3, 3.1, 3.0])[0] == [2, 1, 4, 1, 1]


def test_sudden_zero_oxygen_fails_until_it_moves_but_real_anoxia_passes():
    flags, reasons = checked(DO_MGL, [6, 6.1, 0, 0, 0, 0.3])
    assert flags[2:] == [4, 4, 4, 1]
    assert reasons[2] & Reason.SENSOR_FAULT_OR_ANOXIA
    assert 4 not in checked(DO_MGL, [6, 4, 2.5, 1, 0.2] + [0] * 30)[0]


def test_a_sonde_in_air_fails_but_a_freshet_does_not():
    values = estuary(START + np.arange(12), 0)
    values[5:8, [SALINITY, TIDE, DO_PERCENT, DO_MGL]] = 0.01, 0, 100, 8
    assert (flags_of(values, check_table(3600.0 * np.arange(12), values)) == 4).all(axis=1).nonzero()[0].tolist() == [
        5,
        6,
        7,
    ]
    assert 4 not in checked(SALINITY, [20, 14, 8, 3, 0.5, 0.1] + [0] * 30)[0]


@pytest.mark.parametrize(
    ("before", "after", "dry"),
    [  # salinity, depth, per cent oxygen
        ((25, nan, 80), (0.1, nan, 100), True),
        ((25, 1.0, nan), (0.3, 0.1, nan), True),
        ((0.1, 1.0, 90), (0.0, 0.0, 100), True),  # lifted out of a lake
        ((25, nan, nan), (0.0, nan, nan), False),  # salinity alone
        ((25, 1.0, 80), (0.1, 0.9, 100), False),  # a river over the salt wedge
        ((25, 1.0, 80), (0.0, 0.0, 20), False),
        ((6, nan, 90), (0.04, nan, 100), False),
        ((0.1, 0.1, 100), (0.1, 0.0, 100), False),  # a shallow creek
    ],
)
def test_dryness_needs_more_than_salinity(before, after, dry):
    values = np.full((3, VARIABLE_COUNT), nan)
    values[:, [SALINITY, TIDE, DO_PERCENT]] = before, after, after
    assert (check_table(3600.0 * np.arange(3), values)[:, SALINITY] & Reason.OUT_OF_WATER > 0).tolist() == [
        False,
        dry,
        dry,
    ]


@needs_shared
@pytest.mark.parametrize("site", ["welhtwq", "lksbawq"])
def test_real_fresh_water_is_not_taken_for_air(site):
    table = pd.read_csv(SHARED / f"data/sites/water/{site}.csv.gz", parse_dates=["time"])
    reasons = check_table(
        (table.time - table.time[0]).dt.total_seconds().to_numpy(), table.reindex(columns=FORECAST_VARIABLES).to_numpy()
    )
    assert (table.salinity < 0.5).mean() > 0.5 and (reasons[:, SALINITY] & Reason.OUT_OF_WATER > 0).mean() < 0.01


def test_only_a_wholly_frozen_instrument_fails():
    values = estuary(START + np.arange(20), 0)
    values[5:, PH] = 8.0
    assert flags_of(values, check_table(3600.0 * np.arange(20), values))[-1].tolist() == [1, 1, 1, 1, 1, 1, 3]
    values[5:] = values[5]
    assert (flags_of(values, check_table(3600.0 * np.arange(20), values))[-1] == 4).all()


def test_disagreeing_oxygen_units_are_suspect():
    reasons = check_table(np.zeros(1), np.array([[20, 35, nan, nan, 100, 9.09, nan]]))
    assert (reasons[0] & Reason.OXYGEN_MISMATCH > 0).nonzero()[0].tolist() == [4, 5]


def test_gaps_confuse_no_check():
    assert checked(SALINITY, [32.80, nan, nan, nan, 32.77, 32.67, 32.67])[0] == [2, 9, 9, 9, 2, 1, 1]
    assert checked(SALINITY, [30] + [nan] * 5 + [30] + [nan] * 5)[0] == [2, 9, 9, 9, 9, 9, 2, 9, 9, 9, 9, 9]


@pytest.mark.filterwarnings("error")
def test_repeated_and_disordered_times():
    assert checked(TEMPERATURE, [20, 20.1, 20.2], times_h=[1, 1, 2])[0] == [2, 1, 1]
    samples = [(3600, {"temperature": 20}), (3600, {"temperature": 21}), (3540, {"temperature": 22})]
    _, recent = through_the_buoy(samples)
    window, _ = recent.window(1)
    assert window.values[-1, TEMPERATURE] == 20


def through_the_buoy(samples, columns=None, **settings):
    instrument = Line(port="x", columns=columns or list(samples[0][1]), **settings)
    layout = Layout({"sonde": instrument.layout()})
    recent = RecentReadings()
    results = []
    for utc_s, raw in samples:
        sample = Sample(instrument, {name: Raw(value) for name, value in raw.items()})
        results.append(assess(layout, "sonde", measurements_in(sample, False), utc_s, recent))
        recent.add(Reading("id", Stamp("b", utc_s, utc_s, True), "sonde", results[-1]))
    return results, recent


@given(st.integers(0, 10**6), st.sampled_from([900, 3600]), st.sampled_from(["", "do_mgl", "do_percent"]))
def test_the_buoy_and_the_trainer_derive_and_flag_alike_and_causally(seed, period_s, lacking):
    rng = np.random.default_rng(seed)
    values = estuary(START + np.arange(40), 0)
    times = float(period_s) * np.cumsum(rng.choice([1, 1, 1, 1, 1, 2, 4, 11], 40))
    values[rng.random(values.shape) < 0.1] = nan
    values += 30 * (rng.random(values.shape) < 0.03)
    for variable in (SALINITY, DO_MGL):
        values[rng.integers(30) :][: rng.integers(20), variable] = 0
    values[rng.integers(30) :][: rng.integers(9), [SALINITY, TIDE, DO_PERCENT, DO_MGL]] = 0.1, 0, 100, 8
    columns = {name: column for name, column in zip(FORECAST_VARIABLES, values.T) if name != lacking}
    samples = [(utc_s, dict(zip(columns, row))) for utc_s, *row in zip(times, *columns.values())]
    streamed, _ = through_the_buoy(samples, fixed_to_bed=True)
    whole = Record(ReadingSeries(times, columns), {}).cleaned().readings
    for name in FORECAST_VARIABLES:
        assert [each[name].reasons for each in streamed] == whole.reasons[name].tolist()
        np.testing.assert_allclose(np.array([each[name].value for each in streamed], float), whole.values[name])


def test_units_calibration_and_derivation():
    columns = [
        Channel(name="temperature", unit="°F", offset=-0.5), Channel(name="conductivity", unit="S/m"),
        "do_percent", Channel(name="depth", unit="ft"), Channel(name="turbidity", unit="FNU"),
    ]  # fmt: skip
    raw = {"temperature": 68.9, "conductivity": 4, "do_percent": 50, "depth": 10, "tide": 10, "turbidity": 3}
    values = through_the_buoy([(0, raw), (3600, raw | {"tide": 11})], columns, fixed_to_bed=True)[0][1]
    expected = {
        "temperature": 20,
        "salinity": 28.605,
        "do_mgl": 3.84,
        "tide": 3.3528,
        "vertical_velocity": 0.3048 / 3600,
    }
    assert {name: values[name].value for name in expected} == pytest.approx(expected, rel=1e-3)
    assert {name for name, value in values.items() if value.derived} == {
        "salinity",
        "do_mgl",
        "vertical_velocity",
    }
    assert (values["turbidity"].unit, values["turbidity"].flag) == ("FNU", 2)
    floating = through_the_buoy([(0, raw)], columns)[0][0]
    assert "depth" in floating and "tide" not in floating


@given(st.lists(st.tuples(st.integers(0, 60), st.booleans()), unique_by=lambda pair: pair[0], min_size=1))
def test_the_hourly_value_is_the_nearest_good_reading_and_a_tie_goes_to_the_earlier(readings):
    times = 600.0 * np.array(sorted(readings))[:, 0]
    values = np.where(np.array(sorted(readings))[:, 1], times, nan)
    for hour, found in enumerate(hourly_values(ReadingSeries(times, {"ph": values}), np.arange(12))[:, PH]):
        near = [t for t in values if abs(t - 3600 * hour) <= 1800]
        assert (
            (found == min(near, key=lambda t: (abs(t - 3600 * hour), t)) and hour in hours_near(times))
            if near
            else np.isnan(found)
        )


def test_a_calibration_offset_does_not_disguise_a_dead_oxygen_sensor():
    samples = [(3600 * hour, {"do_mgl": value}) for hour, value in enumerate([7.1, 0, 0])]
    assert [each["do_mgl"].flag for each in through_the_buoy(samples, [Channel(name="do_mgl", offset=0.2)])[0]] == [
        2,
        4,
        4,
    ]
