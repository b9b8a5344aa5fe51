"""What the daemon and its worker say to each other: a line of JSON each way."""

import msgspec

from reefcast.forecast.astronomy import Position


class Request(msgspec.Struct):
    path: str
    past: bytes  # float32 (hour, variable)
    hour: int | None  # None when the clock is not trusted
    position: Position | None
    has_weather: bool = False


class Reply(msgspec.Struct):
    error: str | None = None
    label: str = ""
    warnings: list[str] = []
    arrays: bytes = b""  # float32 (row, lead, variable): the value, below, above, and then the error scenarios
    extremes: bytes = b""
    weather_start: list[bytes] = []  # float32
