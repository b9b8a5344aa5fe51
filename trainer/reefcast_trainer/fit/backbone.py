"""The linear backbone: ridge regression of the change from the last value on the window and the tide tables."""

from collections.abc import Iterator
from itertools import product

import numpy as np
import torch
from torch import Tensor, nn

from reefcast.forecast.astronomy import SPEEDS, TIDES_SIZE, clock_features
from reefcast.forecast.features import describe
from reefcast.variables import COUNT, HORIZON, WINDOW, Array, present
from reefcast_trainer.fit.descent import usual_spread
from reefcast_trainer.fit.network import blocks
from reefcast_trainer.fit.windows import Windows, change_in_spreads
from reefcast_trainer.progress import track

_LAGS = WINDOW * COUNT
_INTERCEPT = _LAGS + COUNT
_INPUTS = _INTERCEPT + 1 + TIDES_SIZE
_SENSOR_LOSS = 0.04  # so that no variable's forecast leans on another sensor
_PENALTIES = list(product((1e-4, 1e-3, 1e-2), (3e-3, 3e-2, 0.3, 3), (1e-4, 1e-2, 0.3)))  # own lags, others, clock


class Backbone(nn.Module):
    usual: Tensor
    mean: Tensor
    gain: Tensor
    coefficients: Tensor

    def __init__(self, train: Windows) -> None:
        super().__init__()
        self._penalties: dict[int, Array] = {}
        values = np.ma.masked_invalid(train.values)
        usual = usual_spread(train)
        self.register_buffer("usual", torch.tensor(np.where(usual > 0, usual, 1), dtype=torch.float32))
        self.register_buffer("mean", torch.tensor(values.mean(axis=0).filled(0), dtype=torch.float32))
        self.register_buffer("gain", torch.tensor((1 / (values.std(axis=0) + usual)).filled(0), dtype=torch.float32))
        self.register_buffer("coefficients", torch.zeros(_INPUTS, HORIZON * COUNT))

    def inputs(self, block: dict[str, Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        """The regressors; each variable's spread in usual spreads; and where the backbone applies, which is
        where the clock is trusted and the variable's window is whole."""
        whole = block["known"].view(-1, WINDOW, COUNT).amin(dim=1, keepdim=True)
        size = block["spread"].view(-1, 1, COUNT) / self.usual
        lags = (block["shape"].view(-1, WINDOW, COUNT) * (size * whole)).view(-1, _LAGS)
        # Beyond what training saw, a pull towards the mean is guesswork.
        level = ((block["last"] - self.mean) * self.gain).clamp(-3, 3) * whole.view(-1, COUNT)
        timed = block["sky"][:, :1]
        return torch.cat([lags, level, timed, block["tides"]], dim=1), size, whole * timed.view(-1, 1, 1)

    def forward(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The change in spreads, and where it applies."""
        inputs, size, applies = self.inputs(blocks(rows))
        return (inputs @ self.coefficients).view(-1, HORIZON, COUNT) / size, applies

    def moments(self, windows: Windows, seed: int) -> Array:
        """Per variable, the weighted products of the regressors with themselves and with the 24 targets."""
        total = torch.zeros(COUNT, _INPUTS, _INPUTS + HORIZON, dtype=torch.float64)
        for variable, inputs, targets in self._examples(windows, np.random.default_rng(seed)):
            total[variable] += inputs.T @ torch.cat([inputs, targets], dim=1)
        return total.numpy()

    def _examples(self, windows: Windows, rng: np.random.Generator) -> Iterator[tuple[int, Tensor, Tensor]]:
        for batch in track(windows.batches(), "Linear backbone"):
            past = np.where(rng.random((len(batch), 1, COUNT)) < _SENSOR_LOSS, np.nan, batch.past())
            features = describe(past, clock_features(batch.issued(), batch.position))
            inputs, size, applies = self.inputs(blocks(torch.from_numpy(features.rows)))
            targets = torch.from_numpy(change_in_spreads(features, batch.future())) * size
            for variable in present(windows.values):
                kept = (applies[:, 0, variable] > 0) & ~targets[..., variable].isnan().any(dim=1)
                weight = 2 / (1 + size[kept, :, variable])  # stormy windows are noisier
                yield variable, inputs[kept] * weight, targets[kept, :, variable] * weight

    def choose_penalties(self, train: Array, validation: Array, days: float) -> None:
        """For each variable, by the squared error that the validation moments imply."""
        for variable in np.flatnonzero(train[:, _INTERCEPT, _INTERCEPT]).tolist():
            gram, products = np.hsplit(validation[variable], [_INPUTS])
            count = train[variable, _INTERCEPT, _INTERCEPT]
            penalties = [count * _penalty(variable, *sizes, days) for sizes in _PENALTIES]
            fits = (_ridge(train[variable], penalty) for penalty in penalties)
            self._penalties[variable] = penalties[
                np.argmin([(fit * (gram @ fit - 2 * products)).sum() for fit in fits])
            ]

    def solve(self, moments: Array) -> None:
        coefficients = np.zeros((_INPUTS, HORIZON, COUNT))
        for variable, penalty in self._penalties.items():
            coefficients[..., variable] = _ridge(moments[variable], penalty)
        self.coefficients = torch.tensor(coefficients.reshape(_INPUTS, -1), dtype=torch.float32)


def _ridge(moments: Array, penalty: Array) -> Array:
    gram, products = np.hsplit(moments, [_INPUTS])
    return np.linalg.solve(gram + np.diag(penalty), products)


def _penalty(variable: int, own: float, others: float, clock: float, days: float) -> Array:
    """A term that the record is too short to tell from a stronger one is shut out (the Rayleigh criterion)."""
    shut, speeds = 1e6, np.array([0, *SPEEDS.values()])
    closest = np.array([np.abs(speeds[:i] - speeds[i]).min() for i in range(1, len(speeds))])
    resolved = closest * 24 * days >= 0.75 * 360
    lags = np.tile(np.where(np.arange(COUNT) == variable, own, others), WINDOW)
    levels = lags[:COUNT] if days >= 270 else np.full(COUNT, shut)  # one season's mean says nothing of the next
    return np.concatenate([lags, levels, [clock if days >= 270 else shut], np.where(resolved, clock, shut).repeat(2)])
