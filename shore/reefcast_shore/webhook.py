"""Posting notices, ntfy-style: the text as the body, with Title and Priority headers."""

import http.client
import logging
import threading
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

from reefcast.errors import UserError
from reefcast_shore.archive import Archive, Notice
from reefcast_shore.settings import Webhook

log = logging.getLogger(__name__)
_LONGEST_RETRY_S = 120


def post(hook: Webhook, notice: Notice) -> None:
    """Follows no redirect. Errors leave out the path, which is the secret of an ntfy topic."""
    url = urlsplit(hook.url)
    title = "".join(character if " " <= character <= "~" else "?" for character in notice.title[:200])
    headers = {"Title": title, "Priority": notice.priority, "Content-Type": "text/plain; charset=utf-8"}
    kind = http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection
    try:
        if hook.token_file:
            headers["Authorization"] = f"Bearer {''.join(Path(hook.token_file).read_text('utf-8-sig').split())}"
        with closing(kind(url.hostname or "", url.port, timeout=15)) as connection:
            connection.request(
                "POST",
                (url.path or "/") + f"?{url.query}" * bool(url.query),
                notice.text[:1000].encode(),
                headers,
            )
            status = connection.getresponse().status
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise UserError(
            f"cannot post to the webhook at {url.hostname} ({error}); check `url` and the network"
        ) from error
    if status >= 300:
        raise UserError(f"the webhook at {url.hostname} answered {status}; check `url` and `token_file`")


class Messenger(threading.Thread):
    """Sends the archive's notices in order, retrying for as long as it takes."""

    def __init__(self, hook: Webhook | None, archive: Archive, stopping: threading.Event) -> None:
        super().__init__(daemon=True)
        self._hook, self._archive, self._stopping = hook, archive, stopping
        self.error: str | None = None

    def run(self) -> None:
        wait_s = 0.5
        while not self._stopping.wait(wait_s):
            try:
                while waiting := self._archive.next_notice():
                    if self._hook:
                        post(self._hook, waiting[1])
                    self._archive.sent(waiting[0])
                wait_s, self.error = 0.5, None
            except Exception as error:  # whatever it was, someone still has to be woken
                if str(error) != self.error:
                    log.warning("%s", error)
                wait_s, self.error = min(2 * wait_s, _LONGEST_RETRY_S), str(error)
