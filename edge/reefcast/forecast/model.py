"""A bundle, loaded and ready to forecast. This needs the native runtimes."""

from functools import cached_property
from pathlib import Path

import numpy as np

from reefcast.core.arrays import Array
from reefcast.core.series import HORIZON_HOURS
from reefcast.core.variables import FORECAST_VARIABLES, VARIABLE_COUNT
from reefcast.errors import UserError
from reefcast.forecast import bundle as parts
from reefcast.forecast.astronomy import Position, clock_features
from reefcast.forecast.features import Features, Inputs, make_features
from reefcast.forecast.physics import FLOORS, make_physical
from reefcast.forecast.prediction import NO_EXTREMES, Prediction, WeatherStart
from reefcast.forecast.runtime import load_forest, onnx_session
from reefcast.forecast.weather_part import EVIDENCE_SHAPE, MOMENTS_SHAPE

_SELF_TEST_TOLERANCE = 0.02  # of the band's width


def in_own_units(features: Features, curves: Array, extremes: Array = NO_EXTREMES) -> Prediction:
    """From a graph's outputs, which are in spreads.

    `curves` is (window, part, lead, variable), whose parts are the change from the last value, below and above.
    `extremes` is (window, side, level, variable), as changes too.
    """
    change, below, above = (curves * features.spread[:, None]).swapaxes(0, 1)
    extremes = np.maximum(features.last[:, None] + extremes * features.spread[:, None], FLOORS)
    return Prediction(make_physical(features.last + change, features.last), below, above, extremes)


def _agree(found: Array, expected: Array) -> bool:
    return np.allclose(found, expected, rtol=0, atol=_SELF_TEST_TOLERANCE, equal_nan=True)


class Model:
    """Callers' arrays have the `variable` axis of this release, whatever the bundle's own is."""

    def __init__(self, path: Path, optimized: bool = True) -> None:
        """Optimizing the graph costs more than dozens of forecasts, and makes each a little quicker."""
        bundle = parts.Bundle(path)
        self.path = path
        self._bundle = bundle
        self.manifest = bundle.manifest
        self._inputs = bundle.manifest.inputs
        self._has_our_axis = self._inputs.variables == FORECAST_VARIABLES
        self._slots = [FORECAST_VARIABLES.index(name) for name in self._inputs.variables]
        (scenarios,) = bundle.arrays(parts.SCENARIOS)
        fits = scenarios.shape[1:] == (HORIZON_HOURS, len(self._slots))
        if not (fits and scenarios.size and np.isfinite(scenarios).all()):
            raise UserError(f"{path} has no usable {parts.SCENARIOS}; train it again")
        self.error_scenarios = self._on_our_axis(scenarios)  # (scenario, lead, variable)
        (graph,) = bundle.read(parts.NETWORK)
        self._session = onnx_session(graph, optimized)
        self._feed_names = [each.name for each in self._session.get_inputs()]
        self._forest = None
        if self.manifest.forest_outputs:
            member = parts.library_member(parts.THIS_PLATFORM)
            if member not in self.manifest.sha256:
                raise UserError(
                    f"{path} has no forest built for {parts.THIS_PLATFORM}; it runs on a 64-bit Pi and on "
                    "the kind of machine that trained it. Train it again on this kind"
                )
            (library,) = bundle.read(member)
            (leaves,) = bundle.arrays(parts.LEAVES)
            self._forest = load_forest(library, leaves, self.manifest.forest_outputs)

    def __repr__(self) -> str:
        return parts.described(self.manifest)

    def predict(self, past: Array, hours: Array, position: Position | None) -> Prediction:
        """From the window and any earlier hours (window, hour, variable). `hours` are NaN if the clock is not trusted.

        A variable that the bundle does not know gets no forecast.
        """
        if not self._has_our_axis:
            past = past[..., self._slots]
        clock = clock_features(hours, self._position(position))
        return self.predict_from(make_features(past, clock, self._inputs))

    def reads(self, inputs: Inputs, position: Position | None) -> bool:
        """Whether features of these inputs, at this position, are the ones that `predict` would make."""
        return inputs == self._inputs and position == self._position(position)

    def predict_from(self, features: Features) -> Prediction:
        feeds = {"rows": features.rows, "summary": features.summary}
        if self._forest:
            feeds["forest"] = self._forest(features.rows)
        outputs = self._session.run(None, {name: feeds[name] for name in self._feed_names})
        if not self._has_our_axis:
            last, spread, *outputs = map(self._on_our_axis, (features.last, features.spread, *outputs))
            features = features._replace(last=last, spread=spread)
        return in_own_units(features, *outputs)

    @cached_property
    def weather_start(self) -> WeatherStart | None:
        """None for a bundle of release 0.1, and for one whose terms or variables are not this release's."""
        if parts.WEATHER_MOMENTS not in self.manifest.sha256 or not self._has_our_axis:
            return None
        start = WeatherStart(*self._bundle.arrays(parts.WEATHER_MOMENTS, parts.WEATHER_EVIDENCE))
        fits = (start.moments.shape, start.evidence.shape) == (MOMENTS_SHAPE, EVIDENCE_SHAPE)
        return start if fits and all(np.isfinite(part).all() for part in start) else None

    def self_test(self) -> None:
        """Forecast the bundle's own examples, and compare with what the trainer got."""
        past, hours, curves = self._bundle.arrays(parts.EXAMPLE_WINDOWS, parts.EXAMPLE_HOURS, parts.EXAMPLE_OUTPUTS)
        prediction = self.predict(self._on_our_axis(past), hours, None)
        _, below, above = curves
        width = below + above
        checks = [(prediction.curves(), curves, width)]
        if parts.EXAMPLE_EXTREMES in self.manifest.sha256:
            (extremes,) = self._bundle.arrays(parts.EXAMPLE_EXTREMES)
            checks.append((prediction.extremes, extremes, width[:, None, -1:]))
        for found, expected, size in checks:
            if not _agree(found[..., self._slots] / size, expected / size):
                raise UserError(f"{self.path} failed its self-test on this machine; train it again")

    def _on_our_axis(self, values: Array) -> Array:
        ours = np.full((*values.shape[:-1], VARIABLE_COUNT), np.nan, values.dtype)
        ours[..., self._slots] = values
        return ours

    def _position(self, given: Position | None) -> Position | None:
        # A site model reads the sun as it did in training, placed or not.
        return self.manifest.position if self.manifest.fitted_to_site else given or self.manifest.position
