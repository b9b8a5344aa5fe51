"""Figures of forecasts."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from reefcast.core.arrays import Array
from reefcast.core.variables import VARIABLES
from reefcast.forecast.naive import NAIVE_NAMES

_BLUE = "#1c7ed6"
_DARK = "#16262e"


def diagnostics(variable: str, hours: Array, actual: Array, forecast: Array) -> Figure:
    """The paper's four views: overlay, scatter, error histogram and rolling RMSE."""
    figure = Figure((13, 3))
    overlay, scatter, histogram, rolling = figure.subplots(1, 4, width_ratios=[2, 1, 1, 1.4])
    figure.subplots_adjust(0.055, 0.17, 0.99, 0.9, wspace=0.3)
    known = ~np.isnan(actual + forecast)
    times = hours[known].astype("datetime64[h]")
    actual = actual[known]
    forecast = forecast[known]
    unit = VARIABLES[variable].unit
    overlay.plot(times, actual, ".", color=_DARK, markersize=2, label="observed")
    overlay.plot(times, forecast, ".", color=_BLUE, markersize=2, alpha=0.6, label="forecast")
    overlay.set(title=variable, ylabel=unit)
    overlay.legend(loc="upper right", markerscale=4, fontsize=8)
    scatter.plot(actual, forecast, ".", color=_BLUE, markersize=2, alpha=0.5)
    if known.any():
        scatter.axline((actual[0], actual[0]), slope=1, color=_DARK, linewidth=1)
    scatter.set(title="against the 1:1 line", xlabel="observed", ylabel="forecast")
    histogram.hist(forecast - actual, 40, color=_BLUE)
    histogram.set(title="errors", xlabel=f"forecast − observed, {unit}")
    squared = pd.Series((forecast - actual) ** 2, pd.DatetimeIndex(times.astype("datetime64[s]")))
    rolling.plot(times, np.sqrt(squared.rolling("7D").mean()), ".", color=_BLUE, markersize=2)
    rolling.set(title="7-day rolling RMSE", ylim=(0, None))
    for axes in (overlay, rolling):
        locator = AutoDateLocator(minticks=2, maxticks=6)  # type: ignore[no-untyped-call]
        axes.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    return figure


def by_lead(errors: Mapping[str, Array], leads: Sequence[int], variables: Sequence[str], measure: str) -> Figure:
    """`errors` holds a (lead, variable) array for each model."""
    rows = max(2, len(variables) // 4 + 1)  # the last panel is the legend's
    figure = Figure((13, 2.75 * rows))
    panels = figure.subplots(rows, 4).ravel()
    figure.subplots_adjust(0.06, 0.09, 0.99, 0.94, wspace=0.3, hspace=0.45)
    for slot, (axes, variable) in enumerate(zip(panels, variables)):
        for model, table in errors.items():
            axes.plot(leads, table[:, slot], ":" if model in NAIVE_NAMES else "-", label=model)
        axes.set(title=variable, xlabel="lead, hours", ylabel=f"{measure}, {VARIABLES[variable].unit}", ylim=(0, None))
    for axes in panels[len(variables) :]:
        axes.axis("off")
    panels[-1].legend(*panels[0].get_legend_handles_labels(), loc="center", fontsize=8)
    return figure


def importances(shares: Array, variables: Sequence[str]) -> Figure:
    """`shares` is (hour, variable), oldest hour first."""
    figure = Figure((13, 3), layout="constrained")
    totals, lags = figure.subplots(1, 2, width_ratios=[1, 4], sharey=True)
    totals.barh(variables, shares.sum(axis=0), color=_BLUE)
    totals.set(xlabel="share of importance")
    image = lags.imshow(
        shares.T, aspect="auto", cmap="Blues", extent=(len(shares) - 0.5, -0.5, len(variables) - 0.5, -0.5)
    )
    lags.set(xlabel="hours before the forecast")
    figure.colorbar(image)
    return figure
