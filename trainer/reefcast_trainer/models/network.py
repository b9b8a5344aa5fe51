"""The GRU network that the general model is, and that a site model starts from."""

from pathlib import Path

import onnx
import torch
from torch import Tensor, nn

from reefcast.core.series import HISTORY_HOURS, HORIZON_HOURS
from reefcast.core.variables import VARIABLE_COUNT, by_variable
from reefcast.errors import UserError
from reefcast.forecast.astronomy import CALENDAR_SIZE, SEASON_COLUMN
from reefcast.forecast.bundle import NETWORK, Bundle
from reefcast.forecast.features import TRAINING_INPUTS

torch.set_num_threads(1)  # more are no quicker on networks this small, and would make results depend on the machine

_STEP_HOURS = 4  # read at each step of the GRU: a quarter of the steps, and so of the buoy's work
_STATE = 64
_SHARED = 128
_CONTEXT = 32
_HIDDEN = 160
# Levels say what kind of water this is. Centres and spans are round figures for an estuary, in each variable's unit.
# The tide's datum is arbitrary and no station measures vertical velocity, so their levels are not read.
_LEVEL_CENTRE = torch.tensor(by_variable(temperature=18, salinity=15, do_percent=85, do_mgl=7, ph=7.7))
_LEVEL_GAIN = torch.tensor(by_variable(temperature=1 / 8, salinity=1 / 15, do_percent=1 / 30, do_mgl=1 / 3, ph=1 / 0.6))
_USUAL_SPREAD = torch.tensor(
    by_variable(1, temperature=0.9, salinity=0.6, tide=0.3, do_percent=10, do_mgl=0.8, ph=0.12)
)
_SPREAD_GAIN = torch.tensor(by_variable(temperature=1, salinity=0.5, tide=1, do_percent=1, do_mgl=1, ph=1))
# Regularization, in round figures that were set by judgement and not by a search. Noises are standard deviations.
_CALENDAR_NOISE = torch.tensor([0.0] * SEASON_COLUMN + [0.25] * (CALENDAR_SIZE - SEASON_COLUMN))
_LEVEL_NOISE = 0.3
_SPREAD_NOISE = 0.15
_DROPOUT = 0.1
_MAX_LOG_HALF_WIDTH = 5  # keeps the exponential finite early in training
_STEPS = HISTORY_HOURS // _STEP_HOURS


def blocks(rows: Tensor) -> dict[str, Tensor]:
    """Feature rows (window, column), cut into their named blocks."""
    sizes = [TRAINING_INPUTS.block_sizes[name] for name in TRAINING_INPUTS.blocks]
    return dict(zip(TRAINING_INPUTS.blocks, rows.split(sizes, dim=1)))


class Network(nn.Module):
    """A GRU reads all variables together. One head, shared by the variables, then forecasts each from its
    own window and that context, which is what lets it work at sites and on sensors it has not seen."""

    def __init__(self) -> None:
        super().__init__()
        self.gru = nn.GRU(2 * _STEP_HOURS * VARIABLE_COUNT, _STATE)
        self.shared = nn.Linear(_STATE + 2 * VARIABLE_COUNT + CALENDAR_SIZE, _SHARED)
        self.context = nn.Linear(_SHARED, VARIABLE_COUNT * _CONTEXT)
        self.head = nn.Sequential(
            nn.Linear(2 * HISTORY_HOURS + _CONTEXT, _HIDDEN), nn.ReLU(),
            nn.Linear(_HIDDEN, _HIDDEN), nn.ReLU(),
        )  # fmt: skip
        self.out = nn.Linear(_HIDDEN, 3 * HORIZON_HOURS)
        self.skip = nn.Linear(HISTORY_HOURS, HORIZON_HOURS, bias=False)

    def forward(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The change (window, lead, variable) and the band's half-widths (window, side, lead, variable), in spreads."""
        block = blocks(rows)
        window = torch.cat([block["scaled_change"], block["known"]], dim=1).view(-1, 2, HISTORY_HOURS, VARIABLE_COUNT)
        steps = window.view(-1, 2, _STEPS, _STEP_HOURS * VARIABLE_COUNT).permute(2, 0, 1, 3)
        _, state = self.gru(steps.reshape(_STEPS, -1, 2 * _STEP_HOURS * VARIABLE_COUNT))
        state = state.view(-1, _STATE)
        level = (block["last"] - _LEVEL_CENTRE) * _LEVEL_GAIN * window[:, 1].amax(dim=1)
        size = torch.log(block["spread"] / _USUAL_SPREAD) * _SPREAD_GAIN
        calendar = block["calendar"]
        if self.training:  # these give away the station and the date, whose weather is then learnt by heart
            calendar = calendar + _CALENDAR_NOISE * torch.randn_like(calendar)
            level = level + torch.where(_LEVEL_GAIN > 0, _LEVEL_NOISE * torch.randn_like(level), 0)
            size = size + _SPREAD_NOISE * torch.randn_like(size)
        shared = self.shared(torch.cat([state, level, size, calendar], dim=1)).relu()
        context = self.context(nn.functional.dropout(shared, _DROPOUT, self.training))
        own = window.view(-1, 2 * HISTORY_HOURS, VARIABLE_COUNT).transpose(1, 2).reshape(-1, 2 * HISTORY_HOURS)
        out = self.out(self.head(torch.cat([own, context.view(-1, _CONTEXT)], dim=1)))
        change = out[:, :HORIZON_HOURS] + self.skip(own[:, :HISTORY_HOURS])
        half_width = out[:, HORIZON_HOURS:].clamp(-_MAX_LOG_HALF_WIDTH, _MAX_LOG_HALF_WIDTH).exp()
        return (
            change.view(-1, VARIABLE_COUNT, HORIZON_HOURS).transpose(1, 2),
            half_width.view(-1, VARIABLE_COUNT, 2, HORIZON_HOURS).permute(0, 2, 3, 1),
        )


def load_network(path: Path) -> Network:
    """The weights keep their names in the ONNX graph, so the bundle needs no second copy of them."""
    bundle = Bundle(path)
    if bundle.manifest.inputs != TRAINING_INPUTS:
        raise UserError(
            f"{path} was trained on other inputs than the table of variables now gives; rebuild it with "
            "`python -m reefcast_trainer.fit.general`"
        )
    with bundle.open(NETWORK) as file:
        graph = onnx.load_from_string(file.read()).graph
    network = Network()
    prefix = "network."
    weights = {w.name.removeprefix(prefix): w for w in graph.initializer if w.name.startswith(prefix)}
    network.load_state_dict({name: torch.tensor(onnx.numpy_helper.to_array(w)) for name, w in weights.items()})
    return network.eval()
