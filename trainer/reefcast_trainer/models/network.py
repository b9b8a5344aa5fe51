"""The GRU network that the general model is, and that a site model starts from."""

from pathlib import Path
from typing import NamedTuple

import onnx
import torch
from torch import Tensor, nn

from reefcast.core.series import HISTORY_HOURS, HORIZON_HOURS
from reefcast.core.variables import FORECASTING, VARIABLE_COUNT, by_variable
from reefcast.errors import UserError
from reefcast.forecast.astronomy import CALENDAR_SIZE, SEASON_COLUMN
from reefcast.forecast.bundle import NETWORK, Bundle
from reefcast.forecast.features import TRAINING_INPUTS
from reefcast.forecast.prediction import HIGH, LEVELS, LIKELY, LOW
from reefcast.forecast.summary import PART_SIZES, SUMMARY_SIZE

torch.set_num_threads(1)  # more are no quicker on networks this small, and would make results depend on the machine

_STEP_HOURS = 4  # read at each step of the GRU: a quarter of the steps, and so of the buoy's work
_STATE = 64
_SHARED = 128
_CONTEXT = 32
_HIDDEN = 192
_HIDDEN_LAYERS = 2  # after the first
# Levels say what kind of water this is. Centres and spans are round figures for an estuary, in each variable's unit.
# The tide's datum is arbitrary and no station measures vertical velocity, so their levels are not read.
_LEVEL_CENTRE = torch.tensor(by_variable(temperature=18, salinity=15, do_percent=85, do_mgl=7, ph=7.7))
_LEVEL_GAIN = torch.tensor(by_variable(temperature=1 / 8, salinity=1 / 15, do_percent=1 / 30, do_mgl=1 / 3, ph=1 / 0.6))
_USUAL_SPREAD = torch.tensor(
    by_variable(1, temperature=0.9, salinity=0.6, tide=0.3, do_percent=10, do_mgl=0.8, ph=0.12)
)
_SPREAD_GAIN = 0.7 * torch.tensor(by_variable(temperature=1, salinity=0.5, tide=1, do_percent=1, do_mgl=1, ph=1))
_ENDS_AT_ZERO = torch.tensor([forecasting.floor == 0 for forecasting in FORECASTING.values()])
_NEAR_ZERO_SPREADS = torch.tensor([2.0, 6.0])
# Regularization, in round figures that were set by judgement and not by a search. Noises are standard deviations.
_CALENDAR_NOISE = torch.tensor([0.0] * SEASON_COLUMN + [0.25] * (CALENDAR_SIZE - SEASON_COLUMN))
_LEVEL_NOISE = 0.3
_SPREAD_NOISE = 0.15
_DROPOUT = 0.1
_MAX_LOG_WIDTH = 5  # keeps exponentials finite early in training
_STEPS = HISTORY_HOURS // _STEP_HOURS
# (gap, level): each quantile's distance from the median is the sum of the gaps between them.
_OUTWARDS = torch.block_diag(-torch.ones(LIKELY, LIKELY).tril(), torch.zeros(1), torch.ones(LIKELY, LIKELY).triu())

# Scales that bring the head's inputs, and the first guesses that it outputs, to a useful size.
_LARGE_SPREADS = 7  # what a squashed input tends to
_LEAST_CHANGE_SPREADS = 0.05
_FIRST_QUANTILE_GAP = 0.2
_GATE_GAIN = 0.3
_CYCLES = ("week_cycle", "solar_cycle", "lunar_cycle", "past_lunar_cycle")
_CANDIDATES = 7  # as `_candidates` gives
_PLAIN_INPUTS = 4 + len(_NEAR_ZERO_SPREADS)  # the time of day, the level, the spread and the nearness of zero
_OUTPUT_SIZES = [HORIZON_HOURS, 2 * HORIZON_HOURS, 2 * len(LEVELS), _CANDIDATES * HORIZON_HOURS]


class Outputs(NamedTuple):
    """In spreads, from the last value."""

    change: Tensor  # (window, lead, variable)
    half_widths: Tensor  # (window, side, lead, variable)
    extremes: Tensor  # (window, side, level, variable)


def blocks(rows: Tensor) -> dict[str, Tensor]:
    """Feature rows (window, column), cut into their named blocks."""
    sizes = [TRAINING_INPUTS.block_sizes[name] for name in TRAINING_INPUTS.blocks]
    return dict(zip(TRAINING_INPUTS.blocks, rows.split(sizes, dim=1)))


