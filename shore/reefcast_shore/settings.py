"""The configuration of `reefcast watch`."""

from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta

from reefcast.forecast.astronomy import BoundedPosition
from reefcast.messages import BUOY_NAME
from reefcast.mqtt_settings import Mqtt
from reefcast.tomlfile import Settings, read_toml

Url = Annotated[str, Meta(pattern=r"^https?://[!-.0-~]+(/[!-~]*)?\Z")]
_PRIVATE = ("https:", "http://127.0.0.1:", "http://localhost:")


def _check_host(key: str, url: str) -> None:
    if not urlsplit(url).hostname or urlsplit(url).port == 0:
        raise ValueError(f"`{key}` needs a host, as in https://example.org/SECRET")


class Webhook(Settings, frozen=True, kw_only=True):
    url: Url
    token_file: str | None = None

    def __post_init__(self) -> None:
        _check_host("url", self.url)
        if self.token_file and not self.url.startswith(_PRIVATE):
            raise ValueError("a token would be sent in clear; use an https `url`")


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
    retired: list[str] = []  # buoys that are no longer expected
    heartbeat_url: Url | None = None
    mqtt: Mqtt = Mqtt()
    webhook: Webhook | None = None
    weather: WeatherService | None = None
    positions: dict[str, BoundedPosition] = {}  # by buoy

    def __post_init__(self) -> None:
        if self.heartbeat_url:
            _check_host("heartbeat_url", self.heartbeat_url)
        if self.weather and not self.positions:
            raise ValueError("[weather] needs [positions], with a line such as buoy1 = [37.22, -76.39] for each buoy")
        if odd := [name for name in self.positions if not BUOY_NAME.fullmatch(name)]:
            raise ValueError(f"{odd[0]!r} in [positions] is not a buoy's name; use the `buoy` of its configuration")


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
        config, state=str(folder / config.state), mqtt=config.mqtt.relative_to(folder), webhook=hook, weather=weather
    )
