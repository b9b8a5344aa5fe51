"""`reefcast model install|show|rollback`. The daemon picks up a change at its next forecast."""

from argparse import Namespace
from contextlib import suppress
from pathlib import Path

import numpy as np

from reefcast.config import load_config
from reefcast.core.arrays import Array
from reefcast.core.series import HISTORY_HOURS
from reefcast.core.times import HOUR_S
from reefcast.core.variables import VARIABLE_COUNT
from reefcast.errors import UserError
from reefcast.forecast.bundle import Bundle, variable_table
from reefcast.forecast.installed import GENERAL, install, rollback, site_bundle
from reefcast.quality.recent import SPAN_S, RecentReadings
from reefcast.store import queries


def _latest_window(folder: Path) -> Array:
    with suppress(UserError), queries.open_read_only(folder) as database:
        for (utc_s,) in database.execute("SELECT utc_s FROM readings ORDER BY sequence DESC LIMIT 1"):
            recent = RecentReadings(queries.readings(database, "utc_s BETWEEN ? AND ?", utc_s - SPAN_S, utc_s))
            return recent.window(round(utc_s / HOUR_S))[0].values
    return np.full((HISTORY_HOURS, VARIABLE_COUNT), np.nan)


def main(arguments: Namespace) -> None:
    shown = arguments.bundle if arguments.action == "show" else None
    if shown is None:
        config = load_config(arguments.config)
        folder = config.state_folder
        if arguments.action == "rollback":
            rollback(folder)
        elif arguments.action == "install":
            if arguments.bundle is None:
                raise UserError("name the bundle: reefcast model install site.reef")
            for warning in install(folder, arguments.bundle, _latest_window(folder), config.position):
                print(f"Warning: {warning}")
        shown = site_bundle(folder) if site_bundle(folder).exists() else GENERAL
    manifest = Bundle(shown).manifest
    print(f"Model {manifest.label}, trained on {' to '.join(manifest.training_period)}\n{manifest.verdict}")
    print(variable_table(manifest))
