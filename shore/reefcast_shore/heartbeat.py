"""Calling an outside service while all is well, so that it notices when `watch` or its machine dies."""

import logging
import threading
from collections.abc import Callable
from urllib.parse import urlsplit

from reefcast_shore.web_request import NoAnswerError, UnreachableError, request

log = logging.getLogger(__name__)
INTERVAL_S = 60.0


class Heartbeat(threading.Thread):
    def __init__(self, url: str, is_healthy: Callable[[], bool], stopping: threading.Event) -> None:
        super().__init__(daemon=True)
        self._url = url
        self._is_healthy = is_healthy
        self._stopping = stopping
        self.error: str | None = None

    def run(self) -> None:
        wait_s = 0.0
        while not self._stopping.wait(wait_s):
            wait_s = min(1, INTERVAL_S)
            if self._is_healthy():
                self._call()
                wait_s = INTERVAL_S

    def _call(self) -> None:
        try:
            status = request("GET", self._url, None, {}).status
            cause = f"it answered {status}" if status >= 300 else None
        except (UnreachableError, NoAnswerError) as failure:
            cause = str(failure)
        error = cause and f"the heartbeat to {urlsplit(self._url).hostname} failed ({cause}); check `heartbeat_url`"
        if error and error != self.error:
            log.warning("%s", error)
        self.error = error
