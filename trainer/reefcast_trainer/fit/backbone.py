"""The linear backbone: ridge regression of the change from the last value on the window and the tide tables."""

from collections.abc import Iterator
from itertools import product

import numpy as np
import torch
from msgspec.structs import replace
from torch import Tensor, nn

from reefcast.core.arrays import Array
from reefcast.core.series import HISTORY_HOURS, HORIZON_HOURS
from reefcast.core.variables import VARIABLE_COUNT, present
from reefcast.forecast.astronomy import SPEEDS, TIDES_SIZE, clock_features
from reefcast.forecast.features import TRAINING_INPUTS, make_features
from reefcast_trainer.fit.batches import usual_spread
from reefcast_trainer.models.network import blocks
from reefcast_trainer.windows import Windows, change_in_spreads

_LAGS = HISTORY_HOURS * VARIABLE_COUNT
_INTERCEPT = _LAGS + VARIABLE_COUNT
_INPUTS = _INTERCEPT + 1 + TIDES_SIZE
_WITHOUT_SUMMARY = replace(TRAINING_INPUTS, summary_hours=0)  # the spread cancels out of the regressors and targets
_SENSOR_LOSS = 0.04  # so that no variable's forecast leans on another sensor
_PENALTIES = list(product((1e-4, 1e-3, 1e-2), (3e-3, 3e-2, 0.3, 3), (1e-4, 1e-2, 0.3)))  # own lags, others, clock
_SHUT_OUT = 1e6  # a penalty that leaves a term no weight
_MAX_LEVEL = 3  # standard deviations from the training mean
_MIN_DAYS_FOR_LEVELS = 270  # three seasons; one season's mean says nothing of the next
_MIN_BEAT_DEGREES = 0.75 * 360  # Rayleigh asks for a whole cycle between two terms; with a ridge, less will do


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
        self.register_buffer("coefficients", torch.zeros(_INPUTS, HORIZON_HOURS * VARIABLE_COUNT))

    def inputs(self, block: dict[str, Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        """The regressors; each variable's spread in usual spreads; and where the backbone applies, which is
        where the clock is trusted and the variable's window is whole."""
        whole = block["known"].view(-1, HISTORY_HOURS, VARIABLE_COUNT).amin(dim=1, keepdim=True)
        size = block["spread"].view(-1, 1, VARIABLE_COUNT) / self.usual
        lags = (block["scaled_change"].view(-1, HISTORY_HOURS, VARIABLE_COUNT) * (size * whole)).view(-1, _LAGS)
        # Beyond what training saw, a pull towards the mean is guesswork.
        level = ((block["last"] - self.mean) * self.gain).clamp(-_MAX_LEVEL, _MAX_LEVEL) * whole.view(
            -1, VARIABLE_COUNT
        )
        clock_trusted = block["calendar"][:, :1]
        return (
            torch.cat([lags, level, clock_trusted, block["tides"]], dim=1),
            size,
            whole * clock_trusted.view(-1, 1, 1),
        )

    def forward(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The change in spreads, and where it applies."""
        inputs, size, applies = self.inputs(blocks(rows))
        return (inputs @ self.coefficients).view(-1, HORIZON_HOURS, VARIABLE_COUNT) / size, applies

    def moments(self, windows: Windows, seed: int) -> Array:
        """Per variable, the weighted products of the regressors with themselves and with the 24 targets."""
        total = torch.zeros(VARIABLE_COUNT, _INPUTS, _INPUTS + HORIZON_HOURS, dtype=torch.float64)
        for variable, inputs, targets in self._examples(windows, np.random.default_rng(seed)):
            total[variable] += inputs.T @ torch.cat([inputs, targets], dim=1)
        return total.numpy()

    def _examples(self, windows: Windows, rng: np.random.Generator) -> Iterator[tuple[int, Tensor, Tensor]]:
        for batch in windows.batches():
            past = np.where(rng.random((len(batch), 1, VARIABLE_COUNT)) < _SENSOR_LOSS, np.nan, batch.past())
            features = make_features(past, clock_features(batch.issued(), batch.position), _WITHOUT_SUMMARY)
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
        """Set the coefficients, from what `moments` returned and the chosen penalties."""
        coefficients = np.zeros((_INPUTS, HORIZON_HOURS, VARIABLE_COUNT))
        for variable, penalty in self._penalties.items():
            coefficients[..., variable] = _ridge(moments[variable], penalty)
        self.coefficients = torch.tensor(coefficients.reshape(_INPUTS, -1), dtype=torch.float32)


def _ridge(moments: Array, penalty: Array) -> Array:
    gram, products = np.hsplit(moments, [_INPUTS])
    return np.linalg.solve(gram + np.diag(penalty), products)


def _penalty(variable: int, own: float, others: float, clock: float, days: float) -> Array:
    """A term that the record is too short to tell from a stronger one is shut out (the Rayleigh criterion)."""
    speeds = np.array([0, *SPEEDS.values()])  # degrees an hour, the strongest first
    closest = np.array([np.abs(speeds[:i] - speeds[i]).min() for i in range(1, len(speeds))])
    resolved = closest * 24 * days >= _MIN_BEAT_DEGREES
    by_input = np.where(np.arange(VARIABLE_COUNT) == variable, own, others)
    levels_and_intercept = np.append(by_input, clock)
    if days < _MIN_DAYS_FOR_LEVELS:
        levels_and_intercept[:] = _SHUT_OUT
    tides = np.where(resolved, clock, _SHUT_OUT).repeat(2)  # a sine and a cosine each
    return np.concatenate([np.tile(by_input, HISTORY_HOURS), levels_and_intercept, tides])
