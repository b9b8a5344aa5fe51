"""The day's low and high, each rule's chance, and the guard against a bad model. The water is synthetic."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm
from support import START, eventually, reefcast

from reefcast.alerts.rules import Condition, Rule, shipped_rules
from reefcast.core.seawater import oxygen_solubility_mgl
from reefcast.core.series import HourlySeries, Window
from reefcast.core.times import hour_moment
from reefcast.core.variables import DO_MGL, DO_PERCENT, PH, SALINITY, TEMPERATURE
from reefcast.forecast.installed import GENERAL
from reefcast.forecast.model import Model
from reefcast.forecast.naive import naive_forecasts
from reefcast.forecast.outlook import Outlook
from reefcast.forecast.prediction import HIGH, LEVELS, LOW, Prediction
from reefcast.forecast.skill import Skill
from reefcast.outlets.files import write_hourly
from reefcast.simulator.estuary import POSITION, estuary
from reefcast_trainer.evaluate.replay import Forecaster, Replay
from reefcast_trainer.windows import windows_of

RULES = shipped_rules()
HOURS = START + np.arange(1500)
WINDOWS = windows_of(HourlySeries(HOURS, estuary(HOURS, seed=3)), POSITION)[48:-24]
STEADY = Window(100, np.full((48, 7), 6.0))
NO_LEANING = np.zeros(7)


def outlook_of(futures):
    """Of a model that forecasts no extremes of its own."""
    value = np.median(futures, axis=0)
    return Outlook(Prediction(value, np.ones_like(value), np.ones_like(value)), futures - value, NO_LEANING)


def test_without_a_direct_forecast_a_rules_chance_is_the_share_of_futures_on_which_it_fires():
    futures = np.full((100, 24, 7), 8.0)
    futures[:, 9:12, DO_MGL] = np.linspace(2.6, 4.6, 100)[:, None]
    risk = RULES["low_oxygen"].risk(STEADY, outlook_of(futures))
    assert (risk.probability, risk.worst, risk.worst_case) == pytest.approx((0.7, 3.6, 2.7), abs=0.02)
    assert risk.expected_at == hour_moment(110)
    assert RULES["hypoxia"].risk(STEADY, outlook_of(futures)).probability == 0
    window = Window(100, STEADY.values.copy())
    window.values[-2:, TEMPERATURE] = 33  # hours already endured count
    futures[:40, 0, TEMPERATURE] = 33
    futures[40:, 5:7, TEMPERATURE] = 33
    assert RULES["eastern_heat"].risk(window, outlook_of(futures)).probability == 0.4
    futures[..., SALINITY] = np.nan
    assert RULES["warm_and_fresh"].risk(window, outlook_of(futures)) is None


@given(st.floats(-1.5, 1.5))
def test_any_threshold_on_either_side_gets_the_chance_that_the_quantiles_give(deviations):
    offsets = norm.ppf(np.linspace(0.005, 0.995, 100))[:, None, None] * np.ones((24, 7))
    quantiles = norm.ppf(LEVELS)[:, None] * np.ones(7)
    ones = np.ones((24, 7))
    outlook = Outlook(Prediction(20 * ones, ones, ones, 20 + np.array([quantiles, -quantiles])), offsets, NO_LEANING)
    for side, expected in (("below", norm.cdf(deviations)), ("above", norm.sf(deviations))):
        rule = Rule(name="a", message="", when=[Condition(variable="temperature", **{side: 20 + deviations})])
        assert rule.risk(STEADY, outlook).probability == pytest.approx(expected, abs=0.025)


def test_the_days_extremes_beat_those_of_the_curve_and_most_lie_in_their_ranges():
    model = Model(GENERAL)
    water = estuary(HOURS, seed=3)
    water += np.random.default_rng(0).normal(0, 0.1, water.shape) * water.std(axis=0)  # which no curve can foresee
    windows = windows_of(HourlySeries(HOURS, water), POSITION)[48:-24]
    prediction = Prediction(
        *map(np.concatenate, zip(*(each for _, each in Replay().forecasts(Forecaster.of(model), windows))))
    )
    outlooks = [Outlook(prediction.one(index), model.error_scenarios, NO_LEANING) for index in range(len(windows))]
    for side, slot, extreme_of in ((LOW, DO_MGL, np.min), (HIGH, TEMPERATURE, np.max)):
        actual = extreme_of(windows.future()[..., slot], axis=1)
        likely, worst, best, lead, give_or_take_h = np.transpose(
            [each.prospect(side, slot).extreme for each in outlooks]
        )
        assert np.abs(likely - actual).mean() < np.abs(extreme_of(prediction.value[..., slot], axis=1) - actual).mean()
        assert 0.75 < ((actual - worst) * (best - actual) >= 0).mean() < 0.99
        actual_lead = 1 + (windows.future()[..., slot] == actual[:, None]).argmax(axis=1)
        assert (np.abs(actual_lead - lead) <= give_or_take_h).mean() > 0.65 and np.median(give_or_take_h) < 12
    for outlook in outlooks:
        risk = Rule(name="a", message="", when=[Condition(variable="do_mgl", below=4.5)]).risk(STEADY, outlook)
        assert not risk.probability or risk.expected_at <= hour_moment(100 + outlook.prospect(LOW, DO_MGL).extreme.lead)


def test_a_bad_model_is_leant_away_from_for_its_bad_variable_and_only_while_it_is_bad():
    general = Forecaster.of(Model(GENERAL))

    def spoilt(windows):
        prediction = general.predict(windows)
        prediction.value[windows.issued() < START + 300, :, PH] += 0.3
        return prediction

    batches = Replay().forecasts(general._replace(predict=spoilt), WINDOWS)
    errors = np.concatenate([prediction.value for _, prediction in batches]) - WINDOWS.future()
    unspoilt = general.predict(WINDOWS).value - WINDOWS.future()
    naive = naive_forecasts(WINDOWS.past()) - WINDOWS.future()[:, None]

    def rms(errors, axis=None):
        return np.sqrt(np.mean(errors**2, axis=axis))

    first, later, mended = slice(10), slice(48, 250), slice(-200, None)
    assert rms(errors[first, :, PH]) > 0.25
    assert rms(errors[later, :, PH]) < 1.05 * rms(naive[later, ..., PH], (0, 2)).min()
    assert rms(errors[mended, :, PH]) < 1.1 * rms(unspoilt[mended, :, PH])
    assert rms(errors[..., TEMPERATURE]) < 1.02 * rms(unspoilt[..., TEMPERATURE])


def test_scores_that_an_older_release_stored_do_not_set_off_the_guard():
    skill = Skill()
    skill.scores[...] = np.array([4000, 3000, 3000, 3000, 4000])[:, None]
    for _ in range(24):
        skill.add(np.ones((24, 4, 7)) * np.array([0.8, 1, 1, 1])[:, None], np.ones((24, 7), bool))
    assert skill.ratios()["ph"] > 1 and skill.leaning() is None


def test_every_message_gives_one_low_and_hindcast_gives_the_same_risks(rig, heard, tmp_path):
    nights = np.arange(400)
    rig.values[:, DO_MGL] = (8 - nights / 25 + 1.5 * np.cos((nights - 21) / 24 * 2 * np.pi)).round(2)
    solubility = oxygen_solubility_mgl(rig.values[:, TEMPERATURE], rig.values[:, SALINITY])
    rig.values[:, DO_PERCENT] = (100 * rig.values[:, DO_MGL] / solubility).round(2)
    rig.run(72)
    eventually(lambda: len(heard.of("forecast")) == 61 and heard.of("health")[-1]["time"].startswith("2026-07-12T23"))
    forecasts = {each["issued_at"]: each for each in heard.of("forecast")}
    last = forecasts[max(forecasts)]
    oxygen = last["variables"]["do_mgl"]
    low = oxygen["low"]
    (warning,) = [alert for alert in heard.of("health")[-1]["active"] if alert["name"] == "low_oxygen:forecast"]
    assert low["value"] == warning["risk"]["worst"] == heard.of("health")[-1]["outlook"]["do_mgl"][0]
    assert low["lower"] == warning["risk"]["worst_case"] < low["value"] <= min(oxygen["value"]) + 0.005
    assert low["value"] == pytest.approx(rig.values[72:96, DO_MGL].min(), abs=1)  # it falls by 1 mg/L a day
    assert "2026-07-13T07" <= low["expected_at"] <= "2026-07-13T12" and oxygen["high"]["value"] > low["value"] + 2

    write_hourly(tmp_path / "water.csv", HourlySeries(rig.hours[:72], rig.values[:72]))
    position = "--position={},{}".format(*POSITION)
    reefcast("hindcast", "water.csv", position, "--out", "out.csv", "--risks", "risks.csv", cwd=tmp_path)
    risks = pd.read_csv(tmp_path / "risks.csv")
    assert list(risks) == ["issued_at", "rule", "probability", "warning"] and len(risks) == 2 * 61
    standing = {(each["time"], alert["name"]) for each in heard.of("alert") for alert in each["active"]}
    for issued_at, rule, probability, warned in risks.itertuples(index=False):
        assert probability == pytest.approx(forecasts[issued_at]["risks"][rule]["probability"], abs=0.011)
        assert warned == ((issued_at, f"{rule}:forecast") in standing)
    assert set(risks.warning) == {0, 1}
    assert "same file" in reefcast("hindcast", "water.csv", "--out", "a", "--risks", "a", cwd=tmp_path, ok=False)
