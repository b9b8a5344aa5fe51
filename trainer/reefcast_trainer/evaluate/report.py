"""The sections that the benchmark's report and a bundle's share, and the bundle's report."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from reefcast.core.arrays import Array
from reefcast.core.series import HISTORY_HOURS, HORIZON_HOURS
from reefcast.core.variables import FORECAST_VARIABLES, VARIABLE_COUNT
from reefcast.forecast.bundle import Manifest
from reefcast.forecast.naive import NAIVE_NAMES, naive_forecasts
from reefcast_trainer.evaluate import figures
from reefcast_trainer.evaluate.hindcast_report import add_standing
from reefcast_trainer.evaluate.scores import MEASURES, Results, spelt_out
from reefcast_trainer.evaluate.tally import Scores
from reefcast_trainer.fit.training import TrainingResult
from reefcast_trainer.page import Page


def add_scores(page: Page, results: Results, seed: int) -> None:
    page.section(
        "Skill against the naive forecast",
        "RMSE as a share of the best naive forecast's, so below 1 is better than doing nothing. In brackets is a 95 % "
        "interval from resampling whole weeks. The last column is the geometric mean over the measured variables.",
    )
    page.table(spelt_out(results.skill(seed)))
    for measure in MEASURES:
        page.section(measure, "In each variable's own unit. The means are the paper's, and mix units.")
        page.table(results.by_variable(measure))
        page.figure(
            figures.by_lead(results.errors(measure, (0,)), results.leads, results.variables, measure),
            f"{measure} by lead.",
        )


def add_diagnostics(page: Page, results: Results, model: str, heading: str) -> None:
    lead = results.leads[-1]
    page.section(heading)
    for slot, (variable, label) in enumerate(zip(results.variables, results.labels)):
        actual = results.actual[:, -1, slot]
        forecast = results.forecasts[model][:, -1, slot]
        page.figure(
            figures.diagnostics(variable, results.hours + lead, actual, forecast),
            f"{label}, {lead} hours ahead.",
        )


def add_importances(page: Page, shares: Array, variables: list[str], forest: str) -> None:
    """`shares` is (hour, variable), oldest hour first."""
    page.section("What the forest looks at")
    page.figure(figures.importances(shares, variables), f"Impurity importance in {forest}, by variable and by lag.")


def write_training_report(
    path: Path, training: TrainingResult, manifest: Manifest, scores: Scores, dropped: Mapping[str, int]
) -> None:
    fitted = training.fitted
    held = training.held
    validated = training.validated.predict(held).value
    names = list(manifest.variables)
    slots = [FORECAST_VARIABLES.index(name) for name in names]
    actual = np.where(np.isnan(validated), np.nan, held.future())
    forecasts = {manifest.name: validated} | dict(zip(NAIVE_NAMES, naive_forecasts(held.past()).swapaxes(0, 1)))
    forecasts = {model: values[..., slots] for model, values in forecasts.items()}
    results = Results(
        names, [], range(1, HORIZON_HOURS + 1), np.zeros(len(held)), held.issued(), actual[..., slots], forecasts
    )

    page = Page(f"reefcast model {manifest.name}", manifest.verdict)
    page.section(
        "Data",
        f"Fitted to {' to '.join(manifest.training_period)}, with seed {manifest.seed}. The figures below are for "
        f"{' to '.join(manifest.validation_period)}, by the model as it was before it had seen those days. Its "
        "settings, weights and bands were chosen on them, so they flatter a "
        f"little. Removed: {', '.join(f'{count} {reason}' for reason, count in dropped.items())}.",
    )
    page.table(
        pd.DataFrame(
            {n: {"unit": v.unit, "low": v.low, "high": v.high} | v.weights for n, v in manifest.variables.items()}
        ).T
    )
    add_standing(page, scores)
    add_scores(page, results, manifest.seed)
    add_diagnostics(page, results, manifest.name, "Diagnostics")
    if fitted.forest:
        block = manifest.inputs.columns["values" if manifest.recipe["kind"] == "paper" else "scaled_change"]
        shares = fitted.forest.feature_importances_[block].reshape(HISTORY_HOURS, VARIABLE_COUNT)[:, slots]
        add_importances(page, shares, names, "this model's forest")
    page.write(path)
