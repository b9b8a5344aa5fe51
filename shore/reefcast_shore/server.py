"""The read-only page and the JSON behind it."""

from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import msgspec

from reefcast.errors import UserError
from reefcast.variables import HOUR_S, WINDOW
from reefcast_shore.archive import Archive
from reefcast_shore.fleet import Fleet

_STATIC = Path(__file__).with_name("static")
_FILES = {"/": ("index.html", "text/html"), "/style.css": ("style.css", "text/css")}
_FILES |= {f"/{name}.js": (f"{name}.js", "text/javascript") for name in ("app", "chart", "format")}


def make_server(
    address: tuple[str, int], fleet: Fleet, archive: Archive, problems: Callable[[], list[str]]
) -> ThreadingHTTPServer:
    def api(path: str) -> dict[str, object] | None:
        now_s = fleet.now_s()
        common = {"now_s": now_s, "problems": problems(), "ignored": fleet.ignored}
        if path == "/api/fleet":
            return common | {"buoys": fleet.summary()}
        if buoy := fleet.buoys.get(path.removeprefix("/api/buoy/")):
            since_s = (buoy.observation.time.timestamp() if buoy.observation else now_s) - WINDOW * HOUR_S
            observations = list(archive.observations(buoy.name, since_s))
            return common | {
                "buoy": buoy,
                "state": buoy.state(now_s),
                "silent": buoy.silent(now_s),
                "observations": observations,
            }
        return None

    class Handler(BaseHTTPRequestHandler):
        timeout = 20

        def do_GET(self) -> None:
            path, host = urlsplit(self.path).path, self.headers.get("Host", "").rsplit(":", 1)[0]
            # On loopback, any other name is a web page that has pointed its own at this machine.
            if address[0] in ("127.0.0.1", "localhost") and host not in ("127.0.0.1", "localhost"):
                self.send_error(HTTPStatus.FORBIDDEN)
            elif path in _FILES:
                self._send((_STATIC / _FILES[path][0]).read_bytes(), _FILES[path][1])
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
            with suppress(ConnectionError):
                self.end_headers()
                self.wfile.write(body)

        def log_message(self, format: str, *args: object) -> None:
            pass

    try:
        return ThreadingHTTPServer(address, Handler)
    except OSError as error:
        raise UserError(
            f"cannot serve on {address[0]}:{address[1]} ({error.strerror}); set another `port` or `listen`"
        ) from error
