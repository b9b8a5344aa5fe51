"""Scoring forecasts as they come due: adaptive conformal bands, and recent skill against the naive forecast."""

import numpy as np

from reefcast.forecast.naive import NAIVE_NAMES
from reefcast.forecast.prediction import COVERAGE, Prediction
from reefcast.variables import COUNT, HORIZON, VARIABLES, Array

_STEP = 0.01  # change in the log of a band's width per miss (Gibbs and Candès 2021)
_LEAST, _MOST = np.log(0.4), np.log(4.0)
_MEMORY = 1 - 1 / (7 * 24)  # skill reflects about a week
_LEAST_SCORED = 12 * HORIZON
_LEADS = np.arange(HORIZON)
_KINDS = 1 + len(NAIVE_NAMES)


class Tracker:
    """Call `settle` and then `issue` for each hour, in order. Hours may be skipped."""

    def __init__(self) -> None:
        self.log_stretch = np.zeros((HORIZON, COUNT))
        self.scores = np.zeros((_KINDS + 1, COUNT))  # fading squared errors of each kind, then their count
        # A ring of the last day's forecasts: lower, upper, value, and each naive kind.
        self.issued_hours = np.full(HORIZON, -1, np.int64)
        self.issued = np.full((HORIZON, 2 + _KINDS, HORIZON, COUNT), np.nan, np.float32)

    def settle(self, hour: int, observed: Array) -> None:
        origins = hour - 1 - _LEADS
        due = self.issued[origins % HORIZON, :, _LEADS]
        scored = (self.issued_hours[origins % HORIZON] == origins)[:, None] & ~np.isnan(due[:, 2] + observed)
        missed = (observed < due[:, 0]) | (observed > due[:, 1])
        self.log_stretch = (self.log_stretch + _STEP * scored * (missed - (1 - COVERAGE))).clip(_LEAST, _MOST)
        self.scores *= _MEMORY
        self.scores[:-1] += ((due[:, 2:] - observed) ** 2).sum(axis=0, where=scored[:, None])
        self.scores[-1] += scored.sum(axis=0)

    def issue(self, hour: int, prediction: Prediction, naive: Array | float = np.nan) -> Prediction:
        """The prediction with its band adapted. Only `skill` needs the naive forecasts."""
        stretch = np.exp(self.log_stretch)
        adapted = Prediction(prediction.value, prediction.below * stretch, prediction.above * stretch)
        slot = self.issued[hour % HORIZON]
        slot[0], slot[1] = adapted.band()
        slot[2], slot[3:] = adapted.value, naive
        self.issued_hours[hour % HORIZON] = hour
        return adapted

    def skill(self) -> dict[str, float]:
        """Recent RMSE over that of the best naive forecast. Above 1, the model is doing harm."""
        model, naive, count = self.scores[0], self.scores[1:-1].min(axis=0), self.scores[-1]
        scored = np.flatnonzero((count >= _LEAST_SCORED) & (naive > 0))
        return {VARIABLES[i]: round(float(np.sqrt(model[i] / naive[i])), 2) for i in scored}

    def parts(self) -> dict[str, Array]:
        """The whole state as views, in pieces so that an hour rewrites few of them."""
        slots = {f"issued{slot}": forecast for slot, forecast in enumerate(self.issued)}
        return {"stretch": self.log_stretch, "scores": self.scores, "hours": self.issued_hours} | slots
