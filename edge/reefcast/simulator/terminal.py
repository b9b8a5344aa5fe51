"""A virtual instrument on a pseudo-terminal."""

import os
import select
import threading
import time
import tty
from contextlib import suppress
from pathlib import Path
from typing import Self

from reefcast.errors import UserError
from reefcast.simulator.instruments import Virtual

_STREAM_S = 0.4


class VirtualPort:
    """While entered, `link` is a serial port with `instruments` on it. Leaving unplugs it."""

    def __init__(self, link: Path, *instruments: Virtual) -> None:
        self.link = link
        self.instruments = instruments

    def __enter__(self) -> Self:
        if self.link.exists() and not self.link.is_symlink():
            raise UserError(f"{self.link} exists; give --link another name")
        self._ours, self._theirs = os.openpty()
        tty.setraw(self._theirs)
        os.set_blocking(self._ours, False)
        self.link.unlink(missing_ok=True)
        self.link.symlink_to(os.ttyname(self._theirs))
        self._unplugged = threading.Event()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._unplugged.set()
        self._thread.join()
        self.link.unlink(missing_ok=True)
        os.close(self._ours)
        os.close(self._theirs)

    def transmit(self, reply: bytes, request: bytes) -> None:
        """Tests override this to spoil the line."""
        with suppress(BlockingIOError):  # nobody is listening
            os.write(self._ours, reply)

    def _serve(self) -> None:
        stream_at = time.monotonic()
        while not self._unplugged.is_set():
            if select.select([self._ours], [], [], 0.02)[0]:
                request = os.read(self._ours, 4096)
                self.transmit(b"".join(each.receive(request) for each in self.instruments), request)
            if time.monotonic() >= stream_at:
                stream_at = time.monotonic() + _STREAM_S
                if lines := b"".join(each.stream() for each in self.instruments):
                    self.transmit(lines, b"")
