"""The default recipe: a linear backbone, the forest on what it misses, and the GRU, blended per variable."""

import copy
import dataclasses

import msgspec
import numpy as np
import torch
from scipy.optimize import lsq_linear
from torch import Tensor

from reefcast.forecast.features import COLUMNS, ROW_SIZE
from reefcast.variables import COUNT, HORIZON, WINDOW, Array, present
from reefcast_trainer.fit.backbone import Backbone
from reefcast_trainer.fit.descent import train_network
from reefcast_trainer.fit.fitted import Fitted, Graph, errors_of
from reefcast_trainer.fit.network import Network
from reefcast_trainer.fit.recipe import Recipe
from reefcast_trainer.fit.tuning import UNGROUPED, UNUSED, Examples, fit_forest
from reefcast_trainer.fit.windows import Windows, change_in_spreads

_MOST_FOREST_WINDOWS, _MOST_VALIDATION_WINDOWS = 30_000, 6000


class NetworkAlone(Graph):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, rows: Tensor) -> Tensor:
        change, reach = self.network(rows)
        return torch.cat([change[:, None], reach], dim=1)


class Blend(Graph):
    readout: Tensor
    offset: Tensor
    shares: Tensor  # (backbone, forest), variable; the network has what the backbone leaves

    def __init__(self, network: Network, backbone: Backbone, readout: Array, offset: Array) -> None:
        super().__init__()
        self.network, self.backbone = network, backbone
        self.register_buffer("readout", torch.tensor(readout, dtype=torch.float32))
        self.register_buffer("offset", torch.tensor(offset, dtype=torch.float32))
        self.register_buffer("shares", torch.zeros(2, COUNT))

    def parts(self, rows: Tensor, forest: Tensor) -> tuple[Tensor, ...]:
        change, reach = self.network(rows)
        linear, applies = self.backbone(rows)
        missed = torch.addmm(self.offset, forest, self.readout).view(-1, HORIZON, COUNT)
        return change, linear - change, missed, reach, applies

    def forward(self, rows: Tensor, forest: Tensor) -> Tensor:
        change, towards_linear, missed, reach, applies = self.parts(rows, forest)
        change = change + applies * (self.shares[0] * towards_linear + self.shares[1] * missed)
        return torch.cat([change[:, None], reach * (1 + applies[:, None] * (self.calibration - 1))], dim=1)


def fit_blend(recipe: Recipe, general: Network, train: Windows, validation: Windows, seed: int) -> Fitted:
    """Falls back to the general network unless the blend validates clearly better."""
    validation = validation.thinned(_MOST_VALIDATION_WINDOWS)
    network, backbone = _fine_tuned(recipe, general, train, seed), Backbone(train)
    moments = backbone.moments(train, seed)
    backbone.choose_penalties(moments, backbone.moments(validation, seed), days=len(train) / 24)
    backbone.solve(moments)
    misses = _misses(backbone, train.thinned(_MOST_FOREST_WINDOWS)), _misses(backbone, validation)
    forest, settings = fit_forest(recipe, _column_variables(present(train.values)), *misses, seed)
    graph = Blend(network, backbone, *forest.readout()).eval()
    fitted = Fitted(graph, forest, settings)
    shares = _shares(fitted, graph, validation, _trust(train))
    graph.shares = torch.tensor(shares, dtype=torch.float32)
    fitted.weights = [{"linear": a, "forest": b, "gru": 1 - a} for a, b in shares.T.tolist()]

    fallback = Fitted(NetworkAlone(general))
    site, anywhere = (errors_of(model.predict(validation).value, validation).ratio() for model in (fitted, fallback))
    luck = 0.05 / np.sqrt(len(validation) / 24)  # the gain that so few days could show by chance
    return fitted if site < anywhere * (1 - luck) else fallback


def refitted(fitted: Fitted, recipe: Recipe, general: Network, everything: Windows, seed: int) -> Fitted:
    """With every choice made, the backbone and the network learn from the validation period too: it is the newest."""
    if not isinstance(graph := copy.deepcopy(fitted.graph), Blend):
        return fitted
    graph.network = _fine_tuned(recipe, general, everything, seed)
    graph.backbone.solve(graph.backbone.moments(everything, seed))
    return dataclasses.replace(fitted, graph=graph)


def _trust(train: Windows) -> float:
    """Validation covers the days just after training, so it cannot show how one season's model fails in the next."""
    return min(len(train) / (365 * 24), 1.0)


def _fine_tuned(recipe: Recipe, general: Network, train: Windows, seed: int) -> Network:
    network = copy.deepcopy(general)
    steps, rate = round(recipe.gru.steps * _trust(train)), recipe.gru.learning_rate * _trust(train)
    train_network(network, [train], msgspec.structs.replace(recipe.gru, steps=steps, learning_rate=rate), seed)
    return network


def _column_variables(variables: list[int]) -> Array:
    columns = np.full(ROW_SIZE, UNUSED)
    slots = np.where(np.isin(np.arange(COUNT), variables), np.arange(COUNT), UNUSED)
    columns[COLUMNS["shape"]] = np.tile(slots, WINDOW)
    columns[COLUMNS["last"]] = columns[COLUMNS["spread"]] = slots
    columns[COLUMNS["sky"][4:]] = columns[COLUMNS["tides"][:12]] = UNGROUPED
    return columns


def _misses(backbone: Backbone, windows: Windows) -> Examples:
    rows, targets = np.empty((len(windows), ROW_SIZE), np.float32), list[Array]()
    for batch in windows.batches():
        features, start = batch.features(), sum(map(len, targets))
        linear, applies = (part.numpy() for part in backbone(torch.from_numpy(features.rows)))
        rows[start : start + len(batch)] = features.rows
        targets.append(np.nan_to_num((change_in_spreads(features, batch.future()) - linear) * applies).clip(-4, 4))
    return Examples(rows, np.concatenate(targets))


def _shares(fitted: Fitted, graph: Blend, validation: Windows, trust: float) -> Array:
    """Least squares in each variable's own unit, held towards an even blend when there are few days to go on."""
    features = validation.features()
    with torch.no_grad():
        change, *directions, _, applies = (part.numpy() for part in graph.parts(*fitted.inputs(features.rows)))
    wanted = (change_in_spreads(features, validation.future()) - change) * features.spread
    moves = np.stack(directions, axis=-1) * features.spread[..., None].astype(float)
    scored = ~np.isnan(wanted) & (applies > 0)
    shares = np.zeros((2, COUNT))
    for variable in np.flatnonzero(scored.any(axis=(0, 1)) & (graph.backbone.gain.numpy() > 0)):
        kept = scored[..., variable]
        best = lsq_linear(moves[..., variable, :][kept], wanted[..., variable][kept], (0, 1), "bvls").x
        evidence = kept.sum() / (kept.sum() + 30 * 24 * HORIZON)
        shares[:, variable] = np.sqrt(trust) * (evidence * best + (1 - evidence) * 0.4)
    return shares
