"""How good a hindcast was: beside the naive forecast and the general model, on the same values."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pandas as pd

from reefcast.core.arrays import Array
from reefcast.core.series import HORIZON_HOURS
from reefcast.core.times import HOUR_S, hour_moment
from reefcast.core.variables import FORECAST_VARIABLES, VARIABLE_COUNT, VARIABLES
from reefcast.forecast.naive import NAIVE_NAMES
from reefcast_trainer.evaluate.falls import falls_table, oxygen_by_hour
from reefcast_trainer.evaluate.replay import Replayed, RuleHour
from reefcast_trainer.windows import Windows

_ERROR_HEADINGS = {
    "rmse": "RMSE", "naive_rmse": "naive", "general_rmse": "general", "over_naive": "÷ naive",
    "over_general": "÷ general", "coverage": "in 90 % band",
}  # fmt: skip
_FEW_DAYS = 14


def _is_same(ratio: float) -> bool:
    return abs(1 - ratio) < 0.005


def _compared(ratio: float, rival: str) -> str:
    return f"the same as {rival}" if _is_same(ratio) else f"{_change(ratio)} than {rival}"


def _change(ratio: float) -> str:
    return f"{abs(1 - ratio):.0%} {'smaller' if ratio <= 1 else 'larger'}"


@dataclass(frozen=True, repr=False)
class Scores:
    """Every figure is on the values that all the forecasts have, from 1 to 24 hours ahead."""

    model: str
    errors: pd.DataFrame
    """By variable: `unit`, `rmse`, the best naive forecast's `naive_rmse`, `general_rmse`, the ratios `over_naive` and
    `over_general`, and the `coverage` of the 90 % band."""
    oxygen: pd.DataFrame
    """By threshold: `low_hours`; the `falls` under it after 24 hours above; those `caught` by a warning 3 hours
    before, and `missed`; the clear `warned_hours`, and the share of them that `came_true` within a day; and the
    share of all hours, low ones too, that were `under_warning`."""
    by_lead: pd.DataFrame
    """By variable and lead: `rmse`, `naive_rmse` (the best at that lead), `general_rmse` and `coverage`."""
    by_hour: pd.DataFrame
    """For each scored hour: `do_mgl`, and whether each oxygen rule's warning stood."""
    hours: int
    """How many forecasts were scored."""
    trained_hours: int
    """How many were left out, since the model had been trained on the hours that they forecast."""
    is_general: bool
    unlike: tuple[str, ...] = ()
    """The variables, or the position, in which this water is unlike that which the model was trained on."""
    general_learnt_from: tuple[str, ...] = ()
    """The records at or beside this place, of the same period, on which the general model was trained."""

    def ratio(self, column: str) -> float:
        """The geometric mean over the variables, of `over_naive` or `over_general`."""
        ratios = self.errors[column].to_numpy(float)
        ratios = ratios[np.isfinite(ratios) & (ratios > 0)]
        return float(np.exp(np.log(ratios).mean())) if ratios.size else np.nan

    def comparison(self) -> str:
        """The gain over the general model comes first, since that decides whether to install a model."""
        naive = _compared(self.ratio("over_naive"), "the naive forecast's")
        if self.is_general:
            return naive
        general = _compared(self.ratio("over_general"), "the general model's")
        if np.isfinite(oxygen := self.errors.over_general.get("do_mgl", np.nan)):
            general += f" (for oxygen, {'the same' if _is_same(oxygen) else _change(oxygen)})"
        return f"{general}, and {naive}"

    def cautions(self) -> list[str]:
        sentences = []
        for column, rival in (("over_general", "the general model"), ("over_naive", "the naive forecast")):
            if worse := self.errors.index[self.errors[column] > 1.005].tolist():
                sentences.append(f"It did worse than {rival} for {', '.join(worse)}.")
        if len(self.oxygen) and not self.oxygen.low_hours.any():
            sentences.append(
                f"Oxygen was never {self.oxygen.index[0]} in those days, so they do not test its warnings."
            )
        return sentences

    def _why_nothing(self, left_out: str) -> str:
        if self.hours:
            return "The readings never change, so no forecast can beat the naive one."
        if self.trained_hours:
            return f"{left_out} Give it a later record; or, if this is another site, its --position."
        return "No forecast has come due."

    @property
    def verdict(self) -> str:
        left_out = f"{self.trained_hours} forecasts are not scored, since the model was trained on those dates."
        if np.isnan(self.ratio("over_naive")):
            return f"There is nothing to score. {self._why_nothing(left_out)}"
        span = f"{self.hours / 24:.0f} days" if self.hours >= 48 else f"{self.hours} h"
        sentences = [f"Over {span}, the error of {self.model} was {self.comparison()}."]
        if self.unlike:
            sentences.append(f"This water is unlike the model's training data in {', '.join(self.unlike)}.")
        if self.general_learnt_from:
            record, *others = self.general_learnt_from
            sentences.append(
                f"The general model's figures may flatter: it was trained on {record}"
                f"{f' and {len(others)} more' if others else ''}, at or beside this place, in a period with these days."
            )
        sentences += self.cautions()
        if self.ratio("over_general") > 1.005:
            sentences.append("Use the general model here.")
        if self.hours < 24 * _FEW_DAYS:
            sentences.append("So few days say little.")
        return " ".join([*sentences, left_out] if self.trained_hours else sentences)

    def headed(self) -> list[pd.DataFrame]:
        """`errors` and `oxygen`, under headings for people."""
        errors = self.errors.drop(columns=["general_rmse", "over_general"] if self.is_general else [])
        tables = errors.rename(columns=_ERROR_HEADINGS), self.oxygen.rename(columns=lambda name: name.replace("_", " "))
        return [table.rename_axis(None) for table in tables if len(table)]

    def tables(self) -> str:
        return "\n\n".join(table.to_string(float_format="{:.3g}".format, na_rep="") for table in self.headed())

    def __repr__(self) -> str:
        return "\n\n".join(filter(None, [self.tables(), self.verdict]))


