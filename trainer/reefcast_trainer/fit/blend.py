"""The default recipe: a linear backbone, the forest on what it misses, and the GRU, blended per variable."""

import copy
import dataclasses
import math
from concurrent.futures import ThreadPoolExecutor

import msgspec
import numpy as np
import torch
from scipy.optimize import lsq_linear
from torch import Tensor

from reefcast.core.arrays import Array
from reefcast.core.series import HISTORY_HOURS, HORIZON_HOURS
from reefcast.core.variables import VARIABLE_COUNT, present
from reefcast.forecast.astronomy import SEASON_COLUMN
from reefcast.forecast.features import TRAINING_INPUTS
from reefcast_trainer.fit.backbone import Backbone
from reefcast_trainer.fit.optimize import train_network
from reefcast_trainer.fit.tuning import UNGROUPED, UNUSED, Examples, fit_forest
from reefcast_trainer.models.fitted import FittedModel, Graph, errors_of
from reefcast_trainer.models.network import Network, Outputs
from reefcast_trainer.models.recipe import Recipe
from reefcast_trainer.windows import Windows, change_in_spreads

_MAX_FOREST_WINDOWS = 30_000
# Round figures, set by judgement and not by a search. Judge a change on validation periods alone.
_CHANCE_GAIN_IN_A_DAY = 0.05  # the gain over the general model that one day could show by chance; it falls as 1/√days
_MAX_MISS_SPREADS = 4  # larger misses are clipped, so that a few storms do not shape the forest
_PRIOR_SHARE = 0.4  # of the backbone and of the forest, with no evidence
_PRIOR_VALUES = 30 * 24 * HORIZON_HOURS  # the prior counts as much as a month of validation
_GENERAL_HOURS = 110 * 24  # what the general weights count for beside a record; chosen on held-out sites
_TRIAL_SHARE = 0.4  # of the steps, for the network that is only validated. They bring most of the gain
_FOREST_TIDE_COLUMNS = 12  # the six strongest constituents


class NetworkAlone(Graph):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, rows: Tensor, summary: Tensor) -> tuple[Tensor, Tensor]:
        change, half_widths, extremes = self.network(rows, summary)
        return torch.cat([change[:, None], half_widths], dim=1), extremes


class Blend(Graph):
    readout: Tensor
    offset: Tensor
    shares: Tensor  # (backbone, forest), variable; the network has what the backbone leaves

    def __init__(self, network: Network, backbone: Backbone, readout: Array, offset: Array) -> None:
        super().__init__()
        self.network = network
        self.backbone = backbone
        self.register_buffer("readout", torch.tensor(readout, dtype=torch.float32))
        self.register_buffer("offset", torch.tensor(offset, dtype=torch.float32))
        self.register_buffer("shares", torch.zeros(2, VARIABLE_COUNT))

    def parts(self, rows: Tensor, summary: Tensor, forest: Tensor) -> tuple[Outputs, Tensor, Tensor, Tensor]:
        """The network's outputs, the two directions in which its change may be moved, and where they apply."""
        outputs = self.network(rows, summary)
        linear, applies = self.backbone(rows)
        missed = torch.addmm(self.offset, forest, self.readout).view(-1, HORIZON_HOURS, VARIABLE_COUNT)
        return outputs, linear - outputs.change, missed, applies

    def forward(self, rows: Tensor, summary: Tensor, forest: Tensor) -> tuple[Tensor, Tensor]:
        (change, half_widths, extremes), towards_linear, missed, applies = self.parts(rows, summary, forest)
        change = change + applies * (self.shares[0] * towards_linear + self.shares[1] * missed)
        half_widths = half_widths * (1 + applies[:, None] * (self.calibration - 1))
        return torch.cat([change[:, None], half_widths], dim=1), extremes


def fit_blend(recipe: Recipe, general: Network, train: Windows, validation: Windows, seed: int) -> FittedModel:
    """Falls back to the general network unless the blend validates clearly better."""
    with ThreadPoolExecutor(1) as beside:
        linear_part = beside.submit(_backbone_and_misses, train, validation, seed)
        network = _fine_tuned(recipe, general, train, seed, _TRIAL_SHARE)
    backbone, in_training, in_validation = linear_part.result()
    forest, settings = fit_forest(recipe, _column_variables(present(train.values)), in_training, in_validation, seed)
    graph = Blend(network, backbone, *forest.readout()).eval()
    fitted = FittedModel(graph, forest, settings)
    shares = _shares(fitted, graph, validation, _trust(train))
    graph.shares = torch.tensor(shares, dtype=torch.float32)
    fitted.weights = [{"linear": a, "forest": b, "gru": 1 - a} for a, b in shares.T.tolist()]

    fallback = FittedModel(NetworkAlone(general))
    site, anywhere = (errors_of(model.predict(validation).value, validation).ratio() for model in (fitted, fallback))
    margin = _CHANCE_GAIN_IN_A_DAY / np.sqrt(len(validation) / 24)
    return fitted if site < anywhere * (1 - margin) else fallback


