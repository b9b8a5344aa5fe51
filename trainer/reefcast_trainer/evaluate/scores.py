"""Tables that compare forecasts of the same windows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from reefcast.core.arrays import Array
from reefcast.forecast.naive import NAIVE_NAMES
from reefcast_trainer.metrics import mae, rmse

_BLOCK_HOURS = 7 * 24
_RESAMPLES = 500
MEASURES = {"RMSE": rmse, "MAE": mae}


@dataclass(frozen=True)
class Results:
    """Arrays are (window, lead, variable), in the variables' own units."""

    variables: list[str]
    derived: list[str]  # labelled, and left out of averages
    leads: Sequence[int]
    sites: Array  # of each window
    hours: Array
    actual: Array
    forecasts: dict[str, Array]  # by model, the naive kinds among them

    @property
    def labels(self) -> list[str]:
        return [f"{name} (derived)" if name in self.derived else name for name in self.variables]

    def at(self, site: str) -> "Results":
        kept = self.sites == site
        forecasts = {model: values[kept] for model, values in self.forecasts.items()}
        return replace(
            self,
            sites=self.sites[kept],
            hours=self.hours[kept],
            actual=self.actual[kept],
            forecasts=forecasts,
        )

    def errors(self, measure: str, axis: tuple[int, ...]) -> dict[str, Array]:
        """By model: one of `MEASURES`, over these axes of (window, lead, variable)."""
        return {model: MEASURES[measure](values - self.actual, axis) for model, values in self.forecasts.items()}

    def by_variable(self, measure: str) -> pd.DataFrame:
        """With the paper's two averages, which mix units."""
        table = pd.DataFrame(self.errors(measure, (0, 1)), self.labels).T
        measured = [name for name in self.variables if name not in self.derived]
        without = [name for name in measured if name != "do_percent"]
        return table.assign(**{"mean": table[measured].mean(axis=1), "mean without DO %": table[without].mean(axis=1)})

    def by_lead(self) -> pd.DataFrame:
        index = pd.MultiIndex.from_product(
            [list(self.forecasts), self.leads, self.labels], names=["model", "lead", "variable"]
        )
        return pd.DataFrame({m: np.ravel(list(self.errors(m, (0,)).values())) for m in MEASURES}, index).reset_index()

    def skill(self, seed: int) -> pd.DataFrame:
        """RMSE over the best naive forecast's. The 95 % intervals resample whole weeks, since errors run in spells."""
        blocks = pd.MultiIndex.from_arrays([self.sites, self.hours // _BLOCK_HOURS]).factorize()[0]
        count = blocks.max() + 1
        draws = np.random.default_rng(seed).multinomial(count, np.full(count, 1 / count), _RESAMPLES)
        weights = np.vstack([np.ones(count), draws])
        totals = {
            model: weights
            @ pd.DataFrame(np.nansum((values - self.actual) ** 2, axis=1)).groupby(blocks).sum().to_numpy()
            for model, values in self.forecasts.items()
        }
        naive = np.array([totals[name] for name in NAIVE_NAMES])
        best = naive[naive[:, 0].argmin(axis=0), :, np.arange(len(self.variables))].T
        averaged = (best > 0).all(axis=0) & ~np.isin(self.variables, self.derived)
        rows = []
        for model, total in totals.items():
            ratios = np.sqrt(total / np.where(best > 0, best, np.nan))
            overall = ratios[:, averaged].prod(axis=1) ** (1 / averaged.sum() if averaged.any() else np.nan)
            for label, column in zip([*self.labels, "all"], [*ratios.T, overall]):
                rows.append((model, label, column[0], *np.percentile(column[1:], [2.5, 97.5])))
        return pd.DataFrame(rows, columns=["model", "variable", "ratio", "low", "high"])


def spelt_out(skill: pd.DataFrame) -> pd.DataFrame:
    text = [f"{ratio:.2f} ({low:.2f}–{high:.2f})" for ratio, low, high in zip(skill.ratio, skill.low, skill.high)]
    return skill.assign(text=text).pivot_table("text", "model", "variable", aggfunc="first", sort=False)
