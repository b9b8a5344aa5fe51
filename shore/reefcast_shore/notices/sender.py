"""The thread that empties one outbox into one service."""

import logging
import math
import threading
import time
from collections.abc import Callable
from http import HTTPStatus

from reefcast.errors import UserError
from reefcast_shore.notices.notice import Notice
from reefcast_shore.notices.outbox import Outbox, Waiting

log = logging.getLogger(__name__)
Send = Callable[[Notice], None]
_REJECTIONS = (400, 413, 414, 415, 422, 431)  # these blame the notice, and not the address or the token
_MAX_REJECTIONS = 12
_LONGEST_PAUSE_S = 60
_LONGEST_RETRY_S = 600
_LONGEST_URGENT_RETRY_S = 120
_HUNG_S = 120
_POLL_S = 0.1


class ServiceError(UserError):
    """No notice can be posted just now."""

    def __init__(self, message: str, wait_s: float = 0) -> None:
        super().__init__(message)
        self.wait_s = wait_s


class NoticeError(UserError):
    """This notice failed, and another may not."""

    def __init__(self, message: str, rejected: bool = False) -> None:
        super().__init__(message)
        self.rejected = rejected


def refusal(service: str, status: int, advice: str, wait_s: float = 0) -> UserError:
    """The error for an HTTP status that is not a success."""
    if status == HTTPStatus.TOO_MANY_REQUESTS:
        return ServiceError(f"{service} answered 429: too many notices. The urgent ones will go first", wait_s)
    return NoticeError(f"{service} answered {status}; {advice}", rejected=status in _REJECTIONS)


class Sender(threading.Thread):
    """The most urgent goes first. A notice that fails waits its turn again, and holds up no other."""

    def __init__(
        self, person: str, send: Send, outbox: Outbox, is_night: Callable[[], bool], stopping: threading.Event
    ) -> None:
        super().__init__(name=person, daemon=True)
        self._post = send
        self._is_night = is_night
        self._outbox = outbox
        self._stopping = stopping
        self._failures_in_a_row = 0
        self._busy_since_s = math.inf
        self._error: str | None = None

    @property
    def error(self) -> str | None:
        is_hung = time.monotonic() - self._busy_since_s > _HUNG_S
        return "a service has not finished answering; restart `watch` if this lasts" if is_hung else self._error

    def run(self) -> None:
        while not self._stopping.is_set():
            self._outbox.urgent_added.clear()
            if waiting := self._outbox.next_due(self._is_night()):
                self._send(waiting)
            else:
                self._outbox.urgent_added.wait(_POLL_S)

    def _send(self, waiting: Waiting) -> None:
        try:
            self._timed_post(waiting.notice)
        except ServiceError as error:
            self._report(error)
            self._stopping.wait(min(error.wait_s, _LONGEST_PAUSE_S))
            self._pause()
        except Exception as error:  # whatever it was, the other notices must still go
            self._report(error)
            self._retry_later(waiting, rejected=isinstance(error, NoticeError) and error.rejected)
        else:
            log.info("sent to %s: %r", self.name, waiting.notice.title)
            self._outbox.remove(waiting)
            self._failures_in_a_row = 0
            self._error = None

    def _timed_post(self, notice: Notice) -> None:
        self._busy_since_s = time.monotonic()
        try:
            self._post(notice)
        finally:
            self._busy_since_s = math.inf

    def _retry_later(self, waiting: Waiting, rejected: bool) -> None:
        waiting.failures += 1
        waiting.rejected = rejected
        longest_s = _LONGEST_URGENT_RETRY_S if waiting.notice.priority == "urgent" else _LONGEST_RETRY_S
        waiting.due_s = time.monotonic() + min(2 ** min(waiting.failures - 1, 10), longest_s)
        if rejected and waiting.failures >= _MAX_REJECTIONS and waiting.notice.priority != "urgent":
            log.error("gave up on the notice %r", waiting.notice.title)
            self._outbox.remove(waiting)
            self._error = None
        if waiting.failures > 1 and not rejected:
            self._pause()

    def _pause(self) -> None:
        """So as not to hammer a service that is down. A new alarm ends the pause."""
        self._failures_in_a_row = min(self._failures_in_a_row + 1, 10)
        self._outbox.urgent_added.wait(min(2**self._failures_in_a_row / 4, _LONGEST_PAUSE_S))

    def _report(self, error: Exception) -> None:
        # Only our own errors are known to leave out the address, which is often the secret.
        text = str(error) if isinstance(error, UserError) else f"a notice failed with {type(error).__name__}"
        if text != self._error:
            log.warning("%s", text)
        self._error = text
