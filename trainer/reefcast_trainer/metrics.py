"""Error measures. Missing values are left out, and a measure of nothing is NaN."""

import numpy as np

from reefcast.core.arrays import Array

Axes = int | tuple[int, ...] | None
_KL_BINS = 30


def _mean(values: Array, axis: Axes) -> Array:
    known = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return np.asarray(values.sum(axis=axis, where=known, dtype=float) / known.sum(axis=axis))


def rmse(errors: Array, axis: Axes = None) -> Array:
    """Root mean square, in the unit of the errors. NaN is left out."""
    return np.asarray(np.sqrt(_mean(errors**2, axis)))


def mae(errors: Array, axis: Axes = None) -> Array:
    """Mean absolute error, in the unit of the errors. NaN is left out."""
    return _mean(np.abs(errors), axis)


def rmspe(actual: Array, predicted: Array) -> float:
    """As a fraction, and undefined if any actual value is zero."""
    return float(rmse((actual - predicted) / actual)) if actual.all() else np.nan


def kl_divergence(actual: Array, predicted: Array) -> float:
    """KL(actual ‖ predicted) in nats, between histograms on 30 equal bins that span the actual values.

    Predictions beyond them count in the end bins, and half a count in every bin keeps the result finite.
    """
    edges = np.histogram_bin_edges(actual, _KL_BINS)
    p, q = (np.histogram(values.clip(edges[0], edges[-1]), edges)[0] + 0.5 for values in (actual, predicted))
    return float((p / p.sum() * np.log(p / q)).sum())
