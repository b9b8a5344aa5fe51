"""Training the network."""

import copy
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from reefcast.core.variables import by_variable
from reefcast.forecast.prediction import COVERAGE, LEVELS
from reefcast_trainer.fit.batches import Batch, batches
from reefcast_trainer.models.network import Network
from reefcast_trainer.models.recipe import NetworkSettings
from reefcast_trainer.progress import track
from reefcast_trainer.windows import Windows

# Round figures. Judge a change on validation periods and held-out sites alone.
_HUBER_SPREADS = 2.5  # a larger error counts linearly
_BAND_WEIGHT = 0.04  # of the interval score, beside the error
_EXTREMES_WEIGHT = 1.0  # of the quantile loss
# (side, 1, variable): growers are warned by the low of oxygen, so it counts for more.
_EXTREME_EMPHASIS = torch.tensor(np.array([[by_variable(1, do_mgl=4)], [by_variable(1)]]))
_MIN_HOURS_FOR_EXTREMES = 20  # of the day ahead
_WARM_UP_PARTS = 30  # the learning rate rises over the first of this many parts of the steps, and then falls
_ADAMW_DECAY_DIVISOR = 3
_MAX_GRADIENT_NORM = 1.0
_CHECKPOINTS = 5
_LEVELS = torch.tensor(LEVELS, dtype=torch.float32)[:, None]
_MIRROR = torch.tensor([1.0, -1.0])[:, None, None]  # makes a high into a low


def _loss(network: Network, batch: Batch) -> Tensor:
    change, half_widths, extremes = network(batch.rows, batch.summary)
    known = ~batch.target.isnan()
    weight = batch.weight * known
    error = (batch.target.nan_to_num() - change) * weight
    fit = nn.functional.huber_loss(error, torch.zeros_like(error), delta=_HUBER_SPREADS)
    below, above = (half_widths * weight[:, None]).unbind(1)
    outside = (-error.detach() - below).relu() + (error.detach() - above).relu()
    interval_score = (below + above + 2 / (1 - COVERAGE) * outside).mean()
    loss = fit + _BAND_WEIGHT * interval_score + _EXTREMES_WEIGHT * _quantile_loss(extremes, batch, known)
    per_series: Tensor = loss / known.any(dim=1).float().mean().clamp(min=1e-3)
    return per_series


def _quantile_loss(extremes: Tensor, batch: Batch, known: Tensor) -> Tensor:
    whole = (known.sum(dim=1, keepdim=True) >= _MIN_HOURS_FOR_EXTREMES)[:, None]
    lows = (batch.target[:, None] * _MIRROR).nan_to_num(torch.inf).amin(dim=2, keepdim=True)
    error = (torch.where(whole, lows, 0) - extremes * _MIRROR) * (batch.weight[:, None] * whole * _EXTREME_EMPHASIS)
    return torch.maximum(_LEVELS * error, (_LEVELS - 1) * error).mean()


class _InFloat32(torch.overrides.TorchFunctionMode):
    """Muon works in bfloat16, which a processor without instructions for it does many times slower."""

    def __torch_function__(
        self, function: Callable[..., Any], types: object, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        if function is Tensor.bfloat16:
            return args[0].clone()
        return function(*args, **kwargs or {})


def run_optimizer(
    model: nn.Module,
    losses: Iterable[Tensor],
    settings: NetworkSettings,
    score: Callable[[], float] | None = None,
) -> None:
    """Muon for the hidden matrices and AdamW for the rest. With `score`, keep the weights that scored best."""
    steps = settings.steps
    rate = settings.learning_rate
    hidden = {name: p for name, p in model.named_parameters() if p.ndim == 2 and not name.startswith(("out", "skip"))}
    others = [p for name, p in model.named_parameters() if name not in hidden]
    optimizers: tuple[torch.optim.Optimizer, ...] = (
        torch.optim.Muon(list(hidden.values()), rate, settings.weight_decay, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(others, rate, weight_decay=settings.weight_decay / _ADAMW_DECAY_DIVISOR, fused=True),
    )
    checkpoints: list[tuple[float, dict[str, Tensor]]] = []

    def checkpoint() -> None:
        if score:
            model.eval()
            with torch.no_grad():
                checkpoints.append((score(), copy.deepcopy(model.state_dict())))
        model.train()

    checkpoint()
    for step, loss in enumerate(track(losses, "Recurrent network", steps), 1):
        model.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), _MAX_GRADIENT_NORM)
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = rate * min(_WARM_UP_PARTS * step / steps, 1 - (step - 1) / steps)
            with _InFloat32():
                optimizer.step()
        if step % max(steps // _CHECKPOINTS, 1) == 0:
            checkpoint()
    if checkpoints:
        model.load_state_dict(min(checkpoints, key=lambda kept: kept[0])[1])
    model.eval()


def train_network(network: Network, sites: list[Windows], settings: NetworkSettings, seed: int) -> None:
    """In place."""
    torch.manual_seed(seed)
    run_optimizer(network, (_loss(network, batch) for batch in batches(sites, settings.steps, seed)), settings)
