"""Open-Meteo's Forecast and Historical Weather APIs, by their documents at open-meteo.com/en/docs.

They give sunlight and rain for the hour before each time, as we keep them, so no value is moved.
"""

from contextlib import suppress
from datetime import date
from http import HTTPStatus
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import msgspec
import numpy as np

from reefcast.core.series import HourlySeries
from reefcast.core.times import HOUR_S, hour_moment
from reefcast.core.weather import WEATHER, only_possible
from reefcast.errors import UserError
from reefcast.forecast.astronomy import Position
from reefcast_shore.settings import WeatherService
from reefcast_shore.web_request import NoAnswerError, UnreachableError, request

CREDIT = "Weather data by Open-Meteo.com, CC BY 4.0"
_NAMES = {
    "air_temperature": "temperature_2m",
    "wind_speed": "wind_speed_10m",
    "wind_direction": "wind_direction_10m",
    "pressure": "pressure_msl",
    "sunlight": "shortwave_radiation",
    "rain": "precipitation",  # their `rain` leaves out showers
    "humidity": "relative_humidity_2m",
}
_POSITION_DECIMALS = 2  # a kilometre: finer than any weather model, and too coarse to find a buoy by
_TIMEOUT_S = 60.0  # a year of hours is slow to come
_MAX_REPLY_BYTES = 4 << 20
_MAX_REASON_LENGTH = 200


class LimitError(UserError):
    """The service wants fewer requests."""


class _Reply(msgspec.Struct):
    hourly: dict[str, list[float | None]]
    hourly_units: dict[str, str]


class _Refusal(msgspec.Struct):
    reason: str


def forecast(service: WeatherService, position: Position, first_hour: int, last_hour: int) -> HourlySeries:
    start, end = (f"{hour_moment(hour):%Y-%m-%dT%H:%M}" for hour in (first_hour, last_hour))
    url = service.url or _usual_url(service, "api.open-meteo.com/v1/forecast")
    return _fetch(service, url, position, {"start_hour": start, "end_hour": end})


def history(service: WeatherService, position: Position, first: date, last: date) -> HourlySeries:
    if service.url and not service.history_url:
        raise UserError("[weather] has its own `url`; give it a `history_url` too, so that nothing is sent elsewhere")
    url = service.history_url or _usual_url(service, "archive-api.open-meteo.com/v1/archive")
    return _fetch(service, url, position, {"start_date": first.isoformat(), "end_date": last.isoformat()})


def _usual_url(service: WeatherService, address: str) -> str:
    return f"https://customer-{address}" if service.key_file else f"https://{address}"


def _fetch(service: WeatherService, url: str, position: Position, period: dict[str, str]) -> HourlySeries:
    where = f"the weather service at {urlsplit(url).hostname}"
    latitude, longitude = (f"{degrees:.{_POSITION_DECIMALS}f}" for degrees in position)
    query = {"latitude": latitude, "longitude": longitude, "hourly": ",".join(_NAMES.values()), **period}
    query |= {"wind_speed_unit": "ms", "timeformat": "unixtime", "cell_selection": "nearest"}
    try:
        if service.key_file:
            query["apikey"] = Path(service.key_file).read_text("utf-8-sig").strip()
        address = f"{url}{'&' if '?' in url else '?'}{urlencode(query, safe=',:')}"
        answer = request("GET", address, None, {}, _MAX_REPLY_BYTES, _TIMEOUT_S)
    except (UnreachableError, NoAnswerError) as error:
        raise UserError(f"cannot reach {where} ({error}); check the network, and [weather]") from error
    except (OSError, UnicodeError) as error:
        raise UserError(f"cannot read the weather's `key_file` ({error}); check it") from error
    if answer.status != HTTPStatus.OK:
        problem = f"{where} answered {answer.status}{_reason_in(answer.body, query.get('apikey'))}"
        raise LimitError(problem) if answer.status == HTTPStatus.TOO_MANY_REQUESTS else UserError(problem)
    try:
        return _series_in(msgspec.json.decode(answer.body, type=_Reply))
    except (ValueError, KeyError, RecursionError, UserError) as error:
        raise UserError(f"{where} sent no usable weather ({error}); check the address in [weather]") from error


def _reason_in(body: bytes, key: str | None) -> str:
    with suppress(ValueError, RecursionError):
        reason = msgspec.json.decode(body, type=_Refusal).reason
        return f": {(reason.replace(key, 'KEY') if key else reason)[:_MAX_REASON_LENGTH]!r}"
    return "; check [weather]"


def _series_in(reply: _Reply) -> HourlySeries:
    hours = np.array(reply.hourly["time"], float) / HOUR_S
    if not ((hours % 1 == 0).all() and (np.diff(hours) > 0).all()):
        raise ValueError("its times are not whole hours of UTC, in order")
    values = np.full((len(hours), len(WEATHER)), np.nan)
    for slot, (name, variable) in enumerate(WEATHER.items()):
        given = np.array(reply.hourly.get(_NAMES[name], []), float)
        if not np.isnan(given).all():
            gain, offset = variable.conversion_from(reply.hourly_units[_NAMES[name]])
            values[:, slot] = given * gain + offset
    return HourlySeries(hours.astype(np.int64), only_possible(values))
