"""The GRU network that the general model is, and that a site model starts from."""

from pathlib import Path

import onnx
import torch
from torch import Tensor, nn

from reefcast.forecast.astronomy import SKY_SIZE
from reefcast.forecast.bundle import NETWORK, Bundle
from reefcast.forecast.features import LAYOUT
from reefcast.variables import COUNT, HORIZON, WINDOW

torch.set_num_threads(1)  # more are no quicker on networks this small, and would make results depend on the machine

_STEP_HOURS = 4  # read at each step of the GRU: a quarter of the steps, and so of the buoy's work
_STATE, _SHARED, _CONTEXT, _HIDDEN = 64, 128, 32, 160
# Levels say what kind of water this is. The tide's datum is arbitrary, and no station measures vertical velocity.
_LEVEL_CENTRE = torch.tensor([18.0, 15, 0, 0, 85, 7, 7.7])
_LEVEL_GAIN = torch.tensor([1 / 8, 1 / 15, 0, 0, 1 / 30, 1 / 3, 1 / 0.6])
_USUAL_SPREAD = torch.tensor([0.9, 0.6, 1, 0.3, 10, 0.8, 0.12])
_SPREAD_GAIN = torch.tensor([1.0, 0.5, 0, 1, 1, 1, 1])
_SKY_NOISE = torch.tensor([0, 0, 0, 0] + [0.25] * (SKY_SIZE - 4))
_DROPOUT = 0.1


def blocks(rows: Tensor) -> dict[str, Tensor]:
    return dict(zip(LAYOUT, rows.split(list(LAYOUT.values()), dim=1)))


class Network(nn.Module):
    """A GRU reads all variables together. One head, shared by the variables, then forecasts each from its
    own window and that context, which is what lets it work at sites and on sensors it has not seen."""

    def __init__(self) -> None:
        super().__init__()
        self.gru = nn.GRU(2 * _STEP_HOURS * COUNT, _STATE)
        self.shared = nn.Linear(_STATE + 2 * COUNT + SKY_SIZE, _SHARED)
        self.context = nn.Linear(_SHARED, COUNT * _CONTEXT)
        self.head = nn.Sequential(
            nn.Linear(2 * WINDOW + _CONTEXT, _HIDDEN), nn.ReLU(),
            nn.Linear(_HIDDEN, _HIDDEN), nn.ReLU(),
        )  # fmt: skip
        self.out = nn.Linear(_HIDDEN, 3 * HORIZON)
        self.skip = nn.Linear(WINDOW, HORIZON, bias=False)

    def forward(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The change (window, lead, variable) and the band's reach (window, below/above, lead, variable)."""
        block = blocks(rows)
        window = torch.cat([block["shape"], block["known"]], dim=1).view(-1, 2, WINDOW, COUNT)
        steps = window.view(-1, 2, WINDOW // _STEP_HOURS, _STEP_HOURS * COUNT).permute(2, 0, 1, 3)
        state = self.gru(steps.reshape(WINDOW // _STEP_HOURS, -1, 2 * _STEP_HOURS * COUNT))[1].view(-1, _STATE)
        level = (block["last"] - _LEVEL_CENTRE) * _LEVEL_GAIN * window[:, 1].amax(dim=1)
        size = torch.log(block["spread"] / _USUAL_SPREAD) * _SPREAD_GAIN
        sky = block["sky"]
        if self.training:  # these give away the station and the date, whose weather is then learnt by heart
            sky = sky + _SKY_NOISE * torch.randn_like(sky)
            level = level + 0.3 * torch.randn_like(level) * (_LEVEL_GAIN > 0)
            size = size + 0.15 * torch.randn_like(size)
        shared = self.shared(torch.cat([state, level, size, sky], dim=1)).relu()
        context = self.context(nn.functional.dropout(shared, _DROPOUT, self.training))
        own = window.view(-1, 2 * WINDOW, COUNT).transpose(1, 2).reshape(-1, 2 * WINDOW)
        out = self.out(self.head(torch.cat([own, context.view(-1, _CONTEXT)], dim=1)))
        change = (out[:, :HORIZON] + self.skip(own[:, :WINDOW])).view(-1, COUNT, HORIZON).transpose(1, 2)
        reach = out[:, HORIZON:].clamp(-5, 5).exp().view(-1, COUNT, 2, HORIZON).permute(0, 2, 3, 1)
        return change, reach


def load_network(bundle: Path) -> Network:
    """The weights keep their names in the ONNX graph, so the bundle needs no second copy of them."""
    with Bundle(bundle).open(NETWORK) as file:
        graph = onnx.load_from_string(file.read()).graph
    network, prefix = Network(), "network."
    weights = {w.name.removeprefix(prefix): w for w in graph.initializer if w.name.startswith(prefix)}
    network.load_state_dict({name: torch.tensor(onnx.numpy_helper.to_array(w)) for name, w in weights.items()})
    return network.eval()
