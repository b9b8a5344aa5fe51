"""A model's answer, and its uncertainty as a set of scenarios."""

from typing import NamedTuple

import numpy as np

from reefcast.core.arrays import Array
from reefcast.forecast.physics import FLOORS

COVERAGE = 0.9
DECIMALS = 5  # as published; a vertical velocity can be a fraction of a millimetre a second


class Band(NamedTuple):
    lower: Array
    upper: Array


class Prediction(NamedTuple):
    """In own units. Arrays are (lead, variable), or (window, lead, variable) for a batch. NaN is no forecast."""

    value: Array
    below: Array  # from the value down to the band's edge
    above: Array

    def band(self) -> Band:
        """Its edges, in the shape and units of `value`."""
        return Band(np.maximum(self.value - self.below, FLOORS), self.value + self.above)

    def futures(self, error_scenarios: Array) -> Array:
        """One window's possible futures (scenario, lead, variable). In a scenario, ±1 is the band's edge."""
        half_widths = np.where(error_scenarios < 0, self.below, self.above)
        futures: Array = np.maximum(self.value + error_scenarios * half_widths, FLOORS)
        return futures

    def one(self, window: int) -> "Prediction":
        return Prediction(self.value[window], self.below[window], self.above[window])


class ModelResult(NamedTuple):
    """For one window."""

    model: str  # its label
    prediction: Prediction
    error_scenarios: Array  # (scenario, lead, variable)
    warnings: tuple[str, ...] = ()
