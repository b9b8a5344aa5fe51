"""Service visits, during which the sonde may be in a bucket. A file carries them from the command to the daemon."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

import msgspec

from reefcast.core.reading import new_id
from reefcast.daemon.clock import Clock
from reefcast.durable import replacing
from reefcast.errors import UserError

MAX_HOURS = 72


class Visit(msgspec.Struct):
    """Timed on the monotonic clock, since the wall clock may step during it."""

    boot: str
    started_s: float
    ends_s: float
    id: str = "unnamed"  # so that a start during a visit, which lengthens it, is announced too


@cache
def _path(state_folder: Path) -> Path:
    return state_folder / "service.json"


def is_logged(state_folder: Path) -> bool:
    """The daemon clears a visit whose time is up."""
    return os.access(_path(state_folder), os.R_OK)


def follow_visit(state_folder: Path, clock: Clock, period_s: float) -> str | None:
    """Returns the id of any visit that is under way, and ends one whose time is up.

    Each reboot counts as one sampling period, as it is on a buoy that sleeps.
    """
    if not is_logged(state_folder):  # asked at every tick, and far cheaper than a failed read
        return None
    try:
        visit = msgspec.json.decode(_path(state_folder).read_bytes(), type=Visit)
    except (OSError, msgspec.DecodeError):
        return None
    rebooted = visit.boot != clock.boot
    remaining_s = visit.ends_s - (visit.started_s + period_s if rebooted else clock.monotonic_s())
    with suppress(OSError):
        if remaining_s <= 0:
            end_visit(state_folder)
        elif rebooted:
            start_visit(state_folder, clock, remaining_s, visit.id)
    return visit.id if remaining_s > 0 else None


def start_visit(state_folder: Path, clock: Clock, seconds: float, visit_id: str | None = None) -> None:
    visit = Visit(clock.boot, clock.monotonic_s(), clock.monotonic_s() + seconds, visit_id or new_id()[:8])
    with replacing(_path(state_folder)) as draft:
        draft.write_bytes(msgspec.json.encode(visit))


def check_hours(hours: float) -> None:
    if not 0 < hours <= MAX_HOURS:
        raise UserError(f"--hours must be above 0 and at most {MAX_HOURS}")


def end_visit(state_folder: Path) -> None:
    with suppress(FileNotFoundError):
        _path(state_folder).unlink()
