"""Where the buoy's models are."""

from pathlib import Path

import reefcast_models

MODELS = Path(reefcast_models.__file__).parent
GENERAL = MODELS / "general.reef"


def locate(model: str) -> Path:
    return GENERAL if model == "general" else Path(model)


def site_bundle(state_folder: Path) -> Path:
    return state_folder / "site.reef"


def previous_bundle(state_folder: Path) -> Path:
    return state_folder / "previous.reef"