class Network(nn.Module):
    """A GRU reads all variables together. One head, shared by the variables, then forecasts each from its own
    window, its summary and that context, which is what lets it work at sites and on sensors it has not seen."""

    def __init__(self) -> None:
        super().__init__()
        self.gru = nn.GRU(2 * _STEP_HOURS * VARIABLE_COUNT, _STATE)
        self.shared = nn.Linear(_STATE + 2 * VARIABLE_COUNT + CALENDAR_SIZE, _SHARED)
        self.context = nn.Linear(_SHARED, VARIABLE_COUNT * _CONTEXT)
        self.first = nn.Linear(HISTORY_HOURS + _STEPS + _CONTEXT + _PLAIN_INPUTS + SUMMARY_SIZE, _HIDDEN)
        self.hidden = nn.ModuleList(nn.Linear(_HIDDEN, _HIDDEN) for _ in range(_HIDDEN_LAYERS))
        self.out = nn.Linear(_HIDDEN, sum(_OUTPUT_SIZES))
        self.skip = nn.Linear(HISTORY_HOURS + sum(PART_SIZES[name] for name in _CYCLES), HORIZON_HOURS, bias=False)
        for layer in (self.out, self.skip):
            layer.weight.data /= 10  # so that it starts near the last value

    def forward(self, rows: Tensor, summary: Tensor) -> Outputs:
        block = blocks(rows)
        window = torch.cat([block["scaled_change"], block["known"]], dim=1).view(-1, 2, HISTORY_HOURS, VARIABLE_COUNT)
        is_live = window[:, 1].amax(dim=1)
        # The head runs on series, one for each variable that is there in each window.
        live = is_live.flatten().nonzero()[:, 0]
        changes, known = window.permute(0, 3, 1, 2).reshape(-1, 2, HISTORY_HOURS)[live].unbind(1)
        parts = summary.view(-1, SUMMARY_SIZE)[live].split(list(PART_SIZES.values()), dim=1)
        weeks = dict(zip(PART_SIZES, parts))
        known_by_step = known.view(-1, _STEPS, _STEP_HOURS).mean(dim=2)
        inputs = [changes, known_by_step, self._surroundings(block, window, is_live)[live], *_squashed(weeks)]
        results = self._head(torch.cat(inputs, dim=1), changes, weeks)
        every = results.new_zeros(is_live.numel(), results.shape[1]).index_copy(0, live, results)
        every = every.view(-1, VARIABLE_COUNT, sum(_OUTPUT_SIZES[:-1])).transpose(1, 2)
        change, log_half_widths, extremes = every.split(_OUTPUT_SIZES[:-1], dim=1)
        return Outputs(
            change,
            log_half_widths.reshape(-1, 2, HORIZON_HOURS, VARIABLE_COUNT).exp(),
            extremes.reshape(-1, 2, len(LEVELS), VARIABLE_COUNT),
        )

    def _surroundings(self, block: dict[str, Tensor], window: Tensor, is_live: Tensor) -> Tensor:
        """(series, input): what the GRU makes of all the variables, and the `_PLAIN_INPUTS`."""
        steps = window.view(-1, 2, _STEPS, _STEP_HOURS * VARIABLE_COUNT).permute(2, 0, 1, 3)
        _, state = self.gru(steps.reshape(_STEPS, -1, 2 * _STEP_HOURS * VARIABLE_COUNT))
        level = (block["last"] - _LEVEL_CENTRE) * _LEVEL_GAIN
        size = torch.log(block["spread"] / _USUAL_SPREAD) * _SPREAD_GAIN
        calendar = block["calendar"]
        if self.training:  # these give away the station and the date, whose weather is then learnt by heart
            calendar = calendar + _CALENDAR_NOISE * torch.randn_like(calendar)
            level = level + torch.where(_LEVEL_GAIN > 0, _LEVEL_NOISE * torch.randn_like(level), 0)
            size = size + _SPREAD_NOISE * torch.randn_like(size)
        shared = self.shared(torch.cat([state.view(-1, _STATE), level * is_live, size * is_live, calendar], dim=1))
        context = self.context(nn.functional.dropout(shared.relu(), _DROPOUT, self.training))
        time_of_day = calendar[:, None, SEASON_COLUMN - 2 : SEASON_COLUMN].expand(-1, VARIABLE_COUNT, -1)
        room = (block["last"] / block["spread"]).relu()[..., None]
        near_zero = 2 * torch.exp(-room / _NEAR_ZERO_SPREADS) * _ENDS_AT_ZERO[:, None]
        each = [context.view(-1, VARIABLE_COUNT, _CONTEXT), time_of_day, level[..., None], size[..., None]]
        return torch.cat([*each, near_zero], dim=2).view(-1, _CONTEXT + _PLAIN_INPUTS)

    def _head(self, inputs: Tensor, changes: Tensor, weeks: dict[str, Tensor]) -> Tensor:
        """(series, output): the change, the logs of the half-widths, and the extremes."""
        hidden = nn.functional.silu(self.first(inputs))
        for layer in self.hidden:
            hidden = hidden + nn.functional.silu(layer(hidden))
        change, log_half_widths, gaps, gates = self.out(hidden).split(_OUTPUT_SIZES, dim=1)
        gated = gates.view(-1, _CANDIDATES, HORIZON_HOURS) * _candidates(changes, weeks)
        linear = self.skip(torch.cat([changes, *(weeks[name] for name in _CYCLES)], dim=1))
        change = change + linear + _GATE_GAIN * gated.sum(dim=1)
        extremes = _quantiles_of_extremes(change.detach(), gaps.view(-1, 2, len(LEVELS)))
        return torch.cat([change, log_half_widths.clamp(-_MAX_LOG_WIDTH, _MAX_LOG_WIDTH), extremes], dim=1)


