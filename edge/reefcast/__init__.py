"""24-hour water forecasts, made on the buoy.

This package is everything that runs on the buoy. The names below are for a workstation, and docs/python.md shows
them at work. Each is imported at its first use, so that the buoy pays for none.
"""

import importlib

from reefcast.errors import install_advice

TYPE_CHECKING = False  # as `typing`'s, which is slow to import
if TYPE_CHECKING:
    from reefcast.errors import UserError as UserError
    from reefcast.forecast.model import Model as Model
    from reefcast_trainer.api.forecasting import hindcast as hindcast
    from reefcast_trainer.api.forecasting import load_model as load_model
    from reefcast_trainer.api.forecasting import score as score
    from reefcast_trainer.api.reading import read as read
    from reefcast_trainer.api.training import train as train
    from reefcast_trainer.evaluate.tally import Scores as Scores
    from reefcast_trainer.models.forest import OptimizedForest as OptimizedForest

_HOMES = {  # each name's module, and the extra that it needs
    "read": ("reefcast_trainer.api.reading", "files"),
    "hindcast": ("reefcast_trainer.api.forecasting", "files"),
    "score": ("reefcast_trainer.api.forecasting", "files"),
    "load_model": ("reefcast_trainer.api.forecasting", "files"),
    "train": ("reefcast_trainer.api.training", "train"),
    "OptimizedForest": ("reefcast_trainer.models.forest", "train"),
    "Scores": ("reefcast_trainer.evaluate.tally", "files"),
    "Model": ("reefcast.forecast.model", "files"),
    "UserError": ("reefcast.errors", "files"),
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'reefcast' has no attribute {name!r}")
    module, extra = _HOMES[name]
    try:
        return getattr(importlib.import_module(module), name)
    except ModuleNotFoundError as error:
        advice = f"reefcast.{name} needs {error.name}. {install_advice(extra)}"
        raise ModuleNotFoundError(advice, name=error.name) from error


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
