"""One HTTP request with a limit on its whole time, which the standard library's timeout is not."""

import http.client
import socket
import threading
from collections.abc import Mapping
from contextlib import closing, suppress
from typing import NamedTuple
from urllib.parse import urlsplit, urlunsplit

TIMEOUT_S = 10.0


class UnreachableError(Exception):
    """The request did not get there."""


class NoAnswerError(Exception):
    """It may have."""


class Answer(NamedTuple):
    status: int
    retry_after: str
    body: bytes


def request(
    method: str,
    address: str,
    body: bytes | None,
    headers: Mapping[str, str],
    read_bytes: int = 0,
    timeout_s: float | None = None,
) -> Answer:
    """Follows no redirect. Errors leave out the path, which is often the secret."""
    url = urlsplit(address)
    timeout_s = timeout_s or TIMEOUT_S
    kind = http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection
    with closing(kind(url.hostname or "", url.port, timeout=timeout_s)) as connection:
        try:
            connection.connect()
        except (OSError, ValueError) as error:
            raise UnreachableError(error) from error
        timed_out = threading.Event()
        timer = threading.Timer(timeout_s, _cut, [connection.sock, timed_out])
        timer.daemon = True
        timer.start()
        try:
            connection.request(method, urlunsplit(("", "", url.path or "/", url.query, "")), body, headers)
            response = connection.getresponse()
            content = response.read(read_bytes)
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise NoAnswerError("timed out" if timed_out.is_set() else type(error).__name__) from error
        finally:
            timer.cancel()
        return Answer(response.status, response.getheader("Retry-After", ""), content)


def _cut(connection: socket.socket, timed_out: threading.Event) -> None:
    timed_out.set()
    with suppress(OSError):
        socket.socket.shutdown(connection, socket.SHUT_RDWR)  # beneath TLS, which another thread is using
