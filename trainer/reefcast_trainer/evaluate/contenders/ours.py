"""The default recipe, fitted per site, and the naive forecasts."""

import numpy as np

from reefcast.forecast.naive import naive_forecasts
from reefcast_trainer.evaluate.benchmark_data import BenchmarkData, Entry
from reefcast_trainer.evaluate.replay import Forecaster
from reefcast_trainer.fit.training import fit_site
from reefcast_trainer.models.recipe import load_recipe


def default(data: BenchmarkData) -> Entry:
    forecasts = []
    forecasters = {}
    for name, site in data.sites.items():
        fitted, scenarios = fit_site(load_recipe("default"), site.shared["train"], site.shared["validation"], data.seed)
        forecasters[name] = Forecaster(fitted.predict, scenarios)
        forecasts.append(site.scaler.apply(fitted.predict(site.shared["test"]).value))
    return Entry(np.concatenate(forecasts)[:, data.lead_slots], forecasters=forecasters)


def naive(kind: int, data: BenchmarkData) -> Entry:
    """`kind` is a place in `NAIVE_NAMES`."""
    forecasts = [
        site.scaler.apply(naive_forecasts(site.shared["test"].past())[:, kind]) for site in data.sites.values()
    ]
    return Entry(np.concatenate(forecasts)[:, data.lead_slots])
