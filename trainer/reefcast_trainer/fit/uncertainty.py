"""From validation errors to a calibrated band and a set of error scenarios."""

import numpy as np

from reefcast.core.arrays import Array
from reefcast.core.series import HORIZON_HOURS
from reefcast.core.variables import VARIABLE_COUNT
from reefcast.forecast.prediction import COVERAGE, Prediction

_SCENARIO_COUNT = 100
_MIN_WINDOWS = 100
_MIN_EDGE = 0.05  # so that errors all on one side still leave a band on the other
_TAIL = (1 - COVERAGE) / 2
_NEIGHBOURS = 2  # leads on each side that share a quantile, to steady it


def scaled_errors(prediction: Prediction, actual: Array) -> Array:
    """(window, lead, variable), in which ±1 is the edge of the band."""
    error = actual - prediction.value
    scaled: Array = error / np.where(error < 0, prediction.below, prediction.above)
    return scaled


def edges_and_scenarios(errors: Array, fallback: Array) -> tuple[Array, Array]:
    """The band's edges (side, lead, variable) in scaled errors, and scenarios on which those edges are ±1.

    Each scenario keeps the order of one real day's errors, so leads and variables move together as they do in
    the water. Its values are the quantiles of all the errors, which a sample of 100 would give only roughly.
    """
    edges = np.ones((2, HORIZON_HOURS, VARIABLE_COUNT))
    error_scenarios = fallback.copy()
    known = ~np.isnan(errors)
    fullest = np.flatnonzero(known.sum(axis=(1, 2)) >= np.median(known.sum(axis=(1, 2))))
    sample = errors[fullest[np.linspace(0, len(fullest) - 1, _SCENARIO_COUNT).astype(int)]]
    ranks = np.where(np.isnan(sample), error_scenarios, sample).argsort(axis=0).argsort(axis=0)
    levels = np.append([_TAIL, 1 - _TAIL], (np.arange(_SCENARIO_COUNT) + 0.5) / _SCENARIO_COUNT)
    for variable in np.flatnonzero(known.sum(axis=0).min(axis=0) >= _MIN_WINDOWS):
        for lead in range(HORIZON_HOURS):
            near = min(_NEIGHBOURS, lead // 2)
            low, high, *rest = np.nanquantile(errors[:, lead - near : lead + near + 1, variable], levels)
            below = max(-low, _MIN_EDGE)
            above = max(high, _MIN_EDGE)
            edges[:, lead, variable] = below, above
            quantiles = np.array(rest)[ranks[:, lead, variable]]
            error_scenarios[:, lead, variable] = quantiles / np.where(quantiles < 0, below, above)
    return edges, error_scenarios.astype(np.float32)
