"""The paper's system: one forest per lead, and a univariate GRU for each variable where it validates better."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from reefcast.core.arrays import Array
from reefcast.core.series import HISTORY_HOURS, HORIZON_HOURS
from reefcast.core.variables import VARIABLE_COUNT, present
from reefcast.errors import UserError
from reefcast.forecast.features import fill_gaps
from reefcast_trainer.fit.optimize import run_optimizer
from reefcast_trainer.fit.tuning import UNUSED, Examples, fit_forest
from reefcast_trainer.metrics import rmse
from reefcast_trainer.models.fitted import FittedModel, Graph
from reefcast_trainer.models.network import blocks
from reefcast_trainer.models.recipe import NetworkSettings, Recipe
from reefcast_trainer.progress import track
from reefcast_trainer.windows import Windows

_HIDDEN = 32
_BATCH_SIZE = 128
_MIN_WINDOWS = 48
_FIRST_HALF_WIDTH = 0.2  # standard deviations; any would do, since calibration scales it


class Scaler(NamedTuple):
    """Training-set statistics of the variables that a site has."""

    variables: list[int]
    mean: Array
    scale: Array

    @classmethod
    def of(cls, train: Windows, variables: list[int]) -> "Scaler":
        values = train.values[:, variables]
        scale = np.nanstd(values, axis=0)
        return cls(variables, np.nanmean(values, axis=0), np.where(scale > 0, scale, 1))

    def apply(self, values: Array) -> Array:
        """From own units (..., variable) to standard deviations, of its own variables alone."""
        standardized: Array = (values[..., self.variables] - self.mean) / self.scale
        return standardized


def complete(windows: Windows, variables: list[int]) -> Windows:
    """Section 2.6: windows with a long gap, or any missing target, are left out."""
    whole = [
        fill_gaps(batch.past()).known[..., variables].all(axis=(1, 2))
        & ~np.isnan(batch.future()[..., variables]).any(axis=(1, 2))
        for batch in windows.batches()
    ]
    if sum(map(np.count_nonzero, whole)) < _MIN_WINDOWS:
        raise UserError(
            f"the paper's models need {_MIN_WINDOWS} windows of 72 hours with every sensor working in each split. "
            "Give a longer record, or leave out a patchy variable with --column VARIABLE=none"
        )
    return windows[np.concatenate(whole)]


class Recurrent(nn.Module):
    """Section 5.2: one recurrent layer of 32 units, from one variable's 48 hours to its next 24."""

    def __init__(self, cell: type[nn.GRU] | type[nn.LSTM]) -> None:
        super().__init__()
        self.cell = cell(1, _HIDDEN)
        self.out = nn.Linear(_HIDDEN, HORIZON_HOURS)

    def forward(self, series: Tensor) -> Tensor:
        forecast: Tensor = self.out(self.cell(series.T[..., None])[0][-1])
        return forecast


def fit_recurrent(
    cell: type[nn.GRU] | type[nn.LSTM],
    settings: NetworkSettings,
    train: Examples,
    validation: Examples,
    seed: int,
) -> Recurrent:
    torch.manual_seed(seed)
    model = Recurrent(cell)
    past, future, held_past, held_future = (torch.tensor(a, dtype=torch.float32) for a in (*train, *validation))
    draws = torch.randint(len(past), (settings.steps, _BATCH_SIZE))
    losses = (nn.functional.mse_loss(model(past[drawn]), future[drawn]) for drawn in draws)
    run_optimizer(model, losses, settings, lambda: float(((model(held_past) - held_future) ** 2).mean()))
    return model


class PaperGraph(Graph):
    readout: Tensor
    offset: Tensor

    def __init__(self, scaler: Scaler, readout: Array, offset: Array, grus: dict[str, Recurrent]) -> None:
        super().__init__()
        self.scaler = scaler
        self.grus = nn.ModuleDict(grus)
        self.register_buffer("readout", torch.tensor(readout, dtype=torch.float32))
        self.register_buffer("offset", torch.tensor(offset, dtype=torch.float32))

    def forward(self, rows: Tensor, summary: Tensor, forest: Tensor) -> tuple[Tensor]:
        block = blocks(rows)
        by_forest = torch.addmm(self.offset, forest, self.readout).view(-1, HORIZON_HOURS, len(self.scaler.variables))
        values = block["values"].view(-1, HISTORY_HOURS, VARIABLE_COUNT)
        columns = [by_forest[..., 0] * np.nan] * VARIABLE_COUNT  # no forecast for a variable that training lacked
        scales = torch.ones(VARIABLE_COUNT)
        for slot, (variable, mean, scale) in enumerate(zip(*self.scaler)):
            forecast = by_forest[..., slot]
            if str(variable) in self.grus:
                forecast = self.grus[str(variable)]((values[..., variable] - float(mean)) / float(scale))
            columns[variable] = forecast * float(scale) + float(mean)
            scales[variable] = float(scale)
        spread = block["spread"].view(-1, 1, 1, VARIABLE_COUNT)
        change = torch.stack(columns, dim=2) - block["last"].view(-1, 1, VARIABLE_COUNT)
        return (torch.cat([change[:, None] / spread, _FIRST_HALF_WIDTH * scales * self.calibration / spread], dim=1),)


def fit_paper(recipe: Recipe, train: Windows, validation: Windows, seed: int) -> FittedModel:
    variables = present(train.values)
    scaler = Scaler.of(train, variables)
    splits = [complete(windows, variables) for windows in (train, validation)]
    pasts = [fill_gaps(windows.past()).values for windows in splits]
    futures = [scaler.apply(windows.future()) for windows in splits]

    # Trees are blind to scale, so they route on the raw window, which leads the feature row.
    columns = np.tile([v if v in variables else UNUSED for v in range(VARIABLE_COUNT)], HISTORY_HOURS)
    examples = [Examples(past.reshape(len(past), -1), future) for past, future in zip(pasts, futures)]
    forest, settings = fit_forest(recipe, columns, examples[0], examples[1], seed)
    forest_errors = rmse(forest.predict(examples[1].rows) - futures[1], axis=(0, 1))

    grus = {}
    for slot, variable in enumerate(track(variables if recipe.gru.steps else [], "GRUs")):
        fitting, held = (Examples(scaler.apply(p)[..., slot], f[..., slot]) for p, f in zip(pasts, futures))
        gru = fit_recurrent(nn.GRU, recipe.gru, fitting, held, seed)
        with torch.no_grad():
            if rmse(gru(torch.tensor(held.rows, dtype=torch.float32)).numpy() - held.targets) < forest_errors[slot]:
                grus[str(variable)] = gru
    weights = [{"forest": float(str(v) not in grus), "gru": float(str(v) in grus)} for v in range(VARIABLE_COUNT)]
    return FittedModel(PaperGraph(scaler, *forest.readout(), grus), forest, settings, weights)
