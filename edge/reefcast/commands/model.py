"""`reefcast model install|show|rollback`. The daemon picks up a change at its next forecast."""

import os
import shutil
from argparse import Namespace
from contextlib import closing, suppress
from pathlib import Path

import numpy as np

from reefcast.config import Config, load_config
from reefcast.durable import replacing, sync
from reefcast.errors import UserError
from reefcast.forecast.bundle import Bundle, Manifest
from reefcast.forecast.installed import GENERAL, previous_bundle, site_bundle
from reefcast.forecast.worker import ModelError, Worker
from reefcast.quality.ring import SPAN_S, Ring
from reefcast.store import queries
from reefcast.variables import COUNT, HOUR_S, WINDOW, Array


def variable_table(manifest: Manifest) -> str:
    lines = [f"{'variable':<19}{'unit':<6}{'RMSE':>9}{'naive':>9}{'ratio':>7}  weights"]
    for name, trained in manifest.variables.items():
        model, naive = (np.nan if error is None else error for error in (trained.rmse, trained.naive_rmse))
        weights = ", ".join(f"{part} {weight:.2f}" for part, weight in trained.weights.items())
        lines.append(
            f"{name:<19}{trained.unit:<6}{model:>9.3g}{naive:>9.3g}{model / (naive or np.nan):>7.2f}  {weights}"
        )
    return "\n".join(lines)


def install(config: Config, source: Path) -> list[str]:
    """Returns warnings. The working model is untouched until the new one has passed every check."""
    Bundle(source).verify()
    folder, site = config.state_folder, site_bundle(config.state_folder)
    folder.mkdir(parents=True, exist_ok=True)
    with replacing(site) as draft, closing(Worker()) as worker:
        shutil.copyfile(source, draft)
        draft.chmod(0o644)
        try:
            reply = worker.ask(draft, _latest_window(folder), None, config.position)
        except ModelError as error:
            raise UserError(f"{source} was not installed: {str(error).replace(str(draft), 'it')}") from error
        _keep_as_previous(site, previous_bundle(folder))
    return reply.warnings


def rollback(folder: Path) -> None:
    """To the model before the last install, which is the general one if there was no other."""
    site, previous = site_bundle(folder), previous_bundle(folder)
    if not site.exists():
        raise UserError("no site model is installed, so there is nothing to roll back")
    if previous.exists():
        previous.replace(site)
        previous.unlink(missing_ok=True)  # after an interrupted install, both names are one file
    else:
        site.unlink()
    sync(folder)


def _keep_as_previous(site: Path, previous: Path) -> None:
    if site.exists():
        with replacing(previous) as draft:
            draft.unlink(missing_ok=True)
            os.link(site, draft)


def _latest_window(folder: Path) -> Array:
    with suppress(UserError), queries.beside_daemon(folder) as database:
        for (utc_s,) in database.execute("SELECT utc_s FROM readings ORDER BY sequence DESC LIMIT 1"):
            ring = Ring(queries.readings(database, "utc_s BETWEEN ? AND ?", utc_s - SPAN_S, utc_s))
            return ring.window(round(utc_s / HOUR_S))[0]
    return np.full((WINDOW, COUNT), np.nan)


def main(arguments: Namespace) -> None:
    shown = arguments.bundle if arguments.action == "show" else None
    if shown is None:
        config = load_config(arguments.config)
        if arguments.action == "rollback":
            rollback(config.state_folder)
        elif arguments.action == "install":
            if arguments.bundle is None:
                raise UserError("name the bundle: reefcast model install site.reef")
            for warning in install(config, arguments.bundle):
                print(f"Warning: {warning}")
        shown = site_bundle(config.state_folder) if site_bundle(config.state_folder).exists() else GENERAL
    manifest = Bundle(shown).manifest
    print(f"Model {manifest.label}, trained on {' to '.join(manifest.training_period)}\n{manifest.verdict}")
    print(variable_table(manifest))
