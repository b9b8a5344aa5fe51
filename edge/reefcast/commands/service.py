"""`reefcast service start|end`."""

from argparse import Namespace

from reefcast.config import load_config
from reefcast.core.times import HOUR_S
from reefcast.daemon.clock import Clock
from reefcast.daemon.visits import check_hours, end_visit, start_visit


def main(arguments: Namespace) -> None:
    folder = load_config(arguments.config).state_folder
    if arguments.action == "end":
        end_visit(folder)
        print("Readings count again, and alerts resume with the next one.")
        return
    check_hours(arguments.hours)
    folder.mkdir(parents=True, exist_ok=True)
    start_visit(folder, Clock(), arguments.hours * HOUR_S)
    print(f"For {arguments.hours:g} hours, or until `reefcast service end`, readings are flagged and alerts held.")
    print("The ports are free between samples.")