def _squash(spreads: Tensor) -> Tensor:
    return spreads / (1 + spreads.abs() / _LARGE_SPREADS)


def _squashed(weeks: dict[str, Tensor]) -> list[Tensor]:
    """Every part of the summary, at about the size of the other inputs."""
    usual = weeks["usual_changes"]
    return [
        _squash(torch.cat([weeks["levels"], weeks["dips"], weeks["peaks"]], dim=1)) / 2,
        _squash(torch.cat([weeks[name] for name in _CYCLES], dim=1)),
        torch.log(usual + _LEAST_CHANGE_SPREADS) * (usual > 0),
        weeks["days_known"],
        2 * weeks["explained"],
    ]


def _candidates(changes: Tensor, weeks: dict[str, Tensor]) -> Tensor:
    """(series, candidate, lead): simple forecasts, which the head weighs. Sums alone would learn that slowly."""
    as_a_day_ago, as_a_tidal_day_ago = (
        changes[:, start + 1 : start + 1 + HORIZON_HOURS] - changes[:, start : start + 1]
        for start in (HISTORY_HOURS - 25, HISTORY_HOURS - 26)
    )
    days_known = weeks["days_known"].sum(dim=1, keepdim=True).clamp(min=1)
    usual_level = _squash((weeks["levels"] * weeks["days_known"]).sum(dim=1, keepdim=True) / days_known)
    levels = [level.expand(-1, HORIZON_HOURS) for level in (weeks["levels"][:, -1:], usual_level)]
    cycles = [weeks["week_cycle"], weeks["solar_cycle"], weeks["lunar_cycle"]]
    return torch.stack([as_a_day_ago, as_a_tidal_day_ago, *cycles, *levels], dim=1)


def _quantiles_of_extremes(change: Tensor, outputs: Tensor) -> Tensor:
    """(series, quantile), lows first. Each median is an offset from the curve's own extreme, and positive gaps
    lead out from it, so that the quantiles cannot cross. A high is the low of the mirrored curve."""
    median = torch.stack([change.amin(dim=1), -change.amax(dim=1)], dim=1)[..., None] + outputs[..., LIKELY, None]
    gaps = _FIRST_QUANTILE_GAP * outputs.clamp(-_MAX_LOG_WIDTH, _MAX_LOG_WIDTH).exp()
    lows = median + gaps @ _OUTWARDS
    return torch.cat([lows[:, LOW], -lows[:, HIGH]], dim=1)


def load_network(path: Path) -> Network:
    """The weights keep their names in the ONNX graph, so the bundle needs no second copy of them."""
    bundle = Bundle(path)
    if bundle.manifest.inputs != TRAINING_INPUTS:
        raise UserError(
            f"{path} was trained on other inputs than the table of variables now gives; rebuild it with `make general`"
        )
    graph = onnx.load_from_string(bundle.read(NETWORK)[0]).graph
    network = Network()
    prefix = "network."
    weights = {w.name.removeprefix(prefix): w for w in graph.initializer if w.name.startswith(prefix)}
    network.load_state_dict({name: torch.tensor(onnx.numpy_helper.to_array(w)) for name, w in weights.items()})
    return network.eval()
