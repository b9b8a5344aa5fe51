"""Serving the page with waitress, beside the threads that wake people."""

import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from flask import Flask
from waitress import wasyncore
from waitress.server import TcpWSGIServer

from reefcast.errors import UserError

_MAX_CLIENTS = 100  # they must not use up the file handles, which the broker and the notices need too
_THREADS = 8
_MAX_REQUEST_BYTES = 16 << 10
_IDLE_S = 30


class _Server(TcpWSGIServer):  # type: ignore[misc]
    def handle_accept(self) -> None:
        """At its limit waitress stops accepting, so idle clients could lock everyone out. The oldest makes way."""
        idle = [channel for channel in self.active_channels.values() if not channel.requests]
        if len(self.active_channels) >= _MAX_CLIENTS and idle:
            min(idle, key=lambda channel: channel.last_activity).handle_close()
        super().handle_accept()


@contextmanager
def serving(app: Flask, host: str, port: int) -> Iterator[str]:
    """Yields the page's address."""
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # a busy moment is no fault
    is_ipv6 = ":" in host
    sockets: dict[int, socket.socket] = {}
    try:
        server = _Server(
            app,
            sockets,
            listen=f"[{host}]:{port}" if is_ipv6 else f"{host or '*'}:{port}",
            ipv6=is_ipv6,
            threads=_THREADS,
            connection_limit=2 * _MAX_CLIENTS,
            channel_timeout=_IDLE_S,
            asyncore_use_poll=True,
            max_request_header_size=_MAX_REQUEST_BYTES,
            max_request_body_size=_MAX_REQUEST_BYTES,
            trusted_proxy="::1" if is_ipv6 else "127.0.0.1",
            trusted_proxy_headers={"x-forwarded-for", "x-forwarded-proto"},
            log_socket_errors=False,
            ident="reefcast",
        )
    except (OSError, ValueError) as error:
        wasyncore.close_all(sockets)
        cause = error.strerror if isinstance(error, OSError) else "it is not an address of this machine"
        raise UserError(f"cannot serve on {host}:{port} ({cause}); choose another port, or `listen` address") from error
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    try:
        yield f"http://{f'[{host}]' if is_ipv6 else host}:{server.effective_port}/"
    finally:
        server.task_dispatcher.shutdown(timeout=1)
        server.trigger.pull_trigger(lambda: wasyncore.close_all(sockets))
        thread.join(2)
