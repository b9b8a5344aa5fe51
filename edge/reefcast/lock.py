"""One process to a state folder."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from reefcast.errors import UserError

_TRIES = 6  # `status` holds the lock for an instant
_RETRY_S = 0.05


@contextmanager
def exclusive_lock(state_folder: Path) -> Iterator[None]:
    """Locks the folder itself, which works on a full disk too."""
    state_folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(state_folder, os.O_RDONLY)
    try:
        for _ in range(_TRIES):
            with suppress(BlockingIOError):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            time.sleep(_RETRY_S)
        else:
            raise UserError(
                f"another reefcast is running on {state_folder}; stop it first, or give this one another `state`"
            )
        yield
    finally:
        os.close(descriptor)


def daemon_running(state_folder: Path) -> bool:
    descriptor = os.open(state_folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(descriptor)
    return False
