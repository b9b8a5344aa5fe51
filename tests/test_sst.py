import json
import math

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from sklearn.linear_model import Lasso
from support import reefcast

from reefcast.errors import UserError
from reefcast_trainer import metrics
from reefcast_trainer.sst import models
from reefcast_trainer.sst.baselines import baselines
from reefcast_trainer.sst.grid import neighbour_columns
from reefcast_trainer.sst.study import design

PREDICTORS = [f"x{number}" for number in range(10)]


def synthetic(timed):
    rng = np.random.default_rng(0)
    grid = pd.DataFrame(rng.normal(size=(2500, 10)), columns=PREDICTORS)
    grid["lat"], grid["lon"] = (rng.integers(20, size=2500) / 10 + start for start in (-15, 145))
    grid["sst"] = 27 + 2 * grid.x1 - grid.x4 + 0.5 * grid.x7 + rng.normal(0, 0.3, 2500)
    return grid.assign(time=1.6e9 + 86400 * np.arange(2500)) if timed else grid


def test_metrics_match_values_worked_by_hand():
    actual = np.array([20.0, 25, 25, 50])
    predicted = np.array([22.0, 24, 25, 45])
    assert metrics.mae(predicted - actual) == 2 and metrics.rmse(predicted - actual) == math.sqrt(30 / 4)
    assert metrics.rmspe(actual, predicted) == pytest.approx(math.sqrt((0.01 + 0.0016 + 0.01) / 4))
    # bins one degree wide, from 20
    p = np.full(30, 0.5)
    q = np.full(30, 0.5)
    p[[0, 5, 29]] += 1, 2, 1
    q[[2, 4, 5, 25]] += 1
    assert metrics.kl_divergence(actual, predicted) == pytest.approx(scipy.stats.entropy(p, q))


def test_lasso_recovers_the_true_predictors():
    model, _ = models.penalized(Lasso, design(synthetic(timed=True), "sst", PREDICTORS))
    assert {n: c for n, c in zip(model.predictors, model.coefficients) if c} == pytest.approx(
        {"x1": 2, "x4": -1, "x7": 0.5}, abs=0.08
    )


def test_splits_keep_neighbours_together():
    grid = synthetic(timed=True)
    times = [grid.time[part.predictors.index] for part in design(grid, "sst", PREDICTORS)[:3]]
    assert [len(t) for t in times] == [1750, 250, 500] and times[0].max() < times[1].min() < times[1].max() < times[
        2
    ].min()
    study = design(grid.drop(columns="time"), "sst", ["lat", "lon"])
    squares = [set(map(tuple, ((part.predictors * 10).round() - [-150, 1450]).to_numpy() // 4)) for part in study[:3]]
    assert study.method == "by spatial block" and sum(map(len, squares)) == len(set.union(*squares)) == 25


@pytest.mark.parametrize(
    "restated",
    [lambda g: g.sst * 1.8 + 32, lambda g: g.sst - 3 * g.lat, lambda g: (g.sst - 28).clip(lower=0)],
)
def test_a_restatement_of_the_target_is_refused(restated):
    with pytest.raises(UserError, match="hotspot merely restates sst"):
        design(synthetic(timed=True).assign(hotspot=restated), "sst", ["x1", "hotspot"])


def test_the_four_nearest_coarse_cells_of_the_same_day():
    cells = [
        (day * 86400, lat, lon, 100 * day + 10 * lat + lon) for day in (0, 1) for lat in range(3) for lon in range(3)
    ]
    coarse = pd.DataFrame(cells, columns=["time", "Latitude", "Longitude", "gcm"])
    point = pd.DataFrame({"time": [129600], "lat": 0.1, "lon": 1.7})
    found = neighbour_columns(point, coarse, "gcm").iloc[0]
    assert found.filter(like="coarse").tolist() == [102, 101, 112, 111] and (
        found["lat.n3"],
        found["lon.n3"],
    ) == (1, 2)


def test_the_baselines_are_each_places_own_yesterday_and_its_mean_for_the_day_of_the_year():
    days = pd.date_range("2001-01-01", "2003-12-31")
    cells = [
        (day.timestamp(), lat, 145, 100 * lat + day.day_of_year + (day.year - 2001) / 2)
        for day in days
        for lat in (1, 2)
    ]
    grid = pd.DataFrame(cells, columns=["time", "lat", "lon", "sst"])
    study = design(grid, "sst", ["lat"])
    found = baselines(grid, "sst", study)
    np.testing.assert_allclose(study.test.target - found["Yesterday's value"], 1)
    np.testing.assert_allclose(study.test.target - found["Day-of-year mean"], 0.75)


def test_saved_trees_predict_as_the_fitted_ones():
    study = design(synthetic(timed=True), "sst", PREDICTORS[:5])
    for saved, fitted in (models.random_forest(study), models.boosted(study)):
        np.testing.assert_allclose(
            saved.predict(study.test.predictors), fitted.predict(study.test.predictors.to_numpy()), atol=1e-3
        )


@pytest.mark.slow
def test_the_command_compares_saves_and_applies(tmp_path):
    grid = synthetic(timed=False).rename(columns={"x0": "=$x0$<b>"})
    (tmp_path / "table.csv").write_text("My reef\n\n" + grid.to_csv(index=False, sep=";", decimal=","))
    assert "split by spatial block" in reefcast("sst", "table.csv", "--target", "SST", cwd=tmp_path)
    scores = pd.read_csv(tmp_path / "sst/scores.csv", index_col="model")
    assert list(scores) == ["MSE", "MAE", "RMSE", "RMSPE", "KLD"] and scores.RMSE["Lasso"] == pytest.approx(
        0.3, abs=0.03
    )
    assert len(scores) == 5 and (tmp_path / "sst/report.html").read_text().count("<img") == 6
    assert json.loads((tmp_path / "sst/model.json").read_text())["name"] in ("Lasso", "Ridge")
    reefcast("sst", "table.csv", "--apply", "sst/model.json", cwd=tmp_path)
    applied = pd.read_csv(tmp_path / "predictions.csv")
    assert (applied.sst_predicted - grid.sst).std() == pytest.approx(0.3, abs=0.02) and "'=$x0$<b>" in applied
