"""A bundle, loaded and ready to forecast. This needs the native runtimes."""

from pathlib import Path

import numpy as np

from reefcast.core.arrays import Array
from reefcast.core.series import HORIZON_HOURS
from reefcast.core.variables import FORECAST_VARIABLES, VARIABLE_COUNT
from reefcast.errors import UserError
from reefcast.forecast import bundle as parts
from reefcast.forecast.astronomy import Position, clock_features
from reefcast.forecast.features import Features, make_features
from reefcast.forecast.physics import make_physical
from reefcast.forecast.prediction import Prediction
from reefcast.forecast.runtime import load_forest, onnx_session

_SELF_TEST_TOLERANCE = 0.02  # of the band's width


def in_own_units(features: Features, outputs: Array) -> Prediction:
    """From outputs (window, part, lead, variable), whose parts are the change, below and above, in spreads."""
    scaled = outputs * features.spread[:, None]
    return Prediction(make_physical(features.last + scaled[:, 0], features.last), scaled[:, 1], scaled[:, 2])


class Model:
    """Callers' arrays have the `variable` axis of this release, whatever the bundle's own is."""

    def __init__(self, path: Path) -> None:
        bundle = parts.Bundle(path)
        self._bundle = bundle
        self.manifest = bundle.manifest
        self._inputs = bundle.manifest.inputs
        self._has_our_axis = self._inputs.variables == FORECAST_VARIABLES
        self._slots = [FORECAST_VARIABLES.index(name) for name in self._inputs.variables]
        scenarios = self._array(parts.SCENARIOS)
        fits = scenarios.shape[1:] == (HORIZON_HOURS, len(self._slots))
        if not (fits and scenarios.size and np.isfinite(scenarios).all()):
            raise UserError(f"{path} has no usable {parts.SCENARIOS}; train it again")
        self.error_scenarios = self._on_our_axis(scenarios)  # (scenario, lead, variable)
        with bundle.open(parts.NETWORK) as graph:
            self._session = onnx_session(graph.read())
        self._forest = None
        if self.manifest.forest_outputs:
            member = parts.library_member(parts.THIS_PLATFORM)
            if member not in self.manifest.sha256:
                raise UserError(
                    f"{path} has no forest built for {parts.THIS_PLATFORM}; it runs on a 64-bit Pi and on "
                    "the kind of machine that trained it. Train it again on this kind"
                )
            with bundle.open(member) as library:
                self._forest = load_forest(library, self._array(parts.LEAVES), self.manifest.forest_outputs)

    def predict(self, windows: Array, hours: Array, position: Position | None) -> Prediction:
        """Forecast windows (window, hour, variable), each ending at its hour, which is NaN if the clock is not trusted.

        A variable that the bundle does not know gets no forecast.
        """
        windows = windows[:, -self._inputs.history_hours :]
        if not self._has_our_axis:
            windows = windows[..., self._slots]
        features = make_features(windows, clock_features(hours, self._position(position)), self._inputs)
        feeds = {"rows": features.rows}
        if self._forest:
            feeds["forest"] = self._forest(features.rows)
        outputs = self._session.run(["outputs"], feeds)[0]
        if not self._has_our_axis:
            features = Features(features.rows, self._on_our_axis(features.last), self._on_our_axis(features.spread))
            outputs = self._on_our_axis(outputs)
        return in_own_units(features, outputs)

    def self_test(self) -> None:
        """Forecast the bundle's own examples, and compare with what the trainer got."""
        windows = self._on_our_axis(self._array(parts.EXAMPLE_WINDOWS))
        found = np.array(self.predict(windows, self._array(parts.EXAMPLE_HOURS), None))[..., self._slots]
        expected = self._array(parts.EXAMPLE_OUTPUTS)
        _, below, above = expected
        width = below + above
        if not np.allclose(found / width, expected / width, rtol=0, atol=_SELF_TEST_TOLERANCE, equal_nan=True):
            raise UserError(f"{self._bundle.path} failed its self-test on this machine; train it again")

    def _on_our_axis(self, values: Array) -> Array:
        ours = np.full((*values.shape[:-1], VARIABLE_COUNT), np.nan, values.dtype)
        ours[..., self._slots] = values
        return ours

    def _position(self, given: Position | None) -> Position | None:
        # A site model reads the sun as it did in training, placed or not.
        return self.manifest.position if self.manifest.fitted_to_site else given or self.manifest.position

    def _array(self, name: str) -> Array:
        with self._bundle.open(name) as member:
            return np.lib.format.read_array(member, allow_pickle=False)
