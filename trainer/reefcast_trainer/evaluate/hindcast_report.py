"""A hindcast's scores, drawn. A bundle's report has the same sections."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from reefcast.core.series import HORIZON_HOURS
from reefcast.forecast.prediction import COVERAGE
from reefcast_trainer.evaluate import figures
from reefcast_trainer.evaluate.falls import OXYGEN_RULES
from reefcast_trainer.evaluate.tally import Scores
from reefcast_trainer.page import Page

_SEVERITY_COLOURS = {"watch": "#e8890c", "alarm": "#c92a2a"}


def _ratios_and_coverage(scores: Scores) -> Figure:
    errors = scores.errors
    figure = Figure((13, 3), layout="constrained")
    ratios, coverage = figure.subplots(1, 2, sharey=True)
    rows = np.arange(len(errors))
    ratios.barh(rows - 0.2, errors.over_naive, 0.4, label=scores.model.replace("$", ""))
    if not scores.is_general:
        ratios.barh(rows + 0.2, errors.general_rmse / errors.naive_rmse, 0.4, label="general")
    ratios.axvline(1, color="black", linewidth=1)
    ratios.set(xlabel="RMSE over the naive forecast's", yticks=rows, yticklabels=errors.index)
    ratios.invert_yaxis()
    figure.legend(loc="outside upper left", ncols=2)
    coverage.barh(rows, errors.coverage, 0.6)
    coverage.axvline(COVERAGE, color="black", linewidth=1)
    coverage.set(xlabel="share of outcomes inside the 90 % band", xlim=(0, 1))
    return figure


def _oxygen(scores: Scores) -> Figure:
    by_hour = scores.by_hour
    figure = Figure((13, 3.5), layout="constrained")
    axes = figure.subplots()
    axes.plot(by_hour.index, by_hour.do_mgl, ".", color="black", markersize=1.5)
    for row, rule in enumerate(OXYGEN_RULES, 1):
        colour = _SEVERITY_COLOURS[rule.severity]
        warned = by_hour.index[by_hour[rule.name]]
        axes.axhline(rule.when[0].threshold, color=colour, linestyle="--", linewidth=1)
        axes.plot(warned, np.full(len(warned), -0.5 * row), "|", color=colour, label=f"warning: {rule.message}")
    axes.set(ylabel="oxygen, mg/L")
    figure.legend(loc="outside upper left", ncols=2)
    return figure


def add_standing(page: Page, scores: Scores) -> None:
    if scores.errors.empty:
        return
    errors, *oxygen = scores.headed()
    page.section(
        "Errors and bands",
        "RMSE from 1 to 24 hours ahead, as a buoy would have issued the forecasts. The naive forecast is the best of "
        "repeating the last value, the last day and the last tidal day.",
    )
    page.table(errors)
    page.figure(_ratios_and_coverage(scores), "A shorter bar on the left is better. The right should reach its line.")
    if oxygen:
        page.section(
            "Low oxygen",
            "A fall is a low hour after 24 clear ones. It is caught if a warning stood 3 hours before. A warned hour "
            "is a clear one in which a warning stood, and it came true if a low hour followed within a day. "
            "A warning that seldom ends catches every fall, so see too the share of all hours under warning.",
        )
        page.table(oxygen[0])
        page.figure(_oxygen(scores), "Oxygen as it was measured, over the hours in which each warning stood.")


def write_hindcast_report(path: Path, scores: Scores) -> None:
    page = Page(f"Hindcast by {scores.model}", scores.verdict)
    add_standing(page, scores)
    if not scores.errors.empty:
        columns = {"this model": "rmse", "general": "general_rmse", "naive": "naive_rmse"}
        if scores.is_general:
            del columns["general"]
        errors = {
            name: scores.by_lead[column].to_numpy().reshape(-1, HORIZON_HOURS).T for name, column in columns.items()
        }
        page.section("By lead")
        figure = figures.by_lead(errors, range(1, HORIZON_HOURS + 1), list(scores.errors.index), "RMSE")
        page.figure(figure, "RMSE by how many hours ahead the forecast was, with the best naive forecast at each.")
    page.write(path)
