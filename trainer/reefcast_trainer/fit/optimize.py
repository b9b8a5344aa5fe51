"""Training the network, on windows damaged the way a buoy's are."""

import copy
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from reefcast.core.arrays import Array
from reefcast.core.series import HISTORY_HOURS
from reefcast.forecast.astronomy import clock_features
from reefcast.forecast.features import TRAINING_INPUTS, Features, make_features
from reefcast.forecast.prediction import COVERAGE
from reefcast_trainer.models import augment
from reefcast_trainer.models.network import Network
from reefcast_trainer.models.recipe import NetworkSettings
from reefcast_trainer.progress import track
from reefcast_trainer.windows import Windows, change_in_spreads

# Round figures, set by judgement and not by a search. Judge a change on validation periods alone.
_BATCH_SIZE = 256
_SITE_SIZE_POWER = 0.4  # a site's share of a batch grows as this power of its record, so that long ones drown no others
_NO_POSITION_SHARE = 0.1
_NO_CLOCK_SHARE = 0.07
_HUBER_SPREADS = 6.0  # a larger error counts linearly
_BAND_WEIGHT = 0.04  # of the interval score, beside the error
_STORM_WEIGHT = 3  # what the weight of a window tends to as its spread grows; one of the usual spread has 1
_WARM_UP_PARTS = 30  # the learning rate rises over the first of this many parts of the steps, and then falls
_ADAMW_DECAY_DIVISOR = 3
_MAX_GRADIENT_NORM = 1.0
_CHECKPOINTS = 5
_SPREAD_SAMPLE_WINDOWS = 2000


class Batch(NamedTuple):
    rows: Tensor  # (window, column)
    target: Tensor  # (window, lead, variable): the change, in spreads
    weight: Tensor  # of each target; 0 where there is none


def usual_spread(windows: Windows) -> Array:
    """(variable,): the mean spread of the windows, in own units; 0 for an absent variable."""
    features = windows.thinned(_SPREAD_SAMPLE_WINDOWS).features()
    alive = ~np.isnan(features.last)
    spread: Array = (features.spread * alive).sum(axis=(0, 1)) / np.maximum(alive.sum(axis=(0, 1)), 1)
    return spread


def _batches(sites: list[Windows], steps: int, seed: int) -> Iterator[Batch]:
    rng = np.random.default_rng(seed)
    usual = np.array([usual_spread(site) for site in sites])
    shares = np.array([len(site) for site in sites]) ** _SITE_SIZE_POWER
    for _ in range(steps):
        counts = rng.multinomial(_BATCH_SIZE, shares / shares.sum())
        drawn = [site[rng.integers(len(site), size=count)] for site, count in zip(sites, counts)]
        hours = np.concatenate([np.hstack([d.past(), d.future()]) for d in drawn])
        if len(sites) > 1:
            augment.add_tides(hours, np.concatenate([d.issued() for d in drawn]), rng)
            augment.add_vertical_velocity(hours, rng)
        augment.rescale(hours, rng, across_sites=len(sites) > 1)
        past, future = np.hsplit(hours, [HISTORY_HOURS])
        clock = np.concatenate(
            [clock_features(d.issued(), None if rng.random() < _NO_POSITION_SHARE else d.position) for d in drawn]
        )
        clock[rng.random(_BATCH_SIZE) < _NO_CLOCK_SHARE] = 0
        features = make_features(augment.drop_inputs(past, rng), clock, TRAINING_INPUTS)
        yield _as_batch(features, future, usual.repeat(counts, axis=0)[:, None])


def _as_batch(features: Features, future: Array, usual: Array) -> Batch:
    target = change_in_spreads(features, future)
    # Between errors in spreads, which ignore storms, and errors in own units, which see nothing else.
    by_spread = _STORM_WEIGHT * features.spread / (features.spread + (_STORM_WEIGHT - 1) * usual)
    weight = np.where(np.isnan(target), 0, np.where(usual > 0, by_spread, 1))
    return Batch(*(torch.from_numpy(np.float32(array)) for array in (features.rows, np.nan_to_num(target), weight)))


def _loss(network: Network, batch: Batch) -> Tensor:
    rows, target, weight = batch
    change, half_width = network(rows)
    error = (target - change) * weight
    fit = nn.functional.huber_loss(error, torch.zeros_like(error), delta=_HUBER_SPREADS)
    below, above = (half_width * weight[:, None]).unbind(1)
    outside = (-error.detach() - below).relu() + (error.detach() - above).relu()
    interval_score: Tensor = (below + above + 2 / (1 - COVERAGE) * outside).mean()
    return fit + _BAND_WEIGHT * interval_score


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
    """In place. With several sites it is a general model, and gets more synthetic variety."""
    torch.manual_seed(seed)
    run_optimizer(network, (_loss(network, batch) for batch in _batches(sites, settings.steps, seed)), settings)
