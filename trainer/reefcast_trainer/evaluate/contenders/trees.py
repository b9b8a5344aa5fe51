"""The tree models: one per lead, on the flattened window."""

import msgspec
import numpy as np
import xgboost
from sklearn.ensemble import RandomForestRegressor

from reefcast.core.series import HISTORY_HOURS, HORIZON_HOURS
from reefcast_trainer.evaluate.benchmark_data import BenchmarkData, Entry
from reefcast_trainer.fit.tuning import fit_forest
from reefcast_trainer.models.recipe import changed, load_recipe

PLAIN_FOREST_TREES = 200


def optimized_forest(data: BenchmarkData) -> Entry:
    recipe = load_recipe("paper")
    settings = changed(recipe.forest, "trees", round(recipe.forest.trees * data.sizes.tree_share))
    if len(data.sizes.leads) < HORIZON_HOURS:  # leads that are hours apart cannot be smoothed together
        settings = changed(settings, "smoothing", [0])
    recipe = msgspec.structs.replace(recipe, forest=settings)
    columns = np.tile(data.variables, HISTORY_HOURS)
    forest, chosen = fit_forest(recipe, columns, data.flat("train"), data.flat("validation"), data.seed)
    return Entry(
        forest.predict(data.flat("test").rows),
        importances=forest.feature_importances_.reshape(HISTORY_HOURS, -1),
        settings=msgspec.to_builtins(chosen) | {"smoothing": np.asarray(forest.smoothing).tolist()},
    )


def random_forest(data: BenchmarkData) -> Entry:
    """Section 5.2's."""
    train = data.flat("train")
    test = data.flat("test").rows
    trees = round(PLAIN_FOREST_TREES * data.sizes.tree_share)
    forest = RandomForestRegressor(trees, max_features="sqrt", n_jobs=-1, random_state=data.seed)
    by_lead = [forest.fit(train.rows, targets.squeeze()).predict(test) for targets in train.targets.swapaxes(0, 1)]
    return Entry(np.stack([forecasts.reshape(len(test), -1) for forecasts in by_lead], axis=1))


def gradient_boosting(data: BenchmarkData) -> Entry:
    """Section 5.2's. XGBoost's histograms stand in for exact splits, which would take days at the paper's size."""
    train = data.flat("train")
    test = data.flat("test").rows
    model = xgboost.XGBRegressor(n_estimators=300, max_depth=3, learning_rate=0.05, max_bin=64, random_state=data.seed)
    by_lead = [model.fit(train.rows, targets).predict(test) for targets in train.targets.swapaxes(0, 1)]
    return Entry(np.stack([forecasts.reshape(len(test), -1) for forecasts in by_lead], axis=1))
