"""Service visits, during which the sonde may be in a bucket. A file carries them from the command to the daemon."""

from contextlib import suppress
from pathlib import Path

import msgspec

from reefcast.daemon.clock import Clock
from reefcast.durable import replacing


class Visit(msgspec.Struct):
    """Timed on the monotonic clock, since the wall clock may step during it."""

    boot: str
    started_s: float
    ends_s: float

    def remaining_s(self, clock: Clock) -> float:
        """A reboot during the visit starts its time again, which errs towards flagging."""
        return self.ends_s - clock.monotonic_s() - (0 if self.boot == clock.boot else self.started_s)


def _path(state_folder: Path) -> Path:
    return state_folder / "service.json"


def current_visit(state_folder: Path) -> Visit | None:
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(_path(state_folder).read_bytes(), type=Visit)
    return None


def start_visit(state_folder: Path, clock: Clock, seconds: float) -> None:
    with replacing(_path(state_folder)) as draft:
        draft.write_bytes(msgspec.json.encode(Visit(clock.boot, clock.monotonic_s(), clock.monotonic_s() + seconds)))


def end_visit(state_folder: Path) -> None:
    with suppress(FileNotFoundError):
        _path(state_folder).unlink()
