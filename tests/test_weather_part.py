"""Learning how the weather moves the water, and reading its files. The water and the weather are synthetic."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import START, reefcast

from reefcast.core.series import HourlySeries, Window
from reefcast.core.variables import DO_MGL, FORECAST_VARIABLES, TEMPERATURE, TIDE
from reefcast.core.weather import WEATHER_VARIABLES
from reefcast.errors import UserError
from reefcast.forecast.bundle import Bundle
from reefcast.forecast.installed import GENERAL
from reefcast.forecast.model import Model
from reefcast.forecast.prediction import LIKELY, LOW
from reefcast.forecast.weather_part import WeatherPart
from reefcast.outlets.files import write_hourly
from reefcast.simulator.estuary import POSITION, water_and_weather
from reefcast_trainer.evaluate.replay import Forecaster, Replay
from reefcast_trainer.files.readings import ReadOptions
from reefcast_trainer.files.weather import hours_off_noon, read_weather
from reefcast_trainer.files.zones import parse_zone
from reefcast_trainer.fit.weather import SITE_ERROR_SHARE, start_at_site, taught, with_forecast_errors
from reefcast_trainer.metrics import rmse
from reefcast_trainer.synthetic import synthetic_site
from reefcast_trainer.windows import windows_of

HOURS = START + np.arange(24 * 60)
WATER, SKY = water_and_weather(HOURS, seed=3)
WINDOWS = windows_of(HourlySeries(HOURS, WATER), POSITION)


@pytest.fixture(scope="module")
def model():
    return Model(GENERAL)


def error_of(forecaster, windows):
    """(variable,)."""
    values = np.concatenate([prediction.value for _, prediction in Replay().forecasts(forecaster, windows)])
    return rmse(values - windows.future(), (0, 1))


def errors_with(model, sky):
    return error_of(Forecaster.of(model, None if sky is None else HourlySeries(HOURS, sky)), WINDOWS)


def test_the_general_model_gains_from_true_weather_and_loses_nothing_to_another_places(model):
    without = errors_with(model, None)
    assert (errors_with(model, SKY) / without)[[TEMPERATURE, TIDE, DO_MGL]].max() < 0.9
    assert (errors_with(model, water_and_weather(HOURS, seed=4)[1]) / without).max() < 1.02


def test_training_on_observed_weather_does_not_mislead_on_forecasts(model):
    forecaster = Forecaster.of(model)
    observed = HourlySeries(HOURS, SKY)
    forecast = with_forecast_errors(observed, seed=5)
    assert np.std(forecast.values[:, 0] - SKY[:, 0]) == pytest.approx(2.3, rel=0.2)
    earlier, later = WINDOWS[:1000], WINDOWS[1024:]

    def error_after(weather):
        start = start_at_site(model.weather_start, taught(forecaster.predict, earlier, weather, model.weather_start))
        return error_of(forecaster._replace(weather=forecast, weather_start=start), later).prod()

    doubting = error_after(with_forecast_errors(observed, 0, SITE_ERROR_SHARE))
    assert doubting < 1.05 * error_after(forecast)  # a product of seven errors
    assert doubting < 0.8 * error_of(forecaster, later).prod()


@given(seed=st.integers(0, 1000), lost_share=st.floats(0, 0.4), lost=st.sets(st.integers(0, 6)))
def test_any_part_of_the_weather_gives_a_whole_and_bounded_forecast(model, seed, lost_share, lost):
    rng = np.random.default_rng(seed)
    weather = np.where(rng.random((72, 7)) < lost_share, np.nan, SKY[rng.integers(0, len(SKY), 72)])
    weather[:, list(lost)] = np.nan
    past = np.where(rng.random(7) < 0.3, np.nan, WATER[:48])
    alone = model.predict(past[None], HOURS[47:48], POSITION).one(0)
    start = model.weather_start._replace(evidence=np.ones((3, 7)) * [[1], [1], [9]])
    moved = WeatherPart().applied(Window(HOURS[47], past), weather, alone, start)
    if len(lost) == 7:
        assert moved is None
    elif moved:
        np.testing.assert_array_equal(np.isnan(moved.curves()), np.isnan(alone.curves()))
        assert not (np.abs(moved.value - alone.value) > 3.5 * np.maximum(alone.below, alone.above)).any()
        lowered = moved.value.min(axis=0) - alone.value.min(axis=0)
        np.testing.assert_allclose(moved.extremes[LOW, LIKELY] - alone.extremes[LOW, LIKELY], lowered, atol=1e-4)


def test_a_broken_start_costs_no_forecast(model):
    forecaster = Forecaster.of(model, HourlySeries(HOURS, SKY))
    without = error_of(Forecaster.of(model), WINDOWS[48:60])
    for spoilt in (0, np.nan):
        start = model.weather_start._replace(moments=spoilt * model.weather_start.moments)
        np.testing.assert_array_equal(error_of(forecaster._replace(weather_start=start), WINDOWS[48:60]), without)


def test_sunlight_shows_a_wrong_time_zone():
    assert hours_off_noon(HourlySeries(HOURS, SKY), POSITION[1]) == pytest.approx(0, abs=0.3)
    assert hours_off_noon(HourlySeries(HOURS + 5, SKY), POSITION[1]) == pytest.approx(5, abs=0.3)


@pytest.mark.slow
def test_a_site_model_uses_the_weather_from_its_first_day_and_is_no_worse_without(tmp_path):
    water, weather = synthetic_site(days=64)
    write_hourly(tmp_path / "old.csv", water.part(slice(24 * 60)))
    write_hourly(tmp_path / "new.csv", water.part(slice(24 * 58, None)))
    write_hourly(tmp_path / "sky.csv", weather, WEATHER_VARIABLES)
    assert "cut the error of temperature" in reefcast(
        "train", "old.csv", "--weather", "sky.csv", "--out", "a.reef", cwd=tmp_path
    )
    reefcast("train", "old.csv", "--out", "b.reef", cwd=tmp_path)
    assert len({Bundle(tmp_path / name).manifest.label.partition("@")[2] for name in ("a.reef", "b.reef")}) == 2

    def forecasts(bundle, *options):
        reefcast("hindcast", "new.csv", "--model", bundle, "--out", "out.csv", *options, cwd=tmp_path)
        return pd.read_csv(tmp_path / "out.csv").query("variable == 'temperature'")

    without = forecasts("a.reef")
    pd.testing.assert_frame_equal(without, forecasts("b.reef"))
    truth = pd.read_csv(tmp_path / "new.csv", index_col="time")[FORECAST_VARIABLES[TEMPERATURE]]
    errors = [
        (rows.value - rows.valid_at.map(truth)).abs().mean()
        for rows in (forecasts("a.reef", "--weather", "sky.csv"), without)
    ]
    assert errors[0] < 0.9 * errors[1]


NOON = int(np.datetime64("2024-06-30T12", "h").astype(int))
NAN = np.nan
# Each has these at noon UTC, as far as it goes: 20 °C, 5 m/s from 350°, 999 hPa, 600 W/m², 2.54 mm and 80 %.
TABLES = {
    "plain": (
        "time,air_temperature,wind_speed,wind_direction,pressure,sunlight,rain,humidity\n"
        "2024-06-30T12:00:00Z,20,5,350,999,600,2.54,80\n2024-06-30T13:00:00Z,21,6,10,1000,,0,81\n",
        [20, 5, 350, 999, 600, 2.54, 80],
    ),
    "Open-Meteo's own CSV": (
        "latitude,longitude,elevation,utc_offset_seconds,timezone,timezone_abbreviation\n37.2,-76.4,0.0,-14400,EST5EDT,EDT\n\n"
        "time,temperature_2m (°F),relative_humidity_2m (%),rain (inch),precipitation (inch),pressure_msl (hPa),"
        "wind_speed_10m (km/h),wind_direction_10m (°),shortwave_radiation (W/m²)\n"
        "2024-06-30T08:00,68,80,0,0.1,999,18,350,600\n2024-06-30T09:00,69,81,0,0,1000,19,10,650\n",
        [20, 5, 350, 999, 600, 2.54, 80],
    ),
    "NDBC": (
        "#YY  MM DD hh mm WDIR WSPD GST   PRES  ATMP  WTMP\n#yr  mo dy hr mn degT m/s  m/s    hPa  degC  degC\n"
        "2024 06 30 12 00 350  5.0  7.0  999.0  20.0  25.0\n2024 06 30 13 00 999 99.0 99.0 9999.0 999.0  25.0\n",
        [20, 5, 350, 999, NAN, NAN, NAN],
    ),
    "a logger, every half hour": (
        "TIMESTAMP,AirTC_Avg,RH,WS_ms_Avg,WindDir,BP_kPa,SlrW_Avg,Rain_mm_Tot,Temp\n"
        "2024-06-30 11:30,19,70,4,340,99.8,500,2,25\n2024-06-30 12:00,20,80,5,350,99.9,700,0.54,25\n"
        "2024-06-30 12:30,21,90,6,355,100,900,9,25\n",
        [20, 5, 350, 999, 600, 2.54, 80],
    ),
    "points that group thousands": (
        "time;pressure\n2024-06-30 11:00;998\n2024-06-30 12:00;1.000\n2024-06-30 13:00;1.016,9\n",
        [NAN, NAN, NAN, 1000, NAN, NAN, NAN],
    ),
    "a rate of rain": (
        "time,rain (mm/h)\n" + "".join(f"2024-06-30 {at},2.54\n" for at in ("11:15", "11:30", "11:45", "12:00")),
        [NAN, NAN, NAN, NAN, NAN, 2.54, NAN],
    ),
    "totals of three hours": (
        "time,precipitation (mm)\n2024-06-30 09:00,0\n2024-06-30 12:00,7.62\n2024-06-30 15:00,0\n",
        [NAN, NAN, NAN, NAN, NAN, 2.54, NAN],
    ),
    "a model's, every four hours": (
        "time,Air Temp (K),Wind Speed (knots),Wind Direction\n"
        "2024-06-30 10:00,291.15,7.775,330\n2024-06-30 14:00,295.15,11.663,10\n",
        [20, 5, 350, NAN, NAN, NAN, NAN],
    ),
}


@pytest.mark.parametrize("kind", TABLES)
def test_weather_tables(tmp_path, kind):
    text, expected = TABLES[kind]
    (tmp_path / "sky.csv").write_text(text)
    zone = parse_zone("+09:00" if kind in ("plain", "Open-Meteo's own CSV", "NDBC") else "UTC")  # those know their own
    weather = read_weather([tmp_path / "sky.csv"], ReadOptions(zone, stations=("the water's",)), print)
    np.testing.assert_allclose(weather.values[weather.hours == NOON][0], expected, atol=1e-3)


@pytest.mark.parametrize(
    ("header", "value", "cause"),
    [
        ("air_temperature", 75, "contradict"),
        ("pressure", 29.9, "contradict"),
        ("sunlight", 0.2, "kW"),
        ("Rain total (mm)", 103, "running total"),
        ("temperature", 20, "no column holds weather"),
    ],
)
def test_weather_that_could_be_misread_is_refused(tmp_path, header, value, cause):
    rows = "".join(f"2024-06-{day:02}T12:00Z,{value + day / 30}\n" for day in range(1, 31))
    (tmp_path / "sky.csv").write_text(f"time,{header}\n{rows}")
    with pytest.raises(UserError, match=cause):
        read_weather([tmp_path / "sky.csv"], ReadOptions(), print)


def test_weather_of_another_period_or_as_the_output_is_refused(tmp_path):
    write_hourly(tmp_path / "water.csv", HourlySeries(HOURS[:50], WATER[:50]))
    (tmp_path / "sky.csv").write_text(TABLES["plain"][0])
    command = "hindcast", "water.csv", "--weather", "sky.csv", "--out"
    assert "none of the record's hours" in reefcast(*command, "out.csv", cwd=tmp_path, ok=False)
    reefcast(*command, "sky.csv", cwd=tmp_path, ok=False)
    assert (tmp_path / "sky.csv").read_text() == TABLES["plain"][0]
