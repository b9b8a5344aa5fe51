"""The buoy's configuration file."""

import ipaddress
import os
import re
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from reefcast.alerts.rules import Rule, rules_from
from reefcast.errors import UserError
from reefcast.quality.derive import with_derived
from reefcast.quality.stations import measured_names, stations_of
from reefcast.sensors.settings import Instrument, check_instruments
from reefcast.tomlfile import Settings, read_toml

BUOY_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,47}")  # safe in a topic, a client id and a page


class Mqtt(Settings, frozen=True, kw_only=True):
    host: Annotated[str, Meta(min_length=1)] = "localhost"
    port: Annotated[int, Meta(ge=1, le=65535)] | None = None
    protocol: Literal["5", "3.1.1"] = "5"
    keepalive_s: Annotated[int, Meta(ge=1, le=3600)] = 120
    tls: bool = False
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None
    username: str | None = None
    password_file: str | None = None
    allow_cleartext_password: bool = False

    def __post_init__(self) -> None:
        if (self.ca_file or self.cert_file or self.key_file) and not self.tls:
            raise ValueError("certificates are given, so set `tls = true`")
        if self.username and not (self.tls or self.allow_cleartext_password or _is_loopback(self.host)):
            raise ValueError(
                f"the password would cross the network to {self.host} in clear; "
                "set `tls = true`, or `allow_cleartext_password = true`"
            )
        if self.password_file and not self.username:
            raise ValueError("`password_file` needs a `username`")

    def password(self) -> str | None:
        """From `password_file`, or else from the systemd credential `mqtt-password`."""
        credentials = os.environ.get("CREDENTIALS_DIRECTORY")
        path = self.password_file or (credentials and Path(credentials, "mqtt-password"))
        return Path(path).read_text("utf-8-sig").strip("\r\n") if path else None

    def relative_to(self, folder: Path) -> "Mqtt":
        keys = ("ca_file", "cert_file", "key_file", "password_file")
        return msgspec.structs.replace(self, **{k: str(folder / getattr(self, k)) for k in keys if getattr(self, k)})


class Alerts(Settings, frozen=True, kw_only=True):
    presets: list[str] = []
    rule: list[Rule] = []
    off: list[str] = []
    max_monthly_mean: Annotated[float, Meta(ge=15, le=36)] | None = None

    def __post_init__(self) -> None:
        if "coral" in self.presets and self.max_monthly_mean is None:
            raise ValueError("the coral preset needs the site's `max_monthly_mean` in °C")
        self.rules()

    def rules(self) -> list[Rule]:
        return rules_from(self.presets, self.rule, self.off)


class Config(Settings, frozen=True, kw_only=True):
    buoy: str
    position: tuple[Annotated[float, Meta(ge=-90, le=90)], Annotated[float, Meta(ge=-180, le=180)]] | None = None
    state: str = "state"
    sample_minutes: Literal[1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 30, 60] = 60
    sample_faster_in_low_oxygen: bool = True
    rtc: bool = False
    store_mb: Annotated[int, Meta(ge=1, le=100_000)] = 1000
    home_assistant: bool = False
    mqtt: Mqtt = Mqtt()
    alerts: Alerts = msgspec.field(default_factory=Alerts)
    instrument: Annotated[list[Instrument], Meta(min_length=1, max_length=32)]

    def __post_init__(self) -> None:
        if not BUOY_NAME.fullmatch(self.buoy):
            raise ValueError(f"`buoy` is {self.buoy!r}; use up to 48 letters, digits, - and _")
        check_instruments(self.instrument)
        measured = measured_names(self.instrument)
        stations = [station.channels for each in self.instrument for station in stations_of(each, measured)]
        for rule in self.alerts.rule:
            rule.check_names({name for station in stations for name in station.values()})
        on_mgl = [rule.name for rule in self.alerts.rules() if any(c.variable == "do_mgl" for c in rule.when)]
        for station in stations:
            percent = station.get("do_percent")
            has_mgl = "do_mgl" in station or (percent == "do_percent" and "do_mgl" in with_derived(measured))
            if on_mgl and percent and not has_mgl:
                raise ValueError(
                    f"the alerts {', '.join(on_mgl)} could never fire, since mg/L cannot be derived from `{percent}` "
                    "without temperature and salinity; add a `do_mgl` channel, or replace them with rules on "
                    "`do_percent`"
                )

    @property
    def state_folder(self) -> Path:
        return Path(self.state)


def load_config(path: Path) -> Config:
    """Paths in the file are relative to its folder."""
    if not path.exists():
        raise UserError(f"there is no {path}; write one with `reefcast init`, or name yours with --config")
    config, folder = read_toml(path, Config), path.resolve().parent
    return msgspec.structs.replace(
        config,
        state=str(folder / config.state),
        mqtt=config.mqtt.relative_to(folder),
        instrument=[msgspec.structs.replace(each, port=str(folder / each.port)) for each in config.instrument],
    )


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
