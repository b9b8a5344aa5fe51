"""The second paper's figures."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from reefcast.core.arrays import Array
from reefcast_trainer.sst.models import PenaltyPath


def _plain(names: Sequence[str] | pd.Index) -> list[str]:
    return [name.replace("$", r"\$") for name in names]  # or matplotlib would read it as mathematics


def correlations(table: pd.DataFrame) -> Figure:
    matrix = table.corr().to_numpy()
    names = _plain(table.columns)
    figure = Figure((max(5, 2.5 + 0.5 * len(names)), max(3.5, 1.5 + 0.42 * len(names))), layout="constrained")
    axes = figure.subplots()
    figure.colorbar(axes.imshow(matrix, cmap="RdBu_r", vmin=-1, vmax=1))
    axes.set_xticks(range(len(names)), names, rotation=45, ha="right")
    axes.set_yticks(range(len(names)), names)
    for (row, column), value in np.ndenumerate(matrix):
        axes.text(
            column,
            row,
            f"{value:.2f}",
            ha="center",
            va="center",
            fontsize=8,
            color="white" if abs(value) > 0.6 else "black",
        )
    return figure


def penalty_path(path: PenaltyPath, names: Sequence[str]) -> Figure:
    figure = Figure((12, 3.6), layout="constrained")
    coefficients, errors = figure.subplots(1, 2)
    coefficients.legend(
        coefficients.plot(np.log(path.penalties), path.coefficients), _plain(names), fontsize=8, ncols=2
    )
    errors.errorbar(np.log(path.penalties), path.errors.mean(axis=1), path.errors.std(axis=1), fmt=".")
    for axes, label in ((coefficients, "standardized coefficient"), (errors, "cross-validated MSE")):
        axes.axvline(np.log(path.chosen), color="black", linestyle=":")
        axes.set(xlabel="log penalty", ylabel=label)
    return figure


def importances(measures: Mapping[str, Array], names: Sequence[str]) -> Figure:
    figure = Figure((12, 1.3 + 0.28 * len(names)), layout="constrained")
    for axes, (label, values) in zip(figure.subplots(1, len(measures), sharey=True), measures.items()):
        axes.barh(_plain(names), values)
        axes.set(xlabel=label)
    return figure


def convergence(train: Sequence[float], validation: Sequence[float], best: int) -> Figure:
    figure = Figure((7, 3.4), layout="constrained")
    axes = figure.subplots()
    axes.legend([*axes.plot(train), *axes.plot(validation)], ["training", "validation"])
    axes.axvline(best, color="black", linestyle=":")
    axes.set(xlabel="round", ylabel="RMSE")
    return figure
