import gsw
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import START, reefcast

from reefcast.core.series import HourlySeries
from reefcast.core.variables import DO_MGL, DO_PERCENT, SALINITY, TEMPERATURE, TIDE, VARIABLE_COUNT, present
from reefcast.forecast.astronomy import CALENDAR_SIZE, SPEEDS, clock_features
from reefcast.forecast.bands import BandCalibrator, Calibrators
from reefcast.forecast.features import fill_gaps
from reefcast.forecast.installed import GENERAL
from reefcast.forecast.model import Model
from reefcast.forecast.naive import naive_forecasts, naive_prediction
from reefcast.forecast.prediction import Prediction
from reefcast.outlets.files import write_hourly
from reefcast.simulator.estuary import POSITION, estuary
from reefcast_trainer.models.fitted import errors_of
from reefcast_trainer.windows import windows_of

HOURS = START + np.arange(900)
WATER = estuary(HOURS, seed=3)
WINDOWS = windows_of(HourlySeries(HOURS, WATER), POSITION)[48:-24:3]


@pytest.fixture(scope="module")
def general():
    return Model(GENERAL)


@given(st.lists(st.booleans(), min_size=46, max_size=46))
def test_gaps_of_up_to_three_hours_are_interpolated_and_longer_ones_masked(lost):
    window = WATER[:48].copy()
    window[1:-1][np.array(lost)] = np.nan
    filled, known = (array[0, :, 0] for array in fill_gaps(window[None]))
    series = pd.Series(window[:, 0])
    short = series.isna().groupby(series.notna().cumsum()).transform("sum") <= 3
    assert known.tolist() == ((series.notna() | short) & (series.count() >= 12)).tolist()
    np.testing.assert_allclose(filled[known], series.interpolate()[known])


def test_the_general_model_is_small_passes_its_self_test_and_beats_naive_in_unseen_water(general):
    general.self_test()
    assert GENERAL.stat().st_size <= 3e6 and not general.manifest.forest_outputs
    assert errors_of(general.predict(WINDOWS.weeks(), WINDOWS.issued(), POSITION).value, WINDOWS).ratio() < 0.95


@pytest.mark.parametrize("case", ["no clock", "no position", "south", "one day", "oxygen alone"])
def test_the_general_model_works_with_less(general, case):
    past = WINDOWS.past()
    hours = WINDOWS.issued().astype(float)
    position = POSITION
    if case == "no clock":
        hours[:] = np.nan
    elif case == "no position":
        position = None
    elif case == "south":  # the same summer, half a year on
        hours = hours + 183 * 24
        position = (-POSITION[0], POSITION[1])
    elif case == "one day":
        past[:, :24] = np.nan
    else:
        past[..., np.arange(7) != DO_MGL] = np.nan
    value = general.predict(past, hours, position).value
    assert present(value) == present(past)
    assert errors_of(value, WINDOWS).model[DO_MGL] < errors_of(value, WINDOWS).naive[DO_MGL] * (
        1.3 if case == "one day" else 1.05
    )


def test_a_variable_silent_for_six_hours_gets_no_forecast(general):
    past = WINDOWS.past()[:2]
    past[0, -5:, TIDE] = past[1, -6:, TIDE] = np.nan
    value = general.predict(past, WINDOWS.issued()[:2], POSITION).value
    assert [TIDE in present(each) for each in value] == [True, False]
    assert len(present(value[1])) == 6 and TIDE not in present(naive_prediction(past[1]).value)


def test_forecasts_make_physical_sense(general):
    past = WINDOWS.past()
    past[..., [DO_PERCENT, DO_MGL]] *= np.linspace(1, 0.001, 48)[:, None] ** 2
    prediction = general.predict(past, WINDOWS.issued(), POSITION)
    for slot in (SALINITY, DO_PERCENT, DO_MGL):
        assert prediction.value[..., slot].min() >= 0 and prediction.band().lower[..., slot].min() >= 0
        assert prediction.one(0).futures(general.error_scenarios, slot).min() >= 0
    temperature = prediction.value[..., TEMPERATURE]
    salinity = prediction.value[..., SALINITY]
    solubility = gsw.O2sol_SP_pt(salinity, temperature) * gsw.rho(salinity, temperature, 0) * 31.9988e-6
    np.testing.assert_allclose(
        prediction.value[..., DO_MGL], prediction.value[..., DO_PERCENT] / 100 * solubility, rtol=2e-3
    )


