"""Where the buoy's models are, and replacing them."""

import os
import shutil
from contextlib import closing
from pathlib import Path

import reefcast_models

from reefcast.core.arrays import Array
from reefcast.durable import replacing, sync
from reefcast.errors import UserError
from reefcast.forecast.astronomy import Position
from reefcast.forecast.bundle import Bundle
from reefcast.forecast.worker import ModelError, Worker
from reefcast.presence import is_present

MODELS = Path(reefcast_models.__file__).parent
GENERAL = MODELS / "general.reef"


def locate(model: str) -> Path:
    return GENERAL if model == "general" else Path(model)


def site_bundle(state_folder: Path) -> Path:
    return state_folder / "site.reef"


def previous_bundle(state_folder: Path) -> Path:
    return state_folder / "previous.reef"


def installed_bundle(state_folder: Path) -> Path:
    return site_bundle(state_folder) if is_present(site_bundle(state_folder)) else GENERAL


def installed_label(state_folder: Path) -> str:
    """Of the model that the next forecast will be asked of."""
    try:
        return Bundle(installed_bundle(state_folder)).manifest.label
    except (UserError, OSError):
        return "a bundle that cannot be read"


def install(folder: Path, source: Path, window: Array, position: Position | None) -> tuple[str, ...]:
    """Tries the bundle on a window (hour, variable), and returns its warnings.

    The working model is untouched until the new one has passed every check.
    """
    Bundle(source).verify()
    site = site_bundle(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with replacing(site) as draft, closing(Worker()) as worker:
        shutil.copyfile(source, draft)
        draft.chmod(0o644)
        try:
            result = worker.ask(draft, window, None, position)
        except ModelError as error:
            raise UserError(f"{source} was not installed: {str(error).replace(str(draft), 'it')}") from error
        _keep_as_previous(site, previous_bundle(folder))
    return result.warnings


def rollback(folder: Path) -> None:
    """To the model before the last install, which is the general one if there was no other."""
    site = site_bundle(folder)
    previous = previous_bundle(folder)
    if not is_present(site):
        raise UserError("no site model is installed, so there is nothing to roll back")
    if is_present(previous):
        previous.replace(site)
        previous.unlink(missing_ok=True)  # after an interrupted install, both names are one file
    else:
        site.unlink()
    sync(folder)


def _keep_as_previous(site: Path, previous: Path) -> None:
    if is_present(site):
        with replacing(previous) as draft:
            draft.unlink(missing_ok=True)
            os.link(site, draft)
