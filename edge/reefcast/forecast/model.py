"""Running a bundle."""

from pathlib import Path

import numpy as np

from reefcast.errors import UserError
from reefcast.forecast import bundle as parts
from reefcast.forecast.astronomy import clock_features
from reefcast.forecast.features import Features, describe
from reefcast.forecast.physics import make_physical
from reefcast.forecast.prediction import Prediction
from reefcast.forecast.runtime import load_forest, onnx_session
from reefcast.variables import COUNT, HORIZON, Array, Position


def in_own_units(features: Features, outputs: Array) -> Prediction:
    """From a model's outputs (window; change, below, above; lead; variable), which are in spreads."""
    scaled = outputs * features.spread[:, None]
    return Prediction(make_physical(features.last + scaled[:, 0], features.last), scaled[:, 1], scaled[:, 2])


class Model:
    def __init__(self, path: Path) -> None:
        self._bundle = bundle = parts.Bundle(path)
        self.manifest = bundle.manifest
        self.paths = self._array(parts.PATHS)
        if self.paths.shape[1:] != (HORIZON, COUNT) or not self.paths.size or not np.isfinite(self.paths).all():
            raise UserError(f"{path} has no usable {parts.PATHS}; train it again")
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
        """Forecast a batch of windows, each ending at its hour (NaN when the clock is not trusted)."""
        features = describe(windows, clock_features(hours, self._position(position)))
        inputs = {"rows": features.rows}
        if self._forest:
            inputs["forest"] = self._forest(features.rows)
        return in_own_units(features, self._session.run(["outputs"], inputs)[0])

    def self_test(self) -> None:
        found = self.predict(self._array(parts.EXAMPLE_WINDOWS), self._array(parts.EXAMPLE_HOURS), None)
        expected = self._array(parts.EXAMPLE_OUTPUTS)
        band = expected[1] + expected[2]
        if not np.allclose(np.array(found) / band, expected / band, rtol=0, atol=0.02, equal_nan=True):
            raise UserError(f"{self._bundle.path} failed its self-test on this machine; train it again")

    def _position(self, given: Position | None) -> Position | None:
        # A site model reads the sun as it did in training, placed or not.
        return self.manifest.position if self.manifest.fitted_to_site else given or self.manifest.position

    def _array(self, name: str) -> Array:
        with self._bundle.open(name) as member:
            return np.lib.format.read_array(member, allow_pickle=False)