class Tally:
    def __init__(self, model: str, is_general: bool, learnt_period: tuple[str, str] | None) -> None:
        """No hour of `learnt_period` is scored."""
        self._model = model
        self._is_general = is_general
        self._learnt = [datetime.fromisoformat(time).timestamp() / HOUR_S for time in learnt_period or ()]
        self._counts = np.zeros((HORIZON_HOURS, VARIABLE_COUNT))
        self._covered = self._counts.copy()
        # Of the model, the general model, and each kind of naive forecast.
        self._squares = np.zeros((2 + len(NAIVE_NAMES), HORIZON_HOURS, VARIABLE_COUNT))
        self._scored_hours: list[Array] = [np.empty(0, np.int64)]
        self._trained_count = 0

    def add(self, replayed: Replayed) -> None:
        """Its one rival is the general model, unless that is the model itself."""
        batch = replayed.windows
        prediction = replayed.own
        general = prediction if self._is_general else replayed.rivals[0]
        issued = batch.issued()
        is_made = ~np.isnan(prediction.value).all(axis=(1, 2))
        is_learnt = np.zeros(len(batch), bool)
        if self._learnt:
            is_learnt = (issued + HORIZON_HOURS >= self._learnt[0]) & (issued < self._learnt[1])
        self._trained_count += int((is_made & is_learnt).sum())
        kept = np.flatnonzero(is_made & ~is_learnt)
        if not kept.size:
            return
        actual = batch[kept].future()
        naive = replayed.naive[kept].swapaxes(0, 1)
        errors = np.array([prediction.value[kept], general.value[kept], *naive]) - actual
        known = ~np.isnan(errors).any(axis=0)
        lower, upper = (edge[kept] for edge in prediction.band())
        self._counts += known.sum(axis=0)
        self._covered += (known & (actual >= lower) & (actual <= upper)).sum(axis=0)
        self._squares += (np.where(known, errors, 0) ** 2).sum(axis=1, dtype=float)
        self._scored_hours.append(issued[kept][known.any(axis=(1, 2))])

    def _figures(self, squares: Array, covered: Array, counts: Array) -> dict[str, Array]:
        with np.errstate(invalid="ignore"):
            rmse, naive_rmse, general_rmse = np.sqrt(squares / counts)
            return {"rmse": rmse, "naive_rmse": naive_rmse, "general_rmse": general_rmse, "coverage": covered / counts}

    def scores(self, windows: Windows, risks: Sequence[RuleHour]) -> Scores:
        slots = np.flatnonzero(self._counts.any(axis=0))
        names = pd.Index([FORECAST_VARIABLES[slot] for slot in slots], name="variable")
        model, general, *naive = self._squares[..., slots]
        covered, counts = self._covered[:, slots], self._counts[:, slots]
        at_each_lead = self._figures(np.array([model, np.min(naive, axis=0), general]), covered, counts)
        by_lead = pd.DataFrame(
            {name: values.T.ravel() for name, values in at_each_lead.items()},
            pd.MultiIndex.from_product([names, range(1, HORIZON_HOURS + 1)], names=["variable", "lead"]),
        )
        squares = np.array([model.sum(axis=0), np.sum(naive, axis=1).min(axis=0), general.sum(axis=0)])
        errors = pd.DataFrame(self._figures(squares, covered.sum(axis=0), counts.sum(axis=0)), names)
        errors.insert(0, "unit", [VARIABLES[name].unit for name in names])
        for place, rival in enumerate(("naive", "general"), 4):
            errors.insert(place, f"over_{rival}", errors.rmse / errors[f"{rival}_rmse"].replace(0, np.nan))
        hours = np.concatenate(self._scored_hours)
        oxygen = oxygen_by_hour(windows, risks, hours)
        return Scores(
            model=self._model,
            errors=errors,
            oxygen=falls_table(oxygen) if "do_mgl" in names else pd.DataFrame(),
            by_lead=by_lead,
            by_hour=oxygen[oxygen.is_scored].drop(columns="is_scored").rename(index=hour_moment),
            hours=len(hours),
            trained_hours=self._trained_count,
            is_general=self._is_general,
        )
