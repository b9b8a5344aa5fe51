"""Judging a newly trained model, for its manifest."""

from typing import Any

import msgspec
import numpy as np

from reefcast.core.arrays import Array
from reefcast.core.variables import FORECAST_VARIABLES
from reefcast.forecast.bundle import Manifest
from reefcast.forecast.features import TRAINING_INPUTS
from reefcast.forecast.installed import GENERAL
from reefcast.forecast.model import Model
from reefcast_trainer.evaluate.falls import OXYGEN_RULES
from reefcast_trainer.evaluate.replay import Forecaster, Replay
from reefcast_trainer.evaluate.tally import Scores, Tally
from reefcast_trainer.fit.training import TrainingResult, describe_variables
from reefcast_trainer.models.fitted import Errors
from reefcast_trainer.models.recipe import Recipe

_NEARLY_A_YEAR_DAYS = 300
_WORTH_TELLING = 0.99


def validation_scores(name: str, training: TrainingResult) -> Scores:
    """As `hindcast` would give them, for the model as it was before it had seen the validation period."""
    tally = Tally(name, is_general=False, learnt_period=None)
    replay = Replay(OXYGEN_RULES)
    forecaster = Forecaster(training.validated.predict, training.error_scenarios)
    for replayed in replay.beside([Forecaster.of(Model(GENERAL))], forecaster, training.validation):
        tally.add(replayed)
    return tally.scores(training.validation, replay.risks)


def _site_verdict(scores: Scores, training: TrainingResult) -> list[str]:
    if np.isnan(scores.ratio("over_naive")):
        return ["Do not rely on this model: its validation period has no changing values to score it on."]
    sentences = [f"Over {scores.hours / 24:.0f} days held back, this model's error was {scores.comparison()}."]
    if scores.ratio("over_naive") >= 1:
        sentences.append("Do not rely on it.")
    elif training.fitted.forest and scores.ratio("over_general") >= 1:
        sentences.append("Keep the general model.")
    sentences += scores.cautions()
    if training.fitted.forest is None:
        sentences.append(
            "A model fitted to this record was not clearly better, so the bundle falls back to the general model."
        )
    elif training.fitted is not training.validated:
        sentences.append("It was then fitted to those days too, so only a later record can test it again.")
    if (days := len(training.trained) / 24) < _NEARLY_A_YEAR_DAYS:
        sentences.append(f"It has seen {days:.0f} days of this site, so train again once there is a year.")
    return sentences


def _weather_verdict(error_ratios: Array) -> str:
    gains = [
        f"{FORECAST_VARIABLES[i]} by {1 - error_ratios[i]:.0%}" for i in np.flatnonzero(error_ratios < _WORTH_TELLING)
    ]
    if not gains:
        return "The weather did not help in the last months of this record. On the buoy, it is used once it does."
    return f"In the last months, this weather, with errors added, cut the error of {', '.join(gains)}."


def manifest_of(name: str, training: TrainingResult, scores: Scores, recipe: Recipe, seed: int) -> Manifest:
    fitted = training.fitted
    verdict = _site_verdict(scores, training)
    if training.weather_ratios is not None:
        verdict.append(_weather_verdict(training.weather_ratios))
    chosen: dict[str, Any] = msgspec.to_builtins(recipe)
    if fitted.forest:
        smoothing = np.asarray(fitted.forest.smoothing).tolist()
        chosen["chosen"] = msgspec.to_builtins(fitted.settings) | {"smoothing": smoothing}
    errors = scores.errors.reindex(FORECAST_VARIABLES)
    return Manifest(
        name=name,
        inputs=TRAINING_INPUTS,
        recipe=chosen,
        seed=seed,
        position=training.trained.position,
        training_period=training.trained.period(),
        validation_period=training.validation.period(),
        variables=describe_variables(
            training.trained.values, Errors(errors.rmse.to_numpy(), errors.naive_rmse.to_numpy()), fitted
        ),
        verdict=" ".join(verdict),
        fitted_to_site=fitted.forest is not None,
    )