def test_bands_widen_in_unsettled_water(general):
    calm = WINDOWS.past()
    rough = calm + np.random.default_rng(0).normal(0, 1, calm.shape).cumsum(axis=1) * np.eye(7)[SALINITY] / 2
    widths = [general.predict(past, WINDOWS.issued(), POSITION).above[..., SALINITY].mean() for past in (calm, rough)]
    assert widths[1] > 1.5 * widths[0]


def test_bands_adapt_to_90_percent_and_skill_is_the_error_beside_the_naive_forecasts():
    rng = np.random.default_rng(0)
    calibrator = BandCalibrator()
    covered = []
    truth = rng.normal(10, 1, (2024, 7))
    too_tight = Prediction(np.full((24, 7), 10.0), np.full((24, 7), 0.6), np.full((24, 7), 0.6))
    for hour in range(2000):
        calibrator.settle(hour, truth[hour])
        lower, upper = calibrator.issue(hour, too_tight, np.full((3, 24, 7), 10 + 3**0.5))[0].band()
        covered.append((lower <= truth[hour + 1 : hour + 25]) & (truth[hour + 1 : hour + 25] <= upper))
    assert np.mean(covered[:20]) < 0.55
    assert np.mean(covered[1200:]) == pytest.approx(0.9, abs=0.015)
    assert calibrator.skill.ratios()["ph"] == pytest.approx(0.5, abs=0.04)


def test_an_hours_fallback_leaves_the_site_models_bands_as_they_were():
    truth = np.random.default_rng(0).normal(10, 1, (400, VARIABLE_COUNT))
    too_tight = Prediction(*(np.full((24, VARIABLE_COUNT), each) for each in (10.0, 0.6, 0.6)))
    calibrators = Calibrators()
    widths = []
    for hour, observed in enumerate(truth):
        calibrators.settle(hour, observed)
        model = "general" if hour == 398 else "site"
        widths.append(calibrators.of(model).issue(hour, too_tight, np.zeros((3, 24, 7)))[0].above.mean())
    assert widths[397] > 1.2 and widths[398] == pytest.approx(0.6)
    assert widths[399] == pytest.approx(widths[397], rel=0.02)


def test_naive_forecasts_repeat_the_right_hours():
    kinds = naive_forecasts(np.arange(-47.0, 1)[None, :, None].repeat(7, axis=2))[0, :, :, 0]
    assert kinds.tolist() == [[0] * 24, list(range(-23, 1)), list(range(-24, 0))]


def test_the_lunar_node_modulates_the_tide_as_the_tables_say():
    # Mid-2006 was a major lunar standstill, when K1's factor is 1.11 to 1.14 and M2's 0.963.
    tides = clock_features(np.array([np.datetime64("2006-06-19T00", "h").astype(int)]), None)[
        0, CALENDAR_SIZE:
    ].reshape(-1, 2)
    factors = dict(zip(SPEEDS, np.hypot(*tides.T)))
    assert (factors["K1"], factors["M2"]) == pytest.approx((1.125, 0.963), abs=0.015)


def test_no_forecast_or_band_sees_the_future(tmp_path):
    water = WATER[:150].copy()
    # a gap and a spike that later hours would explain
    water[98:101, SALINITY] = np.nan
    water[99, TEMPERATURE] = 44
    for name, count in (("whole", 150), ("cut", 100)):
        write_hourly(tmp_path / f"{name}.csv", HourlySeries(HOURS[:count], water[:count]))
        reefcast("hindcast", tmp_path / f"{name}.csv", "--out", tmp_path / f"{name}.txt")
    whole, cut = (pd.read_csv(tmp_path / f"{name}.txt") for name in ("whole", "cut"))
    assert (
        list(cut) == ["issued_at", "valid_at", "variable", "value", "lower", "upper"]
        and len(cut) == (100 - 11) * 24 * 7
    )
    pd.testing.assert_frame_equal(whole[: len(cut)], cut, atol=1e-4)
