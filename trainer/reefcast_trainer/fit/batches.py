"""Batches for training the network, of windows damaged the way a buoy's are."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from reefcast.core.arrays import Array
from reefcast.core.series import HORIZON_HOURS, SUMMARY_HOURS
from reefcast.forecast.astronomy import clock_features
from reefcast.forecast.features import TRAINING_INPUTS, make_features
from reefcast.forecast.naive import naive_forecasts
from reefcast_trainer.ahead import map_ahead
from reefcast_trainer.metrics import rmse
from reefcast_trainer.models import augment
from reefcast_trainer.windows import Windows, change_in_spreads

# Round figures, set by judgement and not by a search. Judge a change on validation periods alone.
_SIZE_AT_ONE_SITE = 256
_SIZE_ACROSS_SITES = 384
_SITE_SIZE_POWER = 0.5  # a site's share of a batch grows as this power of its record, so that long ones drown no others
_NO_POSITION_SHARE = 0.1
_NO_CLOCK_SHARE = 0.05
_STORM_WEIGHT = 1.5  # what the weight of a window tends to as its spread grows; one of the usual spread has 1
_EMPHASIS_RANGE = (0.3, 3)
_SAMPLED_WINDOWS = 1000


class Batch(NamedTuple):
    rows: Tensor  # (window, column)
    summary: Tensor  # (window, variable, number)
    target: Tensor  # (window, lead, variable): the change, in spreads; NaN where there is none
    weight: Tensor  # (window, 1, variable)


def usual_spread(windows: Windows) -> Array:
    """(variable,): the mean spread of the windows, in own units; 0 for an absent variable."""
    features = windows.thinned(_SAMPLED_WINDOWS).features()
    alive = ~np.isnan(features.last)
    spread: Array = (features.spread * alive).sum(axis=(0, 1)) / np.maximum(alive.sum(axis=(0, 1)), 1)
    return spread


def _emphasis(windows: Windows, usual: Array) -> Array:
    """(variable,): more where the naive forecast's error is a small part of the spread, as a tide's is."""
    sample = windows.thinned(_SAMPLED_WINDOWS)
    naive = rmse(naive_forecasts(sample.past()) - sample.future()[:, None], axis=(0, 2)).min(axis=0)
    return np.where(naive > 0, usual / np.where(naive > 0, naive, 1), 1).clip(*_EMPHASIS_RANGE)


class _Source:
    def __init__(self, sites: list[Windows], seed: int) -> None:
        self._sites = sites
        self._rng = np.random.default_rng(seed)
        self._usual = np.array([usual_spread(site) for site in sites])
        self._emphasis = np.array([_emphasis(site, usual) for site, usual in zip(sites, self._usual)])
        self._shares = np.array([len(site) for site in sites]) ** _SITE_SIZE_POWER

    def draw(self) -> Batch:
        rng = self._rng
        across_sites = len(self._sites) > 1
        size = _SIZE_ACROSS_SITES if across_sites else _SIZE_AT_ONE_SITE
        counts = rng.multinomial(size, self._shares / self._shares.sum())
        drawn = [site[rng.integers(len(site), size=count)] for site, count in zip(self._sites, counts) if count]
        hours = np.concatenate([windows.around(SUMMARY_HOURS, HORIZON_HOURS) for windows in drawn])
        usual = self._usual.repeat(counts, axis=0)[:, None]
        if across_sites:
            usual = usual * augment.mix_sites(hours, rng)
            augment.add_noise(hours, rng)
            augment.add_tides(hours, np.concatenate([windows.issued() for windows in drawn]), rng)
            augment.add_vertical_velocity(hours, rng)
        usual = usual * augment.rescale(hours, rng, across_sites)
        weeks, future = np.hsplit(hours, [SUMMARY_HOURS])
        augment.drop_inputs(weeks, rng)
        features = make_features(weeks, self._clock(drawn), TRAINING_INPUTS)
        # Between errors in spreads, which ignore storms, and errors in own units, which see nothing else.
        by_spread = _STORM_WEIGHT * features.spread / (features.spread + (_STORM_WEIGHT - 1) * usual)
        weight = np.where(usual > 0, by_spread, 1) * self._emphasis.repeat(counts, axis=0)[:, None]
        arrays = features.rows, features.summary, change_in_spreads(features, future), weight
        return Batch(*(torch.from_numpy(np.asarray(array, np.float32)) for array in arrays))

    def _clock(self, drawn: list[Windows]) -> Array:
        positions = [None if self._rng.random() < _NO_POSITION_SHARE else windows.position for windows in drawn]
        clock = np.concatenate([clock_features(windows.issued(), at) for windows, at in zip(drawn, positions)])
        clock[self._rng.random(len(clock)) < _NO_CLOCK_SHARE] = 0
        return clock


def batches(sites: list[Windows], count: int, seed: int) -> Iterator[Batch]:
    """With several sites, they get more synthetic variety. Each is made on another core while the last is used."""
    source = _Source(sites, seed)
    return map_ahead(lambda _: source.draw(), range(count))
