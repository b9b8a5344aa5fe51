"""What the next day may bring: its possible futures, and its low and high. Rules and people both read this."""

import math
from dataclasses import dataclass, field
from functools import cache, cached_property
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


class Prospect:
    """Of one variable's low, or of its high. Arrays here are mirrored for a high, so that lower is always worse."""

    def __init__(self, prediction: Prediction, error_scenarios: Array, side: int, slot: int) -> None:
        self._sign = _SIGNS[side]
        self._decimals = VARIABLES[FORECAST_VARIABLES[slot]].decimals + 1
        self.futures = prediction.futures(error_scenarios, slot)  # (lead, scenario); not mirrored
        self._lows = (self._sign * self.futures).min(axis=0)
        quantiles = np.sort(self._lows)[_ranks(len(self._lows))]
        direct = self._sign * prediction.extremes[side, :, slot]
        if not math.isnan(direct[LIKELY]):
            quantiles += _DIRECT_SHARE * (direct - quantiles)
        self._quantiles: list[float] = quantiles.tolist()
        # The curve that is drawn beside them never passes the likely low.
        curves_low = float((self._sign * prediction.value[:, slot]).min())
        self._quantiles[: LIKELY + 1] = [min(each, curves_low) for each in self._quantiles[: LIKELY + 1]]

    def value_at(self, level: int) -> float:
        """`level` indexes `LEVELS`."""
        return round(self._sign * self._quantiles[level], self._decimals)

    def chance_of_passing(self, threshold: float) -> float:
        """That the low is under the threshold, or the high over it."""
        if self._sign * threshold <= self._quantiles[0]:
            return 0.0
        return float(np.interp(self._sign * threshold, self._quantiles, LEVELS, right=1))

    @cached_property
    def extreme(self) -> Extreme:
        leads = 1 + (self._sign * self.futures).argmin(axis=0)[np.argsort(self._lows, kind="stable")]  # worst first
        worse_half = leads[: (len(leads) + 1) // 2]  # which is when it matters, and what a warning is timed by
        # The commonest hour. With two dips in the day, a median could fall on the peak between them.
        lead = int(np.convolve(np.bincount(worse_half, minlength=1 + HORIZON_HOURS), _NEARBY_HOURS, "same").argmax())
        give_or_take_h = int(np.sort(np.abs(leads - lead))[int(_TIMELY_SHARE * len(leads))])
        return Extreme(self.value_at(LIKELY), self.value_at(WORST_CASE), self.value_at(BEST_CASE), lead, give_or_take_h)


@cache
def _ranks(count: int) -> Array:
    """Of `LEVELS`, among this many sorted values."""
    ranks: Array = np.rint(LEVELS * (count - 1)).astype(int)
    return ranks


@dataclass(frozen=True)
class Outlook:
    prediction: Prediction  # of one window
    error_scenarios: Array  # (scenario, lead, variable)
    naive_shares: Array  # (variable,): how far the prediction leans on the naive forecast
    _prospects: dict[tuple[int, int], Prospect] = field(default_factory=dict, init=False)  # several rules ask for one

    def prospect(self, side: int, slot: int) -> Prospect:
        if (side, slot) not in self._prospects:
            self._prospects[side, slot] = Prospect(self.prediction, self.error_scenarios, side, slot)
        return self._prospects[side, slot]
