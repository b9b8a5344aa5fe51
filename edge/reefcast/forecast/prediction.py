"""A model's answer, and its uncertainty as a set of possible paths."""

from typing import NamedTuple

import numpy as np

from reefcast.forecast.physics import LEAST
from reefcast.variables import Array

COVERAGE = 0.9
DECIMALS = 5  # as published; a vertical velocity can be a fraction of a millimetre a second


class Prediction(NamedTuple):
    """Arrays are (window, lead, variable), or (lead, variable) for one. NaN means no forecast."""

    value: Array
    below: Array  # from the value down to the band's edge
    above: Array

    def band(self) -> tuple[Array, Array]:
        return np.maximum(self.value - self.below, LEAST), self.value + self.above

    def futures(self, paths: Array) -> Array:
        """One window's possible futures (path, lead, variable). In `paths`, ±1 is the band's edge."""
        futures: Array = np.maximum(self.value + paths * np.where(paths < 0, self.below, self.above), LEAST)
        return futures

    def one(self, window: int) -> "Prediction":
        return Prediction(self.value[window], self.below[window], self.above[window])
