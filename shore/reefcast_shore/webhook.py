"""Posting notices, ntfy-style: the text as the body, with Title and Priority headers."""

import base64
import logging
import threading
import time
from http import HTTPStatus
from pathlib import Path
from urllib.parse import urlsplit

from reefcast.errors import UserError
from reefcast_shore.notices import Notice
from reefcast_shore.outbox import Outbox, Waiting
from reefcast_shore.settings import Webhook
from reefcast_shore.web_request import NoAnswerError, UnreachableError, request

log = logging.getLogger(__name__)
_MAX_BODY_BYTES = 4000  # ntfy turns a message of over 4,096 into an attachment
_MAX_TITLE_LENGTH = 200
_REJECTIONS = (400, 413, 414, 415, 422, 431)  # these blame the notice, and not the address or the token
_MAX_REJECTIONS = 12
_LONGEST_PAUSE_S = 60
_LONGEST_RETRY_S = {"urgent": 120, "high": 600, "default": 600}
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


def _header_text(title: str) -> str:
    """Plain ASCII where possible. Otherwise RFC 2047, which ntfy decodes."""
    text = " ".join(title[:_MAX_TITLE_LENGTH].replace("°", "").split())
    if text.isascii() and text.isprintable() and "=?" not in text:
        return text
    return f"=?UTF-8?B?{base64.b64encode(text.encode()).decode()}?="


def post(hook: Webhook, notice: Notice) -> None:
    where = f"the webhook at {urlsplit(hook.url).hostname}"
    headers = {"Title": _header_text(notice.title), "Priority": notice.priority}
    headers["Content-Type"] = "text/plain; charset=utf-8"
    body = notice.text.encode()[:_MAX_BODY_BYTES].decode(errors="ignore").encode()
    try:
        if hook.token_file:
            headers["Authorization"] = f"Bearer {''.join(Path(hook.token_file).read_text('utf-8-sig').split())}"
        answer = request("POST", hook.url, body, headers)
    except (UnreachableError, OSError, UnicodeError) as error:
        raise ServiceError(f"cannot post to {where} ({error}); check `url` and the network") from error
    except NoAnswerError as error:
        raise NoticeError(f"{where} gave no answer ({error}); check `url` and the network") from error
    if answer.status == HTTPStatus.TOO_MANY_REQUESTS:
        wait_s = int(answer.retry_after[:6]) if answer.retry_after.isdecimal() else 0
        raise ServiceError(f"{where} answered 429: too many notices. The urgent ones will go first", wait_s)
    if answer.status >= 300:
        problem = f"{where} answered {answer.status}; check `url` and `token_file`"
        raise NoticeError(problem, rejected=answer.status in _REJECTIONS)


class WebhookSender(threading.Thread):
    """Empties the outbox, the most urgent first. A notice that fails waits its turn again, and holds up no other."""

    def __init__(self, hook: Webhook | None, outbox: Outbox, stopping: threading.Event) -> None:
        super().__init__(daemon=True)
        self._hook = hook
        self._outbox = outbox
        self._stopping = stopping
        self._failures_in_a_row = 0
        self.error: str | None = None

    def run(self) -> None:
        while not self._stopping.is_set():
            self._outbox.urgent_added.clear()
            if waiting := self._outbox.next_due():
                self._send(waiting)
            else:
                self._outbox.urgent_added.wait(_POLL_S)

    def _send(self, waiting: Waiting) -> None:
        try:
            if self._hook:
                post(self._hook, waiting.notice)
        except ServiceError as error:
            self._report(error)
            self._stopping.wait(min(error.wait_s, _LONGEST_PAUSE_S))
            self._pause()
        except Exception as error:  # whatever it was, the other notices must still go
            self._report(error)
            self._retry_later(waiting, rejected=isinstance(error, NoticeError) and error.rejected)
        else:
            self._outbox.remove(waiting)
            self._failures_in_a_row = 0
            self.error = None

    def _retry_later(self, waiting: Waiting, rejected: bool) -> None:
        waiting.failures += 1
        waiting.rejected = rejected
        longest_s = _LONGEST_RETRY_S[waiting.notice.priority]
        waiting.due_s = time.monotonic() + min(2 ** min(waiting.failures - 1, 10), longest_s)
        if rejected and waiting.failures >= _MAX_REJECTIONS and waiting.notice.priority != "urgent":
            log.error("gave up on the notice %r", waiting.notice.title)
            self._outbox.remove(waiting)
            self.error = None
        if waiting.failures > 1 and not rejected:
            self._pause()

    def _pause(self) -> None:
        """So as not to hammer a service that is down. A new alarm ends the pause."""
        self._failures_in_a_row = min(self._failures_in_a_row + 1, 10)
        self._outbox.urgent_added.wait(min(2**self._failures_in_a_row / 4, _LONGEST_PAUSE_S))

    def _report(self, error: Exception) -> None:
        if str(error) != self.error:
            log.warning("%s", error)
        self.error = str(error)
