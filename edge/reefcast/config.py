"""The buoy's configuration file."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from reefcast.alerts.rules import Rule, rules_from
from reefcast.errors import UserError
from reefcast.forecast.astronomy import BoundedPosition
from reefcast.messages import BUOY_NAME
from reefcast.mqtt_settings import Mqtt
from reefcast.presence import is_present
from reefcast.quality.layout import Layout
from reefcast.sensors.drivers import AnyInstrument
from reefcast.sensors.settings import check_instruments
from reefcast.tomlfile import Settings, read_toml

SampleMinutes = Literal[1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 30, 60]  # each divides an hour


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


class Downlink(Settings, frozen=True, kw_only=True):
    public_key_file: str


class Config(Settings, frozen=True, kw_only=True):
    buoy: str
    position: BoundedPosition | None = None
    state: str = "state"
    sample_minutes: SampleMinutes = 60
    sample_faster_in_low_oxygen: bool = True
    rtc: bool = False
    store_mb: Annotated[int, Meta(ge=1, le=100_000)] = 1000
    home_assistant: bool = False
    mqtt: Mqtt = Mqtt()
    downlink: Downlink | None = None
    alerts: Alerts = msgspec.field(default_factory=Alerts)
    instrument: Annotated[list[AnyInstrument], Meta(min_length=1, max_length=32)]

    def __post_init__(self) -> None:
        if not BUOY_NAME.fullmatch(self.buoy):
            raise ValueError(f"`buoy` is {self.buoy!r}; use up to 48 letters, digits, - and _")
        check_instruments(self.instrument)
        layout = self.layout()
        for rule in self.alerts.rule:
            rule.check_names(layout.variables)
        on_mgl = [rule.name for rule in self.alerts.rules() if any(c.variable == "do_mgl" for c in rule.when)]
        for station in layout.every_station:
            percent = station.channels.get("do_percent")
            has_mgl = "do_mgl" in station.channels or (percent == "do_percent" and "do_mgl" in layout.variables)
            if on_mgl and percent and not has_mgl:
                raise ValueError(
                    f"the alerts {', '.join(on_mgl)} could never fire, since mg/L cannot be derived from `{percent}` "
                    "without temperature and salinity; add a `do_mgl` channel, or replace them with rules on "
                    "`do_percent`"
                )

    @property
    def state_folder(self) -> Path:
        return Path(self.state)

    @property
    def period_s(self) -> float:
        return 60 * self.sample_minutes

    def layout(self) -> Layout:
        return Layout({instrument.name: instrument.layout() for instrument in self.instrument})


def load_config(path: Path, folder: Path | None = None) -> Config:
    """Paths in the file are relative to `folder`, or else to its own."""
    if not is_present(path):
        raise UserError(f"there is no {path}; write one with `reefcast init`, or name yours with --config")
    config = read_toml(path, Config)
    folder = folder or path.resolve().parent
    return msgspec.structs.replace(
        config,
        state=str(folder / config.state),
        mqtt=config.mqtt.relative_to(folder),
        downlink=config.downlink and Downlink(public_key_file=str(folder / config.downlink.public_key_file)),
        instrument=[msgspec.structs.replace(each, port=str(folder / each.port)) for each in config.instrument],
    )
