"""The read-only page and the JSON behind it."""

import socket
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec

from reefcast.errors import UserError
from reefcast_shore.views import View, variables_view

_MAX_CLIENTS = 100
_STATIC = Path(__file__).with_name("static")
_FILES = {"/": ("index.html", "text/html"), "/style.css": ("style.css", "text/css")}
_FILES |= {f"/{name}.js": (f"{name}.js", "text/javascript") for name in ("app", "chart", "format", "weather")}


class _Server(ThreadingHTTPServer):
    """Idle clients must not use up the process's file handles, which the broker and the webhook need too."""

    request_queue_size = 128

    def __init__(self, address: tuple[str, int], handler: type[BaseHTTPRequestHandler]) -> None:
        super().__init__(address, handler)
        self._clients: deque[socket.socket] = deque()

    def process_request(self, request: Any, client_address: Any) -> None:
        self._clients = deque(client for client in self._clients if client.fileno() >= 0)
        if len(self._clients) >= _MAX_CLIENTS:
            with suppress(OSError):
                self._clients.popleft().shutdown(socket.SHUT_RDWR)
        self._clients.append(request)
        super().process_request(request, client_address)


def make_server(address: tuple[str, int], api: Callable[[str], View | None]) -> ThreadingHTTPServer:
    class Handler(BaseHTTPRequestHandler):
        timeout = 20

        def handle(self) -> None:
            with suppress(ConnectionError):  # the client left, or was sent away
                super().handle()

        def do_GET(self) -> None:
            path = urlsplit(self.path).path
            host = self.headers.get("Host", "").rsplit(":", 1)[0]
            # On loopback, any other name is a web page that has pointed its own at this machine.
            if address[0] in ("127.0.0.1", "localhost") and host not in ("127.0.0.1", "localhost"):
                self.send_error(HTTPStatus.FORBIDDEN)
            elif path in _FILES:
                self._send((_STATIC / _FILES[path][0]).read_bytes(), _FILES[path][1])
            elif path == "/variables.js":
                self._send(b"export default %b;" % msgspec.json.encode(variables_view()), "text/javascript")
            elif found := api(path):
                self._send(msgspec.json.encode(found), "application/json")
            else:
                self.send_error(HTTPStatus.NOT_FOUND)

        def _send(self, body: bytes, kind: str) -> None:
            self.send_response(HTTPStatus.OK)
            self.send_header("Content-Type", f"{kind}; charset=utf-8")
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Content-Security-Policy", "default-src 'self'; img-src data:")
            self.send_header("Cache-Control", "no-store")
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: object) -> None:
            pass

    try:
        return _Server(address, Handler)
    except OSError as error:
        raise UserError(
            f"cannot serve on {address[0]}:{address[1]} ({error.strerror}); set another `port` or `listen`"
        ) from error
