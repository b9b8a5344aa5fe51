"""`reefcast service start|end`."""

from argparse import Namespace

from reefcast.config import load_config
from reefcast.core.times import HOUR_S
from reefcast.daemon.clock import Clock
from reefcast.daemon.visits import end_visit, start_visit
from reefcast.errors import UserError


def main(arguments: Namespace) -> None:
    folder = load_config(arguments.config).state_folder
    if arguments.action == "end":
        end_visit(folder)
        print("Readings count again, and alerts resume with the next one.")
        return
    if not 0 < arguments.hours <= 72:
        raise UserError("--hours must be above 0 and at most 72")
    folder.mkdir(parents=True, exist_ok=True)
    start_visit(folder, Clock(), arguments.hours * HOUR_S)
    print(f"For {arguments.hours:g} hours, or until `reefcast service end`, readings are flagged and alerts held.")
    print("The ports are free between samples.")
