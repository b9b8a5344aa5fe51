"""A model's recent errors beside the naive forecasts', and the guard that leans on one of those when it does better."""

from typing import NamedTuple

import numpy as np

from reefcast.core.arrays import Array
from reefcast.core.series import HORIZON_HOURS
from reefcast.core.variables import FORECAST_VARIABLES, VARIABLE_COUNT
from reefcast.forecast.naive import HALF_BAND_IN_RMSES, NAIVE_NAMES
from reefcast.forecast.prediction import Prediction

_FADING = 1 - 1 / (7 * 24)  # an hour; skill reflects about a week
_MIN_SCORED = 12 * HORIZON_HOURS
_EAGERNESS = 2  # times the least share of the naive forecast that would have matched its error
_EACH_LEAD = np.ones(HORIZON_HOURS)
_VARIABLES = np.arange(VARIABLE_COUNT)


def _sum_of_squares(errors: Array) -> Array:
    """Over the first axis, which is the lead."""
    sums: Array = np.einsum("lkv,lkv->kv", errors, errors)
    return sums


class Leaning(NamedTuple):
    """Towards the naive forecast that has done best. Each is (variable,)."""

    kinds: Array
    shares: Array  # 0 while the model does better
    rmse: Array

    def applied(self, prediction: Prediction, naive: Array) -> Prediction:
        """`naive` is (kind, lead, variable)."""
        towards_naive = naive[self.kinds, :, _VARIABLES].T - prediction.value
        half_band = np.sqrt((prediction.below**2 + prediction.above**2).mean(axis=0) / 2)
        # The band keeps its shape, since any forecast knows the next hour best.
        widening = (1 + self.shares * (HALF_BAND_IN_RMSES * self.rmse / half_band - 1)).astype(np.float32)
        return prediction.moved_to((prediction.value + self.shares * towards_naive).astype(np.float32)).stretched(
            widening[None]
        )


class Skill:
    """Fading sums over the forecasts that have come due. The model's are its own, before any leaning."""

    def __init__(self) -> None:
        # (row, variable): the squared errors of the model, then those of each naive kind, then their count.
        self.scores = np.zeros((len(NAIVE_NAMES) + 2, VARIABLE_COUNT))
        # The guard's own, since scores that release 0.1 stored come without them, and may be another model's. Each is
        # (kind, variable): the model's squared error less that kind's, their squared difference, and the count.
        self.comparisons = np.zeros((3, len(NAIVE_NAMES), VARIABLE_COUNT))

    def add(self, errors: Array, scored: Array) -> None:
        """One hour's `errors` (lead, model and then naive kind, variable), where `scored` (lead, variable)."""
        errors = np.where(scored[:, None], errors, 0)
        counts = _EACH_LEAD @ scored
        squares = _sum_of_squares(errors)
        self.scores *= _FADING
        self.scores[:-1] += squares
        self.scores[-1] += counts
        self.comparisons *= _FADING
        excess, disagreement, count = self.comparisons
        excess += squares[0] - squares[1:]
        disagreement += _sum_of_squares(errors[:, :1] - errors[:, 1:])
        count += counts

    def ratios(self) -> dict[str, float]:
        """Recent RMSE over that of the best naive forecast."""
        model = self.scores[0]
        naive = self.scores[1:-1].min(axis=0)
        scored = np.flatnonzero((self.scores[-1] >= _MIN_SCORED) & (naive > 0))
        return {FORECAST_VARIABLES[i]: round(float(np.sqrt(model[i] / naive[i])), 2) for i in scored}

    def leaning(self) -> Leaning | None:
        """A mix that would have done no worse than the naive forecast, and that is never past the best mix.

        None while the model does better for every variable.
        """
        if self.comparisons[0].max() <= 0:
            return None
        kinds = self.comparisons[0].argmax(axis=0)
        excess, disagreement, count = self.comparisons[:, kinds, _VARIABLES]
        # A mix's squared error is a parabola in the naive forecast's share, level with that forecast's own at
        # `least` and at 1, and so lowest halfway between them.
        least = excess / np.maximum(disagreement, np.finfo(np.float32).tiny)
        shares = np.minimum(_EAGERNESS * least, (1 + least) / 2).clip(0, 1) * (count >= _MIN_SCORED)
        naive_rmse = np.sqrt(self.scores[1 + kinds, _VARIABLES] / np.maximum(self.scores[-1], 1))
        return Leaning(kinds, shares, naive_rmse) if shares.any() else None
