"""What a recipe yields, and how it is scored."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from reefcast.core.arrays import Array
from reefcast.core.series import HORIZON_HOURS
from reefcast.core.variables import VARIABLE_COUNT
from reefcast.forecast.features import Features
from reefcast.forecast.model import in_own_units
from reefcast.forecast.naive import naive_forecasts
from reefcast.forecast.prediction import Prediction, WeatherStart
from reefcast_trainer.metrics import rmse
from reefcast_trainer.models.forest import OptimizedForest
from reefcast_trainer.models.recipe import ForestSettings
from reefcast_trainer.windows import Windows


class Graph(nn.Module):
    """The part of a model that goes to ONNX: from feature rows, summaries and any forest's leaf means, to the
    curves and any extremes that `in_own_units` takes."""

    calibration: Tensor  # scales the band's two sides so that each leaves out 5 % of validation errors

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("calibration", torch.ones(2, HORIZON_HOURS, VARIABLE_COUNT))


@dataclass
class FittedModel:
    graph: Graph
    forest: OptimizedForest | None = None
    settings: ForestSettings | None = None
    weights: list[dict[str, float]] = field(default_factory=lambda: [{"general": 1.0}] * VARIABLE_COUNT)
    weather_start: WeatherStart | None = None

    def inputs(self, features: Features) -> dict[str, Tensor]:
        """What the graph takes, by name and in order."""
        arrays = {"rows": features.rows, "summary": features.summary}
        if self.forest:
            arrays["forest"] = self.forest.leaf_means(features.rows)
        return {name: torch.tensor(array, dtype=torch.float32) for name, array in arrays.items()}

    def outputs(self, features: Features) -> list[Array]:
        with torch.no_grad():
            return [output.numpy() for output in self.graph.eval()(*self.inputs(features).values())]

    def predict(self, windows: Windows) -> Prediction:
        every = (batch.features() for batch in windows.batches())
        pieces = [in_own_units(features, *self.outputs(features)) for features in every]
        return Prediction(*map(np.concatenate, zip(*pieces)))


class Errors(NamedTuple):
    """RMSE per variable; NaN where nothing could be scored."""

    model: Array
    naive: Array

    def ratio(self) -> float:
        """The geometric mean over variables."""
        scored = (self.naive > 0) & (self.model > 0)
        return float(np.exp(np.log(self.model[scored] / self.naive[scored]).mean())) if scored.any() else np.nan


def errors_of(forecast: Array, windows: Windows) -> Errors:
    """`forecast` is (window, lead, variable), in own units."""
    actual = np.where(np.isnan(forecast), np.nan, windows.future())
    naive = rmse(naive_forecasts(windows.past()) - actual[:, None], axis=(0, 2)).min(axis=0)
    return Errors(rmse(forecast - actual, axis=(0, 1)), naive)
