"""From a site's record to a fitted, calibrated model."""

from typing import NamedTuple

import numpy as np
import torch

from reefcast.core.arrays import Array
from reefcast.core.series import HourlySeries
from reefcast.core.variables import FORECAST_VARIABLES, VARIABLES, present
from reefcast.errors import UserError
from reefcast.forecast.astronomy import Position
from reefcast.forecast.bundle import VariableStats
from reefcast.forecast.installed import GENERAL
from reefcast.forecast.model import Model
from reefcast_trainer.fit.blend import fit_blend, refitted
from reefcast_trainer.fit.paper import fit_paper
from reefcast_trainer.fit.uncertainty import edges_and_scenarios, scaled_errors
from reefcast_trainer.fit.weather import SITE_ERROR_SHARE, start_at_site, taught, with_forecast_errors
from reefcast_trainer.models.fitted import Errors, FittedModel
from reefcast_trainer.models.network import load_network
from reefcast_trainer.models.recipe import Recipe
from reefcast_trainer.windows import Windows, split, windows_of

TRAINING_SHARE = 0.85
MAX_SCORED_WINDOWS = 6000
_MIN_HOURS = 7 * 24
_MIN_CALIBRATION_HOURS = 30 * 24


class TrainingResult(NamedTuple):
    fitted: FittedModel
    validated: FittedModel  # the same, before it had seen the validation period
    error_scenarios: Array
    trained: Windows  # all that `fitted` was fitted to
    validation: Windows
    weather_ratios: Array | None  # (variable,): the error with the weather, over that without

    @property
    def held(self) -> Windows:
        """Enough of the validation period to draw and to verify on."""
        return self.validation.thinned(MAX_SCORED_WINDOWS)


def fit_site(recipe: Recipe, train: Windows, validation: Windows, seed: int) -> tuple[FittedModel, Array]:
    """The model, and its error scenarios (scenario, lead, variable)."""
    held = validation.thinned(MAX_SCORED_WINDOWS)
    if recipe.kind == "paper":
        fitted = fit_paper(recipe, train, validation, seed)
    else:
        fitted = fit_blend(recipe, load_network(GENERAL), train, held, seed)
    error_scenarios = Model(GENERAL).error_scenarios
    # The general bands were set on years of water; a few weeks of one season would not improve them.
    if fitted.forest and (recipe.kind == "paper" or len(validation) >= _MIN_CALIBRATION_HOURS):
        edges, error_scenarios = edges_and_scenarios(
            scaled_errors(fitted.predict(held), held.future()), error_scenarios
        )
        fitted.graph.calibration = torch.tensor(edges, dtype=torch.float32)
    return fitted, error_scenarios


def train_site(
    record: HourlySeries, recipe: Recipe, position: Position | None, seed: int, weather: HourlySeries | None = None
) -> TrainingResult:
    splits = split(record, position, TRAINING_SHARE) if len(record.hours) >= _MIN_HOURS else []
    if not splits or not all(map(len, splits)):
        raise UserError(
            f"training needs at least a week of hourly values, and these files have {len(record.hours)} scattered or "
            "consecutive hours. Until there are more, the buoy forecasts with the general model"
        )
    train, validation = splits
    validation = validation.with_features()
    validated, error_scenarios = fit_site(recipe, train, validation, seed)
    everything = windows_of(record, position).scorable()
    validated.weather_start = Model(GENERAL).weather_start
    weather_ratios = None
    if weather and validated.weather_start:
        doubted = with_forecast_errors(weather, seed, SITE_ERROR_SHARE)
        part = taught(validated.predict, everything, doubted, validated.weather_start)
        validated.weather_start = start_at_site(validated.weather_start, part)
        weather_ratios = part.error_ratios()
    fitted = refitted(validated, recipe, load_network(GENERAL), everything, seed)
    trained = train if recipe.kind == "paper" else everything
    return TrainingResult(fitted, validated, error_scenarios, trained, validation, weather_ratios)


def describe_variables(values: Array, errors: Errors, fitted: FittedModel) -> dict[str, VariableStats]:
    """For the manifest, from the training `values` (hour, variable)."""

    def figure(value: float) -> float | None:
        return None if np.isnan(value) else float(f"{value:.4g}")

    described = {}
    for i in present(values):
        low, high = np.nanpercentile(values[:, i], [0.1, 99.9]).astype(float).round(5).tolist()
        weights = {part: round(weight, 2) for part, weight in fitted.weights[i].items()}
        described[FORECAST_VARIABLES[i]] = VariableStats(
            VARIABLES[FORECAST_VARIABLES[i]].unit, low, high, figure(errors.model[i]), figure(errors.naive[i]), weights
        )
    return described
