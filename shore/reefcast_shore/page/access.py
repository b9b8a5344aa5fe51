"""Who may see the page. With a password, everything needs a login; without, anyone who can reach it may look."""

import hmac
import secrets
import threading
import time
import unicodedata
from collections import deque
from contextlib import suppress
from datetime import timedelta
from http import HTTPStatus
from pathlib import Path
from urllib.parse import urlsplit

from flask import Flask, abort, redirect, render_template, request, session
from flask.sessions import SecureCookieSessionInterface
from flask.typing import ResponseReturnValue

from reefcast.errors import UserError
from reefcast_shore.archive import state
from reefcast_shore.archive.database import ArchiveError
from reefcast_shore.page.shore import Shore

_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_MIN_PASSWORD_LENGTH = 8
_MAX_NAME_LENGTH = 40
_LOGIN_LASTS = timedelta(days=90)  # from its last use, so that nobody types a password at 3 a.m.
_GUESS_WINDOW_S = 10 * 60
_MAX_GUESSES = 10  # in that time, from one address
_MAX_GUESSES_OF_ALL = 200
_LOGIN_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'; frame-ancestors 'none'"
)


class _Sessions(SecureCookieSessionInterface):
    def get_cookie_secure(self, app: Flask) -> bool:
        """One `watch` may be reached by HTTPS through a proxy, and by HTTP on the farm's own network."""
        return request.is_secure


class _Guesses:
    """The recent wrong passwords. Being over the limit logs nobody out."""

    def __init__(self) -> None:
        self._wrong: deque[tuple[float, str | None]] = deque(maxlen=_MAX_GUESSES_OF_ALL)
        self.lock = threading.Lock()

    def are_used_up(self) -> bool:
        recent = [address for at_s, address in self._wrong if time.monotonic() - at_s < _GUESS_WINDOW_S]
        return len(recent) >= _MAX_GUESSES_OF_ALL or recent.count(request.remote_addr) >= _MAX_GUESSES

    def count_one(self) -> None:
        self._wrong.append((time.monotonic(), request.remote_addr))


def _comparable(password: str) -> bytes:
    """An editor and a phone may spell one accent in two ways."""
    return unicodedata.normalize("NFKC", password.strip()).encode()


def _read_password(path: Path) -> bytes:
    try:
        password = path.read_text("utf-8-sig").strip()
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text; save it again as UTF-8") from None
    if len(password) < _MIN_PASSWORD_LENGTH or not password.isprintable():
        raise UserError(
            f"{path} must hold only the page's password: one line of {_MIN_PASSWORD_LENGTH} or more characters"
        )
    return _comparable(password)


def _secret(shore: Shore) -> str:
    with suppress(ArchiveError), shore.archive.writing() as database:
        return state.secret(database)
    return secrets.token_hex()  # the disk has failed, so everyone logs in again


def _login_form(status: HTTPStatus, problem: str = "") -> ResponseReturnValue:
    page = render_template("login.html", problem=problem, name=request.form.get("name", ""))
    return page, status, {"Content-Security-Policy": _LOGIN_POLICY}


def _require_login(app: Flask, password: bytes, secret: str) -> None:
    app.secret_key = hmac.digest(secret.encode(), password, "sha256")  # so that a new password ends every login
    app.session_interface = _Sessions()
    app.config.update(
        SESSION_COOKIE_NAME="reefcast", SESSION_COOKIE_SAMESITE="Lax", PERMANENT_SESSION_LIFETIME=_LOGIN_LASTS
    )
    guesses = _Guesses()

    @app.before_request
    def check_login() -> ResponseReturnValue | None:
        return None if "name" in session or request.endpoint == "log_in" else _login_form(HTTPStatus.UNAUTHORIZED)

    @app.post("/")
    def log_in() -> ResponseReturnValue:
        with guesses.lock:
            if guesses.are_used_up():
                return _login_form(HTTPStatus.TOO_MANY_REQUESTS, "Too many wrong passwords. Try again in ten minutes.")
            if not hmac.compare_digest(_comparable(request.form.get("password", "")), password):
                guesses.count_one()
                return _login_form(HTTPStatus.UNAUTHORIZED, "That is not the password.")
        name = "".join(filter(str.isprintable, request.form.get("name", "")))
        session["name"] = name.strip()[:_MAX_NAME_LENGTH] or "someone"
        session.permanent = True
        return redirect("./", HTTPStatus.SEE_OTHER)

    @app.post("/api/logout")
    def log_out() -> ResponseReturnValue:
        request.get_json()  # which no other site's page can send
        session.clear()
        return {}


def _require_own_host(app: Flask, page_url: str | None) -> None:
    """On loopback, any other name is a web page that has pointed its own at this machine."""
    hosts = {*_LOOPBACK, urlsplit(page_url).hostname if page_url else "localhost"}

    @app.before_request
    def check_host() -> None:
        if urlsplit(f"//{request.host}").hostname not in hosts:
            abort(HTTPStatus.FORBIDDEN, "To reach the page by another name, set `password_file`.")


def guard(app: Flask, shore: Shore) -> None:
    config = shore.config
    if config.password_file is not None:
        _require_login(app, _read_password(Path(config.password_file)), _secret(shore))
    elif config.listen in _LOOPBACK:
        _require_own_host(app, config.page_url)


def user() -> str | None:
    return session.get("name")
