"""`reefcast model install|show|rollback`. The daemon picks up a change at its next forecast."""

from argparse import Namespace

from reefcast.downlink.configuration import in_force
from reefcast.errors import UserError
from reefcast.forecast.bundle import Bundle, described
from reefcast.forecast.installed import install, installed_bundle, rollback
from reefcast.store.queries import latest_window


def main(arguments: Namespace) -> None:
    shown = arguments.bundle if arguments.action == "show" else None
    if shown is None:
        config = in_force(arguments.config).config
        folder = config.state_folder
        if arguments.action == "rollback":
            rollback(folder)
        elif arguments.action == "install":
            if arguments.bundle is None:
                raise UserError("name the bundle: reefcast model install site.reef")
            for warning in install(folder, arguments.bundle, latest_window(folder), config.position):
                print(f"Warning: {warning}")
        shown = installed_bundle(folder)
    print(described(Bundle(shown).manifest))
