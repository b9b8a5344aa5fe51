"""What the daemon shares with the rest of the machine: systemd, and what board this is."""

import os
import socket
import time
from contextlib import suppress
from pathlib import Path

_BEAT_S = 4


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
