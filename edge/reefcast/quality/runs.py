"""Looking back along a series of readings."""

import numpy as np

from reefcast.variables import Array


def previous(series: Array) -> Array:
    """Each element's predecessor; NaN for the first."""
    return np.concatenate([[np.nan], series])[:-1]


def latched(starts: Array, lasts: Array, follows: Array) -> Array:
    """True from each start, for as long as `lasts` holds and each row `follows` the one before."""
    index = np.arange(len(starts))
    last_start = np.maximum.accumulate(np.where(starts & lasts, index, -1))
    run_start = np.maximum.accumulate(np.where(lasts & follows, 0, index))
    held: Array = lasts & (last_start >= run_start)
    return held
