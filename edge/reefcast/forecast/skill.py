"""A model's recent errors beside the naive forecasts', and the guard that leans on one of those when it does better."""

from typing import NamedTuple

import numpy as np

from reefcast.core.arrays import Array
from reefcast.core.series import HORIZON_HOURS
from reefcast.core.variables import FORECAST_VARIABLES, VARIABLE_COUNT
from reefcast.forecast.naive import NAIVE_NAMES
from reefcast.forecast.prediction import Prediction

_FADING = 1 - 1 / (7 * 24)  # an hour; skill reflects about a week
_MIN_SCORED = 12 * HORIZON_HOURS
_EAGERNESS = 2  # times the least share of the naive forecast that would have matched its error
_HALF_BAND_IN_RMSES = 1.645  # of a normal 90 % band
_VARIABLES = np.arange(VARIABLE_COUNT)


class Leaning(NamedTuple):
    """Towards the naive forecast that has done best. Each is (variable,)."""

    kinds: Array
    shares: Array  # 0 while the model does better
    rmse: Array

    def applied(self, prediction: Prediction, naive: Array) -> Prediction:
        """`naive` is (kind, lead, variable)."""
        if not self.shares.any():
            return prediction
        half_band = _HALF_BAND_IN_RMSES * self.rmse

        def towards(ours: Array, theirs: Array) -> Array:
            mixed: Array = ours + self.shares * (theirs - ours)
            return mixed.astype(ours.dtype)

        return prediction._replace(
            value=towards(prediction.value, naive[self.kinds, :, _VARIABLES].T),
            below=towards(prediction.below, half_band),
            above=towards(prediction.above, half_band),
        )


class Skill:
    """Fading sums over the forecasts that have come due. The model's are its own, before any leaning."""

    def __init__(self) -> None:
        # (row, variable): the squared errors of the model, then those of each naive kind, then their count.
        self.scores = np.zeros((len(NAIVE_NAMES) + 2, VARIABLE_COUNT))
        self.disagreements = np.zeros((len(NAIVE_NAMES), VARIABLE_COUNT))  # squared, of each kind with the model

    def add(self, errors: Array, scored: Array) -> None:
        """One hour's `errors` (lead, model and then naive kind, variable), where `scored` (lead, variable)."""
        errors = np.where(scored[:, None], errors, 0)
        self.scores *= _FADING
        self.disagreements *= _FADING
        self.scores[:-1] += (errors**2).sum(axis=0)
        self.scores[-1] += scored.sum(axis=0)
        self.disagreements += ((errors[:, 1:] - errors[:, :1]) ** 2).sum(axis=0)

    def ratios(self) -> dict[str, float]:
        """Recent RMSE over that of the best naive forecast."""
        model = self.scores[0]
        naive = self.scores[1:-1].min(axis=0)
        scored = np.flatnonzero((self.scores[-1] >= _MIN_SCORED) & (naive > 0))
        return {FORECAST_VARIABLES[i]: round(float(np.sqrt(model[i] / naive[i])), 2) for i in scored}

    def leaning(self) -> Leaning:
        """A mix that would have done no worse than the naive forecast, and that is never past the best mix."""
        count = self.scores[-1]
        kinds = self.scores[1:-1].argmin(axis=0)
        naive = self.scores[1 + kinds, _VARIABLES]
        disagreement = self.disagreements[kinds, _VARIABLES]
        # A mix's squared error is a parabola in the naive forecast's share, level with that forecast's own at
        # `least` and at 1, and so lowest halfway between them.
        least = (self.scores[0] - naive) / np.maximum(disagreement, np.finfo(np.float32).tiny)
        shares = np.minimum(_EAGERNESS * least, (1 + least) / 2).clip(0, 1)
        return Leaning(kinds, shares * (count >= _MIN_SCORED), np.sqrt(naive / np.maximum(count, 1)))