def refitted(fitted: FittedModel, recipe: Recipe, general: Network, everything: Windows, seed: int) -> FittedModel:
    """With every choice made, the backbone and the network learn from the validation period too: it is the newest."""
    if not isinstance(graph := copy.deepcopy(fitted.graph), Blend):
        return fitted
    with ThreadPoolExecutor(1) as beside:
        moments = beside.submit(graph.backbone.moments, everything, seed)
        graph.network = _fine_tuned(recipe, general, everything, seed)
    graph.backbone.solve(moments.result())
    return dataclasses.replace(fitted, graph=graph)


def _backbone_and_misses(train: Windows, validation: Windows, seed: int) -> tuple[Backbone, Examples, Examples]:
    backbone = Backbone(train)
    moments = backbone.moments(train, seed)
    backbone.choose_penalties(moments, backbone.moments(validation, seed), days=len(train) / 24)
    backbone.solve(moments)
    return backbone, _misses(backbone, train.thinned(_MAX_FOREST_WINDOWS)), _misses(backbone, validation)


def _trust(train: Windows) -> float:
    """Validation covers the days just after training, so it cannot show how one season's model fails in the next."""
    return min(len(train) / (365 * 24), 1.0)


def _fine_tuned(recipe: Recipe, general: Network, train: Windows, seed: int, share_of_steps: float = 1) -> Network:
    network = copy.deepcopy(general)
    steps = round(recipe.gru.steps * share_of_steps * _trust(train))
    rate = recipe.gru.learning_rate * math.sqrt(_trust(train))
    train_network(network, [train], msgspec.structs.replace(recipe.gru, steps=steps, learning_rate=rate), seed)
    # Part of the way back to the general weights undoes more of what one season taught than of what the site did.
    with torch.no_grad():
        for own, shared in zip(network.parameters(), general.parameters()):
            own.lerp_(shared, _GENERAL_HOURS / (_GENERAL_HOURS + len(train)))
    return network


def _column_variables(variables: list[int]) -> Array:
    """(column,): the slot of each column's variable, for the forest's groups."""
    block = TRAINING_INPUTS.columns
    columns = np.full(TRAINING_INPUTS.row_size, UNUSED)
    slots = np.where(np.isin(np.arange(VARIABLE_COUNT), variables), np.arange(VARIABLE_COUNT), UNUSED)
    columns[block["scaled_change"]] = np.tile(slots, HISTORY_HOURS)
    columns[block["last"]] = slots
    columns[block["spread"]] = slots
    columns[block["calendar"][SEASON_COLUMN:]] = UNGROUPED
    columns[block["tides"][:_FOREST_TIDE_COLUMNS]] = UNGROUPED
    return columns


def _misses(backbone: Backbone, windows: Windows) -> Examples:
    rows = np.empty((len(windows), TRAINING_INPUTS.row_size), np.float32)
    targets = list[Array]()
    for batch in windows.batches():
        features = batch.features()
        start = sum(map(len, targets))
        linear, applies = (part.numpy() for part in backbone(torch.from_numpy(features.rows)))
        rows[start : start + len(batch)] = features.rows
        targets.append(
            np.nan_to_num((change_in_spreads(features, batch.future()) - linear) * applies).clip(
                -_MAX_MISS_SPREADS, _MAX_MISS_SPREADS
            )
        )
    return Examples(rows, np.concatenate(targets))


def _shares(fitted: FittedModel, graph: Blend, validation: Windows, trust: float) -> Array:
    """Least squares in each variable's own unit, held towards an even blend when there are few days to go on."""
    features = validation.features()
    with torch.no_grad():
        outputs, *others = graph.parts(*fitted.inputs(features).values())
    change, *directions, applies = (part.numpy() for part in (outputs.change, *others))
    wanted = (change_in_spreads(features, validation.future()) - change) * features.spread
    moves = np.stack(directions, axis=-1) * features.spread[..., None].astype(float)
    scored = ~np.isnan(wanted) & (applies > 0)
    shares = np.zeros((2, VARIABLE_COUNT))
    for variable in np.flatnonzero(scored.any(axis=(0, 1)) & (graph.backbone.gain.numpy() > 0)):
        kept = scored[..., variable]
        best = lsq_linear(moves[..., variable, :][kept], wanted[..., variable][kept], (0, 1), "bvls").x
        evidence = kept.sum() / (kept.sum() + _PRIOR_VALUES)
        shares[:, variable] = np.sqrt(trust) * (evidence * best + (1 - evidence) * _PRIOR_SHARE)
    return shares
