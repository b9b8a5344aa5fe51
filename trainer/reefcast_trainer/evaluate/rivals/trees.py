"""The tree models: one per lead, on the flattened window."""

import msgspec
import numpy as np
import xgboost
from sklearn.ensemble import RandomForestRegressor

from reefcast.variables import HORIZON, WINDOW, Array
from reefcast_trainer.evaluate.contest import Contest
from reefcast_trainer.fit.recipe import changed, load_recipe
from reefcast_trainer.fit.tuning import fit_forest


def optimized_forest(contest: Contest) -> Array:
    recipe = load_recipe("paper")
    settings = changed(recipe.forest, "trees", round(recipe.forest.trees * contest.sizes.tree_share))
    if len(contest.sizes.leads) < HORIZON:  # leads that are hours apart cannot be smoothed together
        settings = changed(settings, "smoothing", [0])
    recipe = msgspec.structs.replace(recipe, forest=settings)
    columns = np.tile(contest.variables, WINDOW)
    forest, chosen = fit_forest(recipe, columns, contest.flat("train"), contest.flat("validation"), contest.seed)
    contest.importances = forest.feature_importances_.reshape(WINDOW, -1)
    contest.settings = msgspec.to_builtins(chosen) | {"smoothing": np.asarray(forest.smoothing).tolist()}
    return forest.predict(contest.flat("test").rows)


def random_forest(contest: Contest) -> Array:
    (rows, targets), test = contest.flat("train"), contest.flat("test").rows
    trees = round(200 * contest.sizes.tree_share)
    forest = RandomForestRegressor(trees, max_features="sqrt", n_jobs=-1, random_state=contest.seed)
    return np.stack(
        [forest.fit(rows, lead.squeeze()).predict(test).reshape(len(test), -1) for lead in targets.swapaxes(0, 1)],
        axis=1,
    )


def gradient_boosting(contest: Contest) -> Array:
    """XGBoost's histograms stand in for exact splits, which would take days at the paper's size."""
    (rows, targets), test = contest.flat("train"), contest.flat("test").rows
    model = xgboost.XGBRegressor(
        n_estimators=300, max_depth=3, learning_rate=0.05, max_bin=64, random_state=contest.seed
    )
    return np.stack(
        [model.fit(rows, lead).predict(test).reshape(len(test), -1) for lead in targets.swapaxes(0, 1)],
        axis=1,
    )
