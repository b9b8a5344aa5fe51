"""The configuration of `reefcast watch`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal, get_args
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo, available_timezones

import msgspec
from msgspec import Meta, field

from reefcast.forecast.astronomy import BoundedPosition
from reefcast.messages import BUOY_NAME
from reefcast.mqtt_settings import Mqtt
from reefcast.tomlfile import Settings, read_toml
from reefcast_shore.style import Style, Units

Url = Annotated[str, Meta(pattern=r"^https?://[!-.0-~]+(/[!-~]*)?\Z")]
NoticeSeverity = Literal["alarm", "watch", "upkeep"]
_PRIVATE = ("https:", "http://127.0.0.1:", "http://localhost:")


def _check_host(key: str, url: str) -> None:
    if not urlsplit(url).hostname or urlsplit(url).port == 0:
        raise ValueError(f"`{key}` needs a host, as in https://example.org/SECRET")


def _check_buoy_names(where: str, names: Iterable[str]) -> None:
    if odd := [name for name in names if not BUOY_NAME.fullmatch(name)]:
        raise ValueError(f"{odd[0]!r} in {where} is not a buoy's name; use the `buoy` of its configuration")


class Webhook(Settings, frozen=True, kw_only=True):
    url: Url
    token_file: str | None = None

    def __post_init__(self) -> None:
        _check_host("url", self.url)
        if self.token_file and not self.url.startswith(_PRIVATE):
            raise ValueError("a token would be sent in clear; use an https `url`")


class Person(Settings, frozen=True, kw_only=True):
    """Who is told what, and in which words."""

    name: Annotated[str, Meta(pattern=r"^\S([^\x00-\x1f]{0,38}\S)?\Z")]
    buoys: Annotated[list[str], Meta(min_length=1)] | None = None  # None is all
    severities: list[NoticeSeverity] = field(default_factory=lambda: list(get_args(NoticeSeverity)))
    time_zone: str | None = None
    units: Units = "metric"
    repeat_after_minutes: Annotated[float, Meta(gt=0, le=240)] | None = None
    escalate_to: str | None = None

    def __post_init__(self) -> None:
        if self.time_zone is not None and self.time_zone not in available_timezones():
            raise ValueError(f'`time_zone` {self.time_zone!r} is unknown; give a name such as "America/New_York"')
        if self.escalate_to and not self.repeat_after_minutes:
            raise ValueError("`escalate_to` follows the repeats, so it needs `repeat_after_minutes`, such as 5")
        _check_buoy_names("`buoys`", self.buoys or [])

    @property
    def style(self) -> Style:
        return Style(ZoneInfo(self.time_zone) if self.time_zone else None, self.units)

    def looks_after(self, buoy: str) -> bool:
        return self.buoys is None or buoy in self.buoys


class Recipient(Person, frozen=True, kw_only=True):
    urls: Annotated[list[str], Meta(min_length=1, max_length=10)]  # Apprise's


class WeatherService(Settings, frozen=True, kw_only=True):
    """With no address, Open-Meteo's: its customers' if there is a key."""

    url: Url | None = None
    history_url: Url | None = None
    key_file: str | None = None

    def __post_init__(self) -> None:
        for key, url in {"url": self.url, "history_url": self.history_url}.items():
            if url:
                _check_host(key, url)
            if url and self.key_file and not url.startswith(_PRIVATE):
                raise ValueError(f"the key would be sent in clear; use an https `{key}`")


class WatchConfig(Settings, frozen=True, kw_only=True):
    state: str = "watch-state"
    listen: str = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65535)] = 8080
    password_file: str | None = None
    page_url: Url | None = None  # where a phone finds the page
    archive_mb: Annotated[int, Meta(ge=1)] = 4000
    clean_every_days: Annotated[int, Meta(ge=0)] = 21  # 0 for no reminder
    retired: list[str] = []  # buoys that are no longer expected
    heartbeat_url: Url | None = None
    mqtt: Mqtt = Mqtt()
    webhook: Webhook | None = None
    recipient: Annotated[list[Recipient], Meta(max_length=200)] = []
    weather: WeatherService | None = None
    positions: dict[str, BoundedPosition] = {}  # by buoy

    def __post_init__(self) -> None:
        if self.heartbeat_url:
            _check_host("heartbeat_url", self.heartbeat_url)
        if self.weather and not self.positions:
            raise ValueError("[weather] needs [positions], with a line such as buoy1 = [37.22, -76.39] for each buoy")
        if self.page_url:
            _check_host("page_url", self.page_url)
        _check_buoy_names("[positions]", self.positions)
        names = [each.name for each in self.recipient]
        for each in self.recipient:
            if names.count(each.name) > 1:
                raise ValueError(f"two recipients are named {each.name!r}; one can have several `urls`")
            if each.escalate_to is not None and each.escalate_to not in set(names) - {each.name}:
                raise ValueError(f"`escalate_to` of {each.name!r} must be the `name` of another [[recipient]]")


def load_watch_config(path: Path | None) -> WatchConfig:
    if path is None:
        return WatchConfig()
    config = read_toml(path, WatchConfig)
    folder = path.resolve().parent
    hook = config.webhook
    if hook and hook.token_file:
        hook = msgspec.structs.replace(hook, token_file=str(folder / hook.token_file))
    weather = config.weather
    if weather and weather.key_file:
        weather = msgspec.structs.replace(weather, key_file=str(folder / weather.key_file))
    return msgspec.structs.replace(
        config,
        state=str(folder / config.state),
        password_file=None if config.password_file is None else str(folder / config.password_file),
        mqtt=config.mqtt.relative_to(folder),
        webhook=hook,
        weather=weather,
    )
