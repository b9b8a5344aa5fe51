"""The default recipe, fitted per site, and the naive forecasts."""

import numpy as np

from reefcast.forecast.naive import naive_forecasts
from reefcast.variables import Array
from reefcast_trainer.evaluate.contest import Contest
from reefcast_trainer.fit.recipe import load_recipe
from reefcast_trainer.fit.training import fit_site


def default(contest: Contest) -> Array:
    forecasts = []
    for name, site in contest.sites.items():
        contest.defaults[name] = fit_site(
            load_recipe("default"), site.shared["train"], site.shared["validation"], contest.seed
        )
        forecasts.append(site.standard.apply(contest.defaults[name][0].predict(site.shared["test"]).value))
    return np.concatenate(forecasts)[:, contest.lead_slots]


def naive(kind: int, contest: Contest) -> Array:
    forecasts = [s.standard.apply(naive_forecasts(s.shared["test"].past())[:, kind]) for s in contest.sites.values()]
    return np.concatenate(forecasts)[:, contest.lead_slots]
