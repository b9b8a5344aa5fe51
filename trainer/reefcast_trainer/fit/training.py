"""From a site's record to a fitted, calibrated model and its manifest."""

from typing import Any, NamedTuple

import msgspec
import numpy as np
import torch

from reefcast.core.arrays import Array
from reefcast.core.series import HourlySeries
from reefcast.core.variables import FORECAST_VARIABLES, VARIABLES, present
from reefcast.errors import UserError
from reefcast.forecast.astronomy import Position
from reefcast.forecast.bundle import Manifest, VariableStats
from reefcast.forecast.features import TRAINING_INPUTS
from reefcast.forecast.installed import GENERAL
from reefcast.forecast.model import Model
from reefcast_trainer.fit.blend import fit_blend, refitted
from reefcast_trainer.fit.paper import fit_paper
from reefcast_trainer.fit.uncertainty import edges_and_scenarios, scaled_errors
from reefcast_trainer.fit.weather import SITE_ERROR_SHARE, start_at_site, taught, with_forecast_errors
from reefcast_trainer.models.fitted import Errors, FittedModel, errors_of
from reefcast_trainer.models.network import load_network
from reefcast_trainer.models.recipe import Recipe
from reefcast_trainer.windows import Windows, split, windows_of

TRAINING_SHARE = 0.85
MAX_SCORED_WINDOWS = 6000
_MIN_HOURS = 7 * 24
_MIN_CALIBRATION_HOURS = 30 * 24
_NEARLY_A_YEAR_DAYS = 300
_WORTH_TELLING = 0.99


class TrainingResult(NamedTuple):
    manifest: Manifest
    fitted: FittedModel
    error_scenarios: Array
    validation: Windows
    validated: Array  # its forecasts, made before the model had seen it


def fit_site(recipe: Recipe, train: Windows, validation: Windows, seed: int) -> tuple[FittedModel, Array]:
    """The model, and its error scenarios (scenario, lead, variable)."""
    if recipe.kind == "paper":
        fitted = fit_paper(recipe, train, validation, seed)
    else:
        fitted = fit_blend(recipe, load_network(GENERAL), train, validation, seed)
    error_scenarios = Model(GENERAL).error_scenarios
    # The general bands were set on years of water; a few weeks of one season would not improve them.
    if fitted.forest and (recipe.kind == "paper" or len(validation) >= _MIN_CALIBRATION_HOURS):
        held = validation.thinned(MAX_SCORED_WINDOWS)
        edges, error_scenarios = edges_and_scenarios(
            scaled_errors(fitted.predict(held), held.future()), error_scenarios
        )
        fitted.graph.calibration = torch.tensor(edges, dtype=torch.float32)
    return fitted, error_scenarios


def train_site(
    name: str,
    record: HourlySeries,
    recipe: Recipe,
    position: Position | None,
    seed: int,
    weather: HourlySeries | None = None,
) -> TrainingResult:
    splits = split(record, position, TRAINING_SHARE) if len(record.hours) >= _MIN_HOURS else []
    if not splits or not all(map(len, splits)):
        raise UserError(
            f"training needs at least a week of hourly values, and these files have {len(record.hours)} scattered or "
            "consecutive hours. Until there are more, the buoy forecasts with the general model"
        )
    train, validation = splits
    fitted, error_scenarios = fit_site(recipe, train, validation, seed)
    held = validation.thinned(MAX_SCORED_WINDOWS)
    validated = fitted.predict(held).value
    errors = errors_of(validated, held)
    everything = windows_of(record, position).scorable()
    fitted.weather_start = Model(GENERAL).weather_start
    verdicts = [_verdict(errors, fitted, len(train) / 24, len(validation) / 24)]
    if weather and fitted.weather_start:
        doubted = with_forecast_errors(weather, seed, SITE_ERROR_SHARE)
        part = taught(fitted.predict, everything, doubted, fitted.weather_start)
        fitted.weather_start = start_at_site(fitted.weather_start, part)
        verdicts.append(_weather_verdict(part.error_ratios()))
    fitted = refitted(fitted, recipe, load_network(GENERAL), everything, seed)
    chosen: dict[str, Any] = msgspec.to_builtins(recipe)
    if fitted.forest:
        smoothing = np.asarray(fitted.forest.smoothing).tolist()
        chosen["chosen"] = msgspec.to_builtins(fitted.settings) | {"smoothing": smoothing}
    manifest = Manifest(
        name=name,
        inputs=TRAINING_INPUTS,
        recipe=chosen,
        seed=seed,
        position=position,
        training_period=train.period(),
        validation_period=validation.period(),
        variables=describe_variables(train.values, errors, fitted),
        verdict=" ".join(verdicts),
        fitted_to_site=fitted.forest is not None,
    )
    return TrainingResult(manifest, fitted, error_scenarios, held, validated)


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


def _verdict(errors: Errors, fitted: FittedModel, training_days: float, validation_days: float) -> str:
    ratio = errors.ratio()
    if np.isnan(ratio):
        return "Do not rely on this model: its validation period has no changing values to score it on."
    sentences = [
        f"Over {validation_days:.0f} days held back from fitting, this model's error was {abs(1 - ratio):.0%} "
        + (
            "smaller than the naive forecast's."
            if ratio < 1
            else "larger than the naive forecast's: do not rely on it."
        )
    ]
    if worse := [FORECAST_VARIABLES[i] for i in np.flatnonzero(errors.model > errors.naive)]:
        sentences.append(f"It did not beat the naive forecast for {', '.join(worse)}.")
    if fitted.forest is None:
        sentences.append(
            "A model fitted to this record was not clearly better, so the bundle falls back to the general model."
        )
    if training_days < _NEARLY_A_YEAR_DAYS:
        sentences.append(f"It has seen {training_days:.0f} days of this site, so train again once there is a year.")
    return " ".join(sentences)


def _weather_verdict(error_ratios: Array) -> str:
    gains = [
        f"{FORECAST_VARIABLES[i]} by {1 - error_ratios[i]:.0%}" for i in np.flatnonzero(error_ratios < _WORTH_TELLING)
    ]
    if not gains:
        return "The weather did not help in the last months of this record. On the buoy, it is used once it does."
    return f"In the last months, this weather, with errors added, cut the error of {', '.join(gains)}."
