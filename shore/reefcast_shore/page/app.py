"""The page's addresses."""

import gzip
import math
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from http import HTTPStatus
from pathlib import Path
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import msgspec
from flask import Flask, Response, abort, render_template, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException

from reefcast.core.times import DAY_S
from reefcast.outlets.csv_file import rows_as_csv, series_as_csv
from reefcast.outlets.series import hourly_series, raw_rows
from reefcast_shore.archive.database import ArchiveError
from reefcast_shore.archive.tables import Record
from reefcast_shore.buoy import Buoy
from reefcast_shore.page import access, views
from reefcast_shore.page.history import history_view
from reefcast_shore.page.recent import recent_view
from reefcast_shore.page.shore import Shore, View
from reefcast_shore.style import Style

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
_TABLES: dict[str, Callable[[Record], Iterator[str]]] = {
    "hourly": lambda record: series_as_csv(hourly_series(record.readings())),
    "readings": lambda record: rows_as_csv(raw_rows(record.readings())),
    "alerts": lambda record: rows_as_csv(record.alerts()),
    "forecasts": lambda record: rows_as_csv(record.forecasts()),
}
_MODULES = sorted(path.name for path in Path(__file__).with_name("static").glob("*.js"))  # fetched all at once
_MAX_DOWNLOADS = 2  # at once, so that threads are left for the page
_MAX_PERIOD_YEARS = 30
_LATEST_S = 1 << 33


class _Acknowledgement(msgspec.Struct):
    alarms: list[str]


def _style() -> Style:
    try:
        zone = ZoneInfo(request.args.get("zone", "UTC"))
    except (ZoneInfoNotFoundError, ValueError, OSError):  # a browser may know a zone before this machine does
        zone = ZoneInfo("UTC")
    return Style(zone, "us" if request.args.get("units") == "us" else "metric")


def _period_s() -> tuple[int, int] | None:
    if "from" not in request.args and "to" not in request.args:
        return None
    start_s, end_s = (request.args.get(key, -1, type=int) for key in ("from", "to"))
    if not 0 <= start_s < end_s < _LATEST_S or end_s - start_s > _MAX_PERIOD_YEARS * 366 * DAY_S:
        abort(HTTPStatus.BAD_REQUEST, f"Choose a period of up to {_MAX_PERIOD_YEARS} years that ends after it starts.")
    return start_s, end_s


def _json(view: View) -> Response:
    response = Response(msgspec.json.encode(view), mimetype="application/json")
    if request.accept_encodings["gzip"]:
        response.data = gzip.compress(response.data, compresslevel=3)
        response.content_encoding = "gzip"
    return response


def make_app(shore: Shore) -> Flask:
    app = Flask(__name__)
    access.guard(app, shore)
    downloads = threading.Semaphore(_MAX_DOWNLOADS)

    def buoy_named(name: str) -> Buoy:
        return shore.desk.fleet.buoys.get(name) or abort(HTTPStatus.NOT_FOUND, "Nothing has been heard from this buoy.")

    @app.after_request
    def add_headers(response: Response) -> Response:
        for name, value in _HEADERS.items():
            response.headers.setdefault(name, value)
        return response

    @app.errorhandler(HTTPStatus.BAD_REQUEST)
    @app.errorhandler(HTTPStatus.FORBIDDEN)
    @app.errorhandler(HTTPStatus.NOT_FOUND)
    @app.errorhandler(HTTPStatus.TOO_MANY_REQUESTS)
    def refuse(error: HTTPException) -> ResponseReturnValue:
        return {"problem": error.description}, error.code or HTTPStatus.BAD_REQUEST

    @app.errorhandler(ArchiveError)
    def do_without_archive(_error: ArchiveError) -> ResponseReturnValue:
        return {
            "problem": "The history cannot be read: the shore's disk is full or failing."
        }, HTTPStatus.SERVICE_UNAVAILABLE

    @app.get("/")
    def page() -> str:
        return render_template("index.html", modules=_MODULES)

    @app.get("/api/fleet")
    def fleet() -> Response:
        return _json(views.shore_view(shore, access.user()) | views.fleet_view(shore, _style()))

    @app.get("/api/buoy/<name>")
    def buoy(name: str) -> Response:
        return _json(views.shore_view(shore, access.user()) | views.buoy_view(shore, buoy_named(name), _style()))

    @app.get("/api/buoy/<name>/charts")
    def charts(name: str) -> Response:
        if period_s := _period_s():
            return _json(history_view(shore, buoy_named(name), period_s, _style()))
        return _json(recent_view(shore, buoy_named(name), _style()))

    @app.get(f"/api/buoy/<name>/<any({', '.join(_TABLES)}):table>.csv")
    def download(name: str, table: str) -> Response:
        period_s = _period_s() or (-math.inf, math.inf)
        with ExitStack() as stack:
            filename = f"{buoy_named(name).name}-{table}.csv"
            if not downloads.acquire(blocking=False):
                abort(HTTPStatus.TOO_MANY_REQUESTS, "Other downloads are under way. Try again in a minute.")
            stack.callback(downloads.release)
            database = stack.enter_context(shore.archive.reading())
            text = _TABLES[table](Record(database, name, period_s, shore.may_show))
            response = Response(text, mimetype="text/csv")
            response.headers["Content-Disposition"] = f'attachment; filename="{filename}"'
            response.call_on_close(stack.pop_all().close)
            return response

    @app.post("/api/buoy/<name>/acknowledge")
    def acknowledge(name: str) -> Response:
        user = access.user() or abort(HTTPStatus.FORBIDDEN, "Without `password_file`, the page changes nothing.")
        try:  # JSON, which no other site's page can send
            alarms = msgspec.convert(request.get_json(), _Acknowledgement).alarms
        except (msgspec.ValidationError, RecursionError):
            abort(HTTPStatus.BAD_REQUEST, "Send the keys of the alarms, as `alarms`.")
        shore.desk.acknowledge(buoy_named(name).name, alarms, user)
        return _json({})

    return app
