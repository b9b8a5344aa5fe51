"""What the next day may bring: its possible futures, and its low and high. Rules and people both read this."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from reefcast.core.arrays import Array
from reefcast.core.series import HORIZON_HOURS
from reefcast.core.variables import FORECAST_VARIABLES, VARIABLES
from reefcast.forecast.prediction import BEST_CASE, HIGH, LEVELS, LIKELY, LOW, WORST_CASE, Prediction

_DIRECT_SHARE = 0.8  # of the model's own extremes, beside those of the futures; chosen on sites held out of training
_TIMELY_SHARE = 0.8
_NEARBY_HOURS = (1, 2, 3, 2, 1)  # how much each counts towards the one in the middle
_SIGNS = {LOW: 1, HIGH: -1}


class Extreme(NamedTuple):
    """The day's low or its high. Nine in ten lie between the `worst_case` and the `best_case`."""

    likely: float
    worst_case: float
    best_case: float
    lead: int  # hours ahead
    give_or_take_h: int  # four times in five, it comes this near to that hour


@dataclass(frozen=True)
class Outlook:
    prediction: Prediction  # of one window
    error_scenarios: Array  # (scenario, lead, variable)
    naive_shares: Array  # (variable,): how far the prediction leans on the naive forecast
    _found: dict[tuple[int, int], Extreme] = field(default_factory=dict, init=False)  # several rules ask for one

    @cached_property
    def futures(self) -> Array:
        """(scenario, lead, variable)."""
        return self.prediction.futures(self.error_scenarios)

    @cached_property
    def extremes(self) -> Array:
        """Quantiles (side, level, variable)."""
        by_lead = np.ascontiguousarray(self.futures.swapaxes(0, 1))
        lows = np.sort(by_lead.min(axis=0), axis=0)
        highs = np.sort(by_lead.max(axis=0), axis=0)[::-1]
        ranks = np.rint(LEVELS * (len(lows) - 1)).astype(int)
        of_futures = np.array([lows[ranks], highs[ranks]])
        direct = np.where(np.isnan(self.prediction.extremes), of_futures, self.prediction.extremes)
        extremes: Array = of_futures + _DIRECT_SHARE * (direct - of_futures)
        # The curve that is drawn beside them never passes the likely low or high.
        worse_half = slice(LIKELY + 1)
        extremes[LOW, worse_half] = np.minimum(extremes[LOW, worse_half], self.prediction.value.min(axis=0))
        extremes[HIGH, worse_half] = np.maximum(extremes[HIGH, worse_half], self.prediction.value.max(axis=0))
        return extremes

    def extreme(self, side: int, slot: int) -> Extreme:
        if (side, slot) not in self._found:
            self._found[side, slot] = self._extreme(side, slot)
        return self._found[side, slot]

    def _extreme(self, side: int, slot: int) -> Extreme:
        decimals = VARIABLES[FORECAST_VARIABLES[slot]].decimals + 1
        quantiles = self.extremes[side, [LIKELY, WORST_CASE, BEST_CASE], slot].tolist()
        likely, worst_case, best_case = (round(quantile, decimals) for quantile in quantiles)
        futures = _SIGNS[side] * self.futures[..., slot]
        leads = 1 + futures.argmin(axis=1)[np.argsort(futures.min(axis=1), kind="stable")]  # the worst future first
        worse_half = leads[: (len(leads) + 1) // 2]  # which is when it matters, and what a warning is timed by
        # The commonest hour. With two dips in the day, a median could fall on the peak between them.
        lead = int(np.convolve(np.bincount(worse_half, minlength=1 + HORIZON_HOURS), _NEARBY_HOURS, "same").argmax())
        give_or_take_h = int(np.sort(np.abs(leads - lead))[int(_TIMELY_SHARE * len(leads))])
        return Extreme(likely, worst_case, best_case, lead, give_or_take_h)

    def chance_of_passing(self, side: int, slot: int, threshold: float) -> float:
        """That the low is under the threshold, or the high over it."""
        sign = _SIGNS[side]
        quantiles = sign * self.extremes[side, :, slot]
        if sign * threshold <= quantiles[0]:
            return 0.0
        return float(np.interp(sign * threshold, quantiles, LEVELS, right=1))
