"""The paper's four models, and saving one without pickle."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pandas as pd
import treelite
import xgboost
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Lasso, Ridge
from sklearn.model_selection import GroupKFold, validation_curve
from sklearn.preprocessing import StandardScaler

from reefcast.core.arrays import Array
from reefcast_trainer.sst.study import Study


class Saved(msgspec.Struct, kw_only=True):
    """Linear coefficients in the predictors' own units, or trees in treelite's format."""

    format: int = 1
    name: str
    target: str = ""
    coarse_column: str | None = None
    predictors: list[str]
    coefficients: list[float] = []
    intercept: float = 0.0
    trees: bytes = b""

    def predict(self, table: pd.DataFrame) -> Array:
        rows = table[self.predictors].to_numpy()
        if not self.trees:
            return np.asarray(rows @ self.coefficients + self.intercept)
        found = treelite.gtil.predict(treelite.Model.deserialize_bytes(self.trees), rows.astype(np.float32)).ravel()
        return np.asarray(np.where(np.isnan(rows).any(axis=1), np.nan, found))


class PenaltyPath(NamedTuple):
    penalties: Array
    coefficients: Array  # penalty, predictor; standardized
    errors: Array  # penalty, fold
    chosen: float


def penalized(kind: type[Lasso] | type[Ridge], study: Study) -> tuple[Saved, PenaltyPath]:
    """The penalty is the largest within one standard error of the best in cross-validation."""
    predictors, target, blocks = study.train
    scaler = StandardScaler().fit(predictors)
    rows = scaler.transform(predictors)
    penalties = np.logspace(-4, 0.3, 40) * target.std() if kind is Lasso else np.logspace(-6, 2, 40) * len(rows)
    model = Lasso(precompute=True, max_iter=100_000) if kind is Lasso else Ridge()
    folds = GroupKFold(min(5, len(np.unique(blocks))))
    options = {"param_name": "alpha", "param_range": penalties, "scoring": "neg_mean_squared_error"}
    errors = -validation_curve(model, rows, target, groups=blocks, cv=folds, **options)[1]
    best = errors[errors.mean(axis=1).argmin()]
    chosen = penalties[errors.mean(axis=1) <= best.mean() + best.std(ddof=1) / np.sqrt(len(best))].max()
    path = np.array([model.set_params(alpha=penalty).fit(rows, target).coef_.copy() for penalty in penalties])
    slopes = model.set_params(alpha=chosen).fit(rows, target).coef_ / scaler.scale_
    intercept = float(model.intercept_ - slopes @ scaler.mean_)
    saved = Saved(
        name=kind.__name__, predictors=list(predictors.columns), coefficients=slopes.tolist(), intercept=intercept
    )
    return saved, PenaltyPath(penalties, path, errors, float(chosen))


def random_forest(study: Study) -> tuple[Saved, Any]:
    predictors, target, _ = study.train
    samples = min(len(target), 50_000)
    forest = RandomForestRegressor(100, min_samples_leaf=20, max_samples=samples, n_jobs=-1, random_state=0)
    trees = treelite.sklearn.import_model(forest.fit(predictors.to_numpy(), target)).serialize_bytes()
    return Saved(name="Random Forest", predictors=list(predictors.columns), trees=trees), forest


def boosted(study: Study) -> tuple[Saved, xgboost.XGBRegressor]:
    model = xgboost.XGBRegressor(
        n_estimators=2000, learning_rate=0.05, max_depth=5, early_stopping_rounds=30, random_state=0
    )
    parts = [(part.predictors.to_numpy(), part.target) for part in (study.train, study.validation)]
    model.fit(*parts[0], eval_set=parts, verbose=False)
    trees = treelite.frontend.from_xgboost(model.get_booster()[: model.best_iteration + 1]).serialize_bytes()
    return Saved(name="XGBoost", predictors=list(study.train.predictors.columns), trees=trees), model


MODELS: list[Callable[[Study], tuple[Saved, Any]]] = [
    partial(penalized, Lasso),
    partial(penalized, Ridge),
    random_forest,
    boosted,
]
