"""The benchmark's models. Each takes a `Contest` and returns standardized (test window, lead, variable) forecasts."""

from collections.abc import Callable
from functools import partial

from torch import nn

from reefcast.forecast.naive import NAIVE_NAMES
from reefcast.variables import Array
from reefcast_trainer.evaluate.contest import Contest
from reefcast_trainer.evaluate.rivals import arima, ours, recurrent, trees

OPTIMIZED, DEFAULT = "optimized forest", "reefcast default"
MODELS: dict[str, Callable[[Contest], Array]] = {
    DEFAULT: ours.default,
    OPTIMIZED: trees.optimized_forest,
    "random forest": trees.random_forest,
    "gradient boosting": trees.gradient_boosting,
    "GRU": partial(recurrent.forecast, nn.GRU),
    "LSTM": partial(recurrent.forecast, nn.LSTM),
    "ARIMA(2,0,2)": arima.forecast,
    **{name: partial(ours.naive, kind) for kind, name in enumerate(NAIVE_NAMES)},
}
