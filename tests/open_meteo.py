"""A stand-in for Open-Meteo, after its documents, with synthetic weather that it never revises."""

import json
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from support import LocalService

COLUMNS = {
    "temperature_2m": "°C",
    "wind_speed_10m": "km/h",
    "wind_direction_10m": "°",
    "pressure_msl": "hPa",
    "shortwave_radiation": "W/m²",
    "precipitation": "mm",
    "relative_humidity_2m": "%",
}
PARAMETERS = {"latitude", "longitude", "hourly", "wind_speed_unit", "timeformat", "cell_selection", "apikey"}
PERIODS = {"/v1/forecast": ("start_hour", "end_hour"), "/v1/archive": ("start_date", "end_date")}


class OpenMeteo(LocalService):
    """`values` are (hour, column), with the wind in m/s. Set `reply` to a status and a body to answer with those."""

    def __init__(self, hours, values):
        self.by_hour = dict(zip(hours.tolist(), values.tolist()))
        self.queries = []
        self.reply = None
        self.knows_wind_units = True
        service = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                url = urlsplit(self.path)
                service.queries.append(dict(parse_qsl(url.query)))
                status, body = service.reply or service.answer(url.path, service.queries[-1])
                self.send_response(status)
                self.end_headers()
                self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        address = f"http://127.0.0.1:{self._server.server_port}"
        self.settings = f'[weather]\nurl = "{address}/v1/forecast"\nhistory_url = "{address}/v1/archive"\n'

    def answer(self, path, query):
        names = query["hourly"].split(",")
        if unknown := set(names) - COLUMNS.keys() or query.keys() - PARAMETERS - set(PERIODS[path]):
            return 400, {"error": True, "reason": f"Unknown: {unknown}"}
        first, last = (
            int(datetime.fromisoformat(query[key]).replace(tzinfo=UTC).timestamp()) // 3600 for key in PERIODS[path]
        )
        hours = range(first, last + (24 if path == "/v1/archive" else 1))
        is_unix = query.get("timeformat") == "unixtime"
        hourly = {"time": [3600 * h if is_unix else f"{datetime.fromtimestamp(3600 * h, UTC):%FT%R}" for h in hours]}
        units = {"time": "unixtime" if is_unix else "iso8601"}
        for name in names:
            slot = list(COLUMNS).index(name)
            in_ms = name == "wind_speed_10m" and query.get("wind_speed_unit") == "ms" and self.knows_wind_units
            units[name] = "m/s" if in_ms else COLUMNS[name]
            gain = 3.6 if units[name] == "km/h" else 1
            hourly[name] = [gain * self.by_hour[hour][slot] if hour in self.by_hour else None for hour in hours]
        return 200, {"latitude": 37.2, "utc_offset_seconds": 0, "hourly_units": units, "hourly": hourly}
