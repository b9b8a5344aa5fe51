"""Training the network, on windows damaged the way a buoy's are."""

import copy
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import torch
from torch import Tensor, nn

from reefcast.forecast.astronomy import clock_features
from reefcast.forecast.features import Features, describe
from reefcast.forecast.prediction import COVERAGE
from reefcast.variables import COUNT, WINDOW, Array
from reefcast_trainer.fit import augment
from reefcast_trainer.fit.network import Network
from reefcast_trainer.fit.recipe import NetworkSettings
from reefcast_trainer.fit.windows import Windows, change_in_spreads
from reefcast_trainer.progress import track

_BATCH = 256
_HOURS = np.arange(WINDOW)[:, None]
Batch = tuple[Tensor, ...]


def usual_spread(windows: Windows) -> Array:
    features = windows.thinned(2000).features()
    alive = ~np.isnan(features.last)
    spread: Array = (features.spread * alive).sum(axis=(0, 1)) / np.maximum(alive.sum(axis=(0, 1)), 1)
    return spread


def damage(past: Array, rng: np.random.Generator) -> Array:
    """Lose sensors, stretches of hours and the start of the history at random."""
    count = len(past)
    lost = rng.random((count, 1, COUNT)) < rng.choice([0, 0.15, 0.6], (count, 1, 1), p=[0.75, 0.19, 0.06])
    start, length = rng.integers(WINDOW, size=(count, 1, 1)), rng.integers(1, 20, (count, 1, 1))
    struck = rng.random((count, 1, COUNT)) < rng.choice([0, 0.3, 1], (count, 1, 1), p=[0.88, 0.06, 0.06])
    switched_on = rng.integers(WINDOW - 11, size=(count, 1, 1)) * (rng.random((count, 1, 1)) < 0.08)
    return np.where(
        lost | (struck & (start <= _HOURS) & (start + length > _HOURS)) | (switched_on > _HOURS), np.nan, past
    )


def batches(sites: list[Windows], steps: int, seed: int) -> Iterator[Batch]:
    rng = np.random.default_rng(seed)
    usual = np.array([usual_spread(site) for site in sites])
    shares = np.array([len(site) for site in sites]) ** 0.4  # long records must not drown the others
    for _ in range(steps):
        counts = rng.multinomial(_BATCH, shares / shares.sum())
        drawn = [site[rng.integers(len(site), size=count)] for site, count in zip(sites, counts)]
        hours = np.concatenate([np.hstack([d.past(), d.future()]) for d in drawn])
        if len(sites) > 1:
            augment.add_tides(hours, np.concatenate([d.issued() for d in drawn]), rng)
            augment.add_vertical_velocity(hours, rng)
        augment.rescale(hours, rng, across_sites=len(sites) > 1)
        past, future = np.hsplit(hours, [WINDOW])
        clock = np.concatenate([clock_features(d.issued(), None if rng.random() < 0.1 else d.position) for d in drawn])
        clock[rng.random(_BATCH) < 0.07] = 0
        yield as_batch(describe(damage(past, rng), clock), future, usual.repeat(counts, axis=0)[:, None])


def as_batch(features: Features, future: Array, usual: Array) -> Batch:
    target = change_in_spreads(features, future)
    # Between errors in spreads, which ignore storms, and errors in own units, which see nothing else.
    weight = np.where(usual > 0, 3 * features.spread / (features.spread + 2 * usual), 1) * ~np.isnan(target)
    return tuple(torch.from_numpy(np.float32(array)) for array in (features.rows, np.nan_to_num(target), weight))


def loss_of(network: Network, batch: Batch) -> Tensor:
    rows, target, weight = batch
    change, reach = network(rows)
    error = (target - change) * weight
    fit = nn.functional.huber_loss(error, torch.zeros_like(error), delta=6.0)
    below, above = (reach * weight[:, None]).unbind(1)
    outside = (-error.detach() - below).relu() + (error.detach() - above).relu()
    interval_score: Tensor = (below + above + 2 / (1 - COVERAGE) * outside).mean()
    return fit + 0.04 * interval_score


def descend(
    model: nn.Module,
    losses: Iterable[Tensor],
    settings: NetworkSettings,
    score: Callable[[], float] | None = None,
) -> None:
    """Muon for the hidden matrices and AdamW for the rest. With `score`, keep the weights that scored best."""
    steps, rate = settings.steps, settings.learning_rate
    hidden = {name: p for name, p in model.named_parameters() if p.ndim == 2 and not name.startswith(("out", "skip"))}
    others = [p for name, p in model.named_parameters() if name not in hidden]
    optimizers: tuple[torch.optim.Optimizer, ...] = (
        torch.optim.Muon(list(hidden.values()), rate, settings.weight_decay, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(others, rate, weight_decay=settings.weight_decay / 3, fused=True),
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
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = rate * min(30 * step / steps, 1 - (step - 1) / steps)
            optimizer.step()
        if step % max(steps // 5, 1) == 0:
            checkpoint()
    if checkpoints:
        model.load_state_dict(min(checkpoints, key=lambda kept: kept[0])[1])
    model.eval()


def train_network(network: Network, sites: list[Windows], settings: NetworkSettings, seed: int) -> None:
    torch.manual_seed(seed)
    descend(network, (loss_of(network, batch) for batch in batches(sites, settings.steps, seed)), settings)
