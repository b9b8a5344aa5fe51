"""Section 5.2's univariate LSTM and GRU."""

import msgspec
import numpy as np
import torch
from torch import nn

from reefcast_trainer.evaluate.benchmark_data import SPLITS, BenchmarkData, Entry
from reefcast_trainer.fit.paper import fit_recurrent
from reefcast_trainer.fit.tuning import Examples
from reefcast_trainer.models.recipe import load_recipe


def forecast(cell: type[nn.GRU] | type[nn.LSTM], data: BenchmarkData) -> Entry:
    settings = msgspec.structs.replace(load_recipe("paper").gru, steps=data.sizes.recurrent_steps)
    columns = []
    for slot in range(len(data.variables)):
        train, validation, test = (Examples(*(part[..., slot] for part in data.pooled[name])) for name in SPLITS)
        model = fit_recurrent(cell, settings, train, validation, data.seed)
        with torch.no_grad():
            columns.append(model(torch.tensor(test.rows, dtype=torch.float32)).numpy())
    return Entry(np.stack(columns, axis=2)[:, data.lead_slots])
