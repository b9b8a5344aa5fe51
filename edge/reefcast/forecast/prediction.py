"""A model's answer, and its uncertainty as a set of scenarios."""

from typing import NamedTuple

import numpy as np

from reefcast.core.arrays import Array
from reefcast.core.variables import VARIABLE_COUNT
from reefcast.forecast.physics import FLOORS

COVERAGE = 0.9

# The day's low and high are forecast as quantiles (side, level, variable). A level is the chance of a worse value,
# so the lows rise along that axis and the highs fall.
LEVELS = np.array([0.01, 0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95, 0.99])
WORST_CASE, LIKELY, BEST_CASE = np.searchsorted(LEVELS, [0.05, 0.5, 0.95]).tolist()
LOW = 0
HIGH = 1
NO_EXTREMES = np.full((2, len(LEVELS), VARIABLE_COUNT), np.nan, np.float32)


class Band(NamedTuple):
    lower: Array
    upper: Array


class Prediction(NamedTuple):
    """In own units. Curves are (lead, variable), and a batch has a `window` axis first. NaN is no forecast."""

    value: Array
    below: Array  # from the value down to the band's edge
    above: Array
    extremes: Array = NO_EXTREMES  # NaN if the model does not forecast them directly

    def curves(self) -> Array:
        """The value, below and above as one array."""
        return np.array([self.value, self.below, self.above])

    def band(self) -> Band:
        """Its edges, in the shape and units of `value`."""
        return Band(np.maximum(self.value - self.below, FLOORS), self.value + self.above)

    def stretched(self, stretch: Array) -> "Prediction":
        """One window's, with its uncertainty multiplied by `stretch` (lead, variable).

        The extremes go half as far, since a curve's misses are partly of timing, which does not move them.
        """
        likely = self.extremes[:, LIKELY, None]
        mean_stretch = stretch.sum(axis=0) / len(stretch)
        extremes = np.maximum(likely + (self.extremes - likely) * np.sqrt(mean_stretch), FLOORS)
        return Prediction(self.value, self.below * stretch, self.above * stretch, extremes)

    def moved_to(self, value: Array) -> "Prediction":
        """One window's, with another curve. The day's low and high move as far as the curve's own do."""
        moves = [value.min(axis=0) - self.value.min(axis=0), value.max(axis=0) - self.value.max(axis=0)]
        return self._replace(value=value, extremes=np.maximum(self.extremes + np.array(moves)[:, None], FLOORS))

    def futures(self, error_scenarios: Array, slot: int) -> Array:
        """One window's possible futures (lead, scenario) of one variable. In a scenario, ±1 is the band's edge."""
        errors = np.ascontiguousarray(error_scenarios[..., slot].T)
        half_widths = np.where(errors < 0, self.below[:, slot, None], self.above[:, slot, None])
        futures: Array = np.maximum(self.value[:, slot, None] + errors * half_widths, FLOORS[slot])
        return futures

    def one(self, window: int) -> "Prediction":
        return Prediction(self.value[window], self.below[window], self.above[window], self.extremes[window])


class WeatherStart(NamedTuple):
    """What a bundle knows of how the weather moves the water. `weather_part.py` gives the shapes."""

    moments: Array
    evidence: Array


class ModelResult(NamedTuple):
    """For one window."""

    model: str  # its label
    prediction: Prediction
    error_scenarios: Array  # (scenario, lead, variable)
    warnings: tuple[str, ...] = ()
    weather_start: WeatherStart | None = None  # if it was asked for, and the bundle has one
