"""What the daemon shares with the rest of the machine: its lock, its heartbeat and systemd."""

import fcntl
import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from reefcast.errors import UserError

_BEAT_S = 4


@contextmanager
def sole_daemon(state_folder: Path) -> Iterator[None]:
    """Locks the folder itself, which works on a full disk too."""
    state_folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(state_folder, os.O_RDONLY)
    try:
        for patience in range(5, -1, -1):  # `status` holds it for an instant
            with suppress(BlockingIOError):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            if not patience:
                raise UserError(
                    f"another reefcast is running on {state_folder}; stop it first, or give this one another `state`"
                )
            time.sleep(0.05)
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


def notify(message: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
            systemd.sendto(message.encode(), socket.MSG_DONTWAIT, "\0" + address[1:] if address[0] == "@" else address)


class Watchdog:
    _fed_at = float("-inf")

    def feed(self) -> None:
        if time.monotonic() - self._fed_at >= _BEAT_S:
            self._fed_at = time.monotonic()
            notify("WATCHDOG=1")


def board_serial() -> str:
    serial = Path("/proc/device-tree/serial-number")
    return serial.read_text().strip("\0") if serial.exists() else ""


def describe_system() -> str:
    board = Path("/proc/device-tree/model")
    name = board.read_text().strip("\0") if board.exists() else os.uname().sysname
    return f"{name}, {os.uname().machine}, {os.sysconf('SC_PAGE_SIZE') // 1024} KiB pages"
