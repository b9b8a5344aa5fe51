"""Looking back along a series. Every array is (reading,)."""

import numpy as np

from reefcast.core.arrays import Array


def previous(series: Array) -> Array:
    """Each element's predecessor; NaN for the first."""
    return np.concatenate([[np.nan], series])[:-1]


def last_true(conditions: Array) -> Array:
    """At each element, the index of the last true one up to it; or -1."""
    return np.maximum.accumulate(np.where(conditions, np.arange(len(conditions)), -1))


def latched(starts: Array, lasts: Array, follows: Array) -> Array:
    """True from each start, for as long as `lasts` holds and each reading `follows` the one before."""
    held: Array = lasts & (last_true(starts & lasts) >= np.maximum(last_true(~(lasts & follows)), 0))
    return held


def extents(series: Array, first: Array, last: Array) -> Array:
    """The range of `series` over each span from `first` to `last`, inclusive.

    Two blocks whose length is a power of two cover any span, so the work does not grow with the sampling rate.
    """
    found = np.zeros(len(first))
    lengths = last - first + 1
    highs = series
    lows = series  # over the block that starts at each element
    block = 1
    while block <= lengths.max(initial=0):
        fitting = (lengths >= block) & (lengths < 2 * block)
        starts = first[fitting], last[fitting] - block + 1
        found[fitting] = np.maximum(highs[starts[0]], highs[starts[1]]) - np.minimum(lows[starts[0]], lows[starts[1]])
        highs = np.maximum(highs[:-block], highs[block:])
        lows = np.minimum(lows[:-block], lows[block:])
        block *= 2
    return found
