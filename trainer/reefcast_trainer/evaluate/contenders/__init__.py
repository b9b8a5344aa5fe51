"""The benchmark's models. Each takes the shared data, and leaves it as it was."""

from collections.abc import Callable
from functools import partial

from torch import nn

from reefcast.forecast.naive import NAIVE_NAMES
from reefcast_trainer.evaluate.benchmark_data import BenchmarkData, Entry
from reefcast_trainer.evaluate.contenders import arima, ours, recurrent, trees

OPTIMIZED = "optimized forest"
DEFAULT = "reefcast default"
MODELS: dict[str, Callable[[BenchmarkData], Entry]] = {
    DEFAULT: ours.default,
    OPTIMIZED: trees.optimized_forest,
    "random forest": trees.random_forest,
    "gradient boosting": trees.gradient_boosting,
    "GRU": partial(recurrent.forecast, nn.GRU),
    "LSTM": partial(recurrent.forecast, nn.LSTM),
    "ARIMA(2,0,2)": arima.forecast,
    **{name: partial(ours.naive, kind) for kind, name in enumerate(NAIVE_NAMES)},
}
