"""Fitting the forest with the settings that validate best."""

from typing import Any, NamedTuple

import msgspec
import numpy as np

from reefcast.core.arrays import Array
from reefcast.core.variables import FORECAST_VARIABLES
from reefcast_trainer.models.forest import OptimizedForest
from reefcast_trainer.models.recipe import ForestSettings, Recipe, changed
from reefcast_trainer.progress import bars

# In place of a column's variable.
UNUSED = -1
UNGROUPED = -2

_TRIAL_TREES = 16
_TRIAL_LEADS = [2, 11, 23]


class Examples(NamedTuple):
    rows: Array  # (row, column)
    targets: Array  # (row, lead, variable)


def column_groups(column_variables: Array, groups: list[list[str]]) -> Array:
    """Each column's group, from its variable. What no group names forms one more."""
    group_of = {FORECAST_VARIABLES.index(name): number for number, names in enumerate(groups) for name in names}
    return np.array([UNUSED if v == UNUSED else group_of.get(v, len(groups)) for v in column_variables])


def forest_from(settings: ForestSettings, column_variables: Array, per_lead: bool, seed: int) -> OptimizedForest:
    """Unfitted. `column_variables` (column,) has the slot of each column's variable."""
    fixed: dict[str, Any] = {"groups": column_groups(column_variables, settings.groups), "smoothing": 0.0}
    return OptimizedForest(**msgspec.structs.asdict(settings) | fixed, per_lead=per_lead, random_state=seed)


def choose_settings(
    recipe: Recipe, column_variables: Array, train: Examples, validation: Examples, seed: int
) -> ForestSettings:
    """Try the recipe's alternatives one setting at a time, on small forests."""
    per_lead = recipe.kind == "paper"
    leads = _TRIAL_LEADS if per_lead and train.targets.shape[1] > max(_TRIAL_LEADS) else slice(None)

    def error(settings: ForestSettings) -> float:
        trial = changed(settings, "trees", min(settings.trees, _TRIAL_TREES))
        with bars(shown=False):
            forest = forest_from(trial, column_variables, per_lead, seed).fit(train.rows, train.targets[:, leads])
        return float(((forest.predict(validation.rows) - validation.targets[:, leads]) ** 2).mean())

    best = recipe.forest
    least = error(best) if recipe.search else 0
    for key, values in recipe.search.items():
        for other in [changed(best, key, value) for value in values if value != getattr(best, key)]:
            if (found := error(other)) < least:
                best = other
                least = found
    return best


def fit_forest(
    recipe: Recipe, column_variables: Array, train: Examples, validation: Examples, seed: int
) -> tuple[OptimizedForest, ForestSettings]:
    """The fitted forest, and the settings that were chosen for it."""
    settings = choose_settings(recipe, column_variables, train, validation, seed)
    forest = forest_from(settings, column_variables, recipe.kind == "paper", seed).fit(*train)
    choose_smoothing(forest, settings.smoothing, validation)
    return forest, settings


def choose_smoothing(forest: OptimizedForest, strengths: list[float], validation: Examples) -> None:
    """Per variable, since the moving average that calms pH also cuts a tide by 8 %."""
    means = forest.leaf_means(validation.rows)
    errors = []
    for strength in strengths:
        forest.smoothing = strength
        matrix, offset = forest.readout()
        predicted = (means @ matrix + offset).reshape(validation.targets.shape)
        errors.append(((predicted - validation.targets) ** 2).mean(axis=(0, 1)))
    forest.smoothing = np.array(strengths)[np.argmin(errors, axis=0)]
