"""Section 5.2's univariate LSTM and GRU."""

import msgspec
import numpy as np
import torch
from torch import nn

from reefcast.variables import Array
from reefcast_trainer.evaluate.contest import SPLITS, Contest
from reefcast_trainer.fit.paper import fit_recurrent
from reefcast_trainer.fit.recipe import load_recipe
from reefcast_trainer.fit.tuning import Examples


def forecast(cell: type[nn.GRU] | type[nn.LSTM], contest: Contest) -> Array:
    settings = msgspec.structs.replace(load_recipe("paper").gru, steps=contest.sizes.recurrent_steps)
    columns = []
    for slot in range(len(contest.variables)):
        train, validation, test = (Examples(*(part[..., slot] for part in contest.pooled[name])) for name in SPLITS)
        model = fit_recurrent(cell, settings, train, validation, contest.seed)
        with torch.no_grad():
            columns.append(model(torch.tensor(test.rows, dtype=torch.float32)).numpy())
    return np.stack(columns, axis=2)[:, contest.lead_slots]
