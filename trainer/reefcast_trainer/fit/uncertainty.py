"""From validation errors to a calibrated band and a set of paths."""

import numpy as np

from reefcast.forecast.prediction import COVERAGE, Prediction
from reefcast.variables import COUNT, HORIZON, Array

_PATHS = 100
_FEWEST_WINDOWS = 100
_TAIL = (1 - COVERAGE) / 2
_NEIGHBOURS = 2  # leads on each side that share a quantile, to steady it


def scaled_errors(prediction: Prediction, actual: Array) -> Array:
    error = actual - prediction.value
    scaled: Array = error / np.where(error < 0, prediction.below, prediction.above)
    return scaled


def edges_and_paths(errors: Array, fallback: Array) -> tuple[Array, Array]:
    """The band's edges (side, lead, variable) in scaled errors, and paths on which those edges are ±1.

    Each path keeps the order of one real day's errors, so leads and variables move together as they do in
    the water. Its values are the quantiles of all the errors, which a sample of 100 would give only roughly.
    """
    edges, paths = np.ones((2, HORIZON, COUNT)), np.array(np.broadcast_to(fallback, (_PATHS, HORIZON, COUNT)))
    known = ~np.isnan(errors)
    fullest = np.flatnonzero(known.sum(axis=(1, 2)) >= np.median(known.sum(axis=(1, 2))))
    sample = errors[fullest[np.linspace(0, len(fullest) - 1, _PATHS).astype(int)]]
    ranks = np.where(np.isnan(sample), paths, sample).argsort(axis=0).argsort(axis=0)
    levels = np.append([_TAIL, 1 - _TAIL], (np.arange(_PATHS) + 0.5) / _PATHS)
    for variable in np.flatnonzero(known.sum(axis=0).min(axis=0) >= _FEWEST_WINDOWS):
        for lead in range(HORIZON):
            near = min(_NEIGHBOURS, lead // 2)
            low, high, *rest = np.nanquantile(errors[:, lead - near : lead + near + 1, variable], levels)
            edges[:, lead, variable] = below, above = max(-low, 0.05), max(high, 0.05)
            quantiles = np.array(rest)[ranks[:, lead, variable]]
            paths[:, lead, variable] = quantiles / np.where(quantiles < 0, below, above)
    return edges, paths.astype(np.float32)
