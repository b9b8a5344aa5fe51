"""Whether water is like that which a site's model was fitted to."""

import numpy as np

from reefcast.core.arrays import Array
from reefcast.core.variables import FORECAST_VARIABLES, present
from reefcast.forecast.bundle import Manifest


def unlike_training(manifest: Manifest, window: Array) -> dict[str, str]:
    """By variable, a warning for each way in which a window (hour, variable) differs."""
    if not manifest.fitted_to_site or not present(window):
        return {}
    warnings = {}
    for name, values in zip(FORECAST_VARIABLES, window.T):
        trained = manifest.variables.get(name)
        values = values[~np.isnan(values)]
        if trained and not values.size:
            warnings[name] = f"{name} was in the training data but is missing here"
            if name == "tide":
                warnings[name] += "; it needs `fixed_to_bed = true` on a buoy, or else train with `--column tide=none`"
        elif values.size and not trained:
            warnings[name] = f"{name} is measured here but was not in the training data"
        elif trained and not trained.low <= (typical := values.mean()) <= trained.high:
            warnings[name] = (
                f"{name} is about {typical:.3g} {trained.unit} here, but was {trained.low:.3g} to {trained.high:.3g} "
                "in training; check the unit, the datum and the site"
            )
    return warnings
