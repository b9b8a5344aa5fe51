"""`reefcast service start|end`."""

import time
from argparse import Namespace
from contextlib import suppress
from pathlib import Path

from reefcast.config import load_config
from reefcast.core.times import HOUR_S
from reefcast.daemon.clock import TICK_S, Clock
from reefcast.daemon.visits import check_hours, end_visit, start_visit
from reefcast.errors import UserError
from reefcast.lock import daemon_running
from reefcast.messages import Health
from reefcast.store import queries

_PATIENCE_S = 3 * TICK_S
_POLL_S = 0.1


def _is_reported(state_folder: Path) -> bool:
    with suppress(UserError), queries.open_read_only(state_folder) as database:
        health = queries.state(database, "health", Health)
        return bool(health and health.in_service)
    return False


def _await_free_ports(state_folder: Path) -> None:
    """So that `probe` can follow at once. The daemon frees the ports, and then reports the visit."""
    deadline_s = time.monotonic() + _PATIENCE_S
    while daemon_running(state_folder) and not _is_reported(state_folder) and time.monotonic() < deadline_s:
        time.sleep(_POLL_S)


def main(arguments: Namespace) -> None:
    folder = load_config(arguments.config).state_folder
    if arguments.action == "end":
        end_visit(folder)
        print("Readings count again, and alerts resume with the next one.")
        return
    check_hours(arguments.hours)
    folder.mkdir(parents=True, exist_ok=True)
    start_visit(folder, Clock(), arguments.hours * HOUR_S)
    _await_free_ports(folder)
    print(f"For {arguments.hours:g} hours, or until `reefcast service end`, readings are flagged and alerts held.")
    print("The ports are free between samples.")
