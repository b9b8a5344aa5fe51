"""The MQTT payloads. `python -m reefcast.messages FOLDER` writes their JSON Schemas.

An older `watch` rejects a whole message that has a value it does not know. So add fields, and never values.
"""

import re
import sys
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import Annotated, ClassVar, Literal, cast

import msgspec
import numpy as np
from msgspec import Meta, Struct

from reefcast.alerts.rules import Rule
from reefcast.core.alert import Severity
from reefcast.core.flags import reasons_of, words_of
from reefcast.core.reading import Reading, Value, new_id
from reefcast.core.series import HISTORY_HOURS, HORIZON_HOURS, HourlySeries
from reefcast.core.times import HOUR_S, moment
from reefcast.core.weather import WEATHER

BUOY_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,47}")  # safe in a topic, a client id and a page
Time = Annotated[datetime, Meta(tz=True)]
Flag = Literal[1, 2, 3, 4, 9]


def topic(buoy: str, kind: str) -> str:
    return f"reefcast/{buoy}/{kind}"


class Message(Struct, kw_only=True):
    schema: Literal[1] = 1
    buoy: str
    id: str = msgspec.field(default_factory=new_id)
    time_trusted: bool

    kind: ClassVar[str]


class WireValue(Struct, frozen=True, omit_defaults=True):
    """`flag` is QARTOD's: 1 pass, 2 not evaluated, 3 suspect, 4 fail, 9 missing."""

    value: float | None
    unit: str
    flag: Flag
    reasons: tuple[str, ...] = ()
    derived: bool = False

    @classmethod
    def of(cls, value: Value) -> "WireValue":
        return cls(value.value, value.unit, cast(Flag, value.flag), words_of(value.reasons), value.derived)

    def received(self) -> Value:
        return Value(self.value, self.unit, self.flag, reasons_of(self.reasons, self.flag), self.derived)


class Observation(Message, kw_only=True):
    """One sample from one instrument. It is sent again, under the same `reading_id`, if its time is corrected."""

    kind = "observation"
    reading_id: str
    revision: Annotated[int, Meta(ge=0, le=1 << 30)]
    time: Time
    instrument: str
    values: dict[str, WireValue]
    sequence: int | None = None

    @classmethod
    def of(cls, reading: Reading, buoy: str, sequence: int) -> "Observation":
        return cls(
            buoy=buoy,
            reading_id=reading.id,
            revision=reading.revision,
            time=moment(reading.stamp.utc_s),
            time_trusted=reading.stamp.trusted,
            instrument=reading.instrument,
            values={name: WireValue.of(value) for name, value in reading.values.items()},
            sequence=sequence,
        )

    def received_values(self) -> dict[str, Value]:
        return {name: value.received() for name, value in self.values.items()}


Day = Annotated[list[float], Meta(min_length=HORIZON_HOURS, max_length=HORIZON_HOURS)]


class WireExtreme(Struct):
    """The lowest or highest hourly value of the next 24. Nine in ten lie between `lower` and `upper`.

    Four in five come within `give_or_take_h` of `expected_at`.
    """

    value: float
    lower: float
    upper: float
    expected_at: Time
    give_or_take_h: int


class VariableForecast(Struct, omit_defaults=True):
    """`lower` and `upper` are the 90 % band. `naive_share` is above 0 while the naive forecast has done better.

    `weather_share` is how far the weather is followed, which is as far as it has proved to help.
    A share of 0 is left out.
    """

    unit: str
    value: Day
    lower: Day
    upper: Day
    low: WireExtreme | None = None
    high: WireExtreme | None = None
    naive_share: Annotated[float, Meta(ge=0, le=1)] = 0
    weather_share: Annotated[float, Meta(ge=0, le=1)] = 0


class History(Struct):
    """The hourly values that a forecast was made from, oldest first and ending at `issued_at`."""

    unit: str
    value: Annotated[list[float | None], Meta(min_length=HISTORY_HOURS, max_length=HISTORY_HOURS)]
    flag: Annotated[list[Flag], Meta(min_length=HISTORY_HOURS, max_length=HISTORY_HOURS)]


class WireRisk(Struct):
    """The chance that a rule fires in the next 24 hours, and when.

    `worst` is the forecast low or high of its first variable. One day in twenty goes past `worst_case`.
    """

    probability: Annotated[float, Meta(ge=0, le=1)]
    expected_at: Time | None
    variable: str
    worst: float
    worst_case: float | None = None


class Forecast(Message, kw_only=True):
    """`weather` is what it was made with: a `forecast`, or only the past from the `mast`. Otherwise it says why not:
    the buoy has `none`, or a `stale` one, or it is `unused` by this model or has too many gaps."""

    kind = "forecast"
    issued_at: Time
    valid_at: Annotated[list[Time], Meta(min_length=HORIZON_HOURS, max_length=HORIZON_HOURS)]
    model: str
    variables: dict[str, VariableForecast]
    history: dict[str, History]
    risks: dict[str, WireRisk]
    sequence: int | None = None
    weather: str = "none"


class WireEvidence(Struct, frozen=True):
    """One value behind an alert."""

    channel: str
    value: float
    unit: str
    time: Time


class WireAlert(Struct):
    """`name` and `since` together identify one raising of an alert. `reading` is the latest value behind it."""

    name: str
    basis: Literal["observed", "forecast", "sensor"]
    severity: Severity
    message: str
    since: Time
    risk: WireRisk | None = None
    reading: WireEvidence | None = None
    worst: WireEvidence | None = None
    unconfirmed: bool = False
    since_error_s: int = 0  # to add to `since`, if the clock has been corrected meanwhile


class WireEndedAlert(Struct):
    """`withdrawn` means that its rule or sensor left the configuration, and not that the water recovered."""

    alert: WireAlert
    until: Time
    withdrawn: bool = False


class Threshold(Struct):
    """One condition of a rule, which fires once all its conditions have held for `hours`."""

    rule: str
    severity: Severity
    variable: str
    value: float
    side: Literal["below", "above"] | None = None
    hours: int = 1


def thresholds_of(rules: Iterable[Rule]) -> list[Threshold]:
    return [
        Threshold(
            rule.name, rule.severity, c.variable, c.threshold, "above" if c.below is None else "below", rule.hours
        )
        for rule in rules
        for c in rule.when
    ]


class AlertSet(Message, kw_only=True):
    """Every active alert. The highest `sequence` of a `series` is current; a new database starts a new series."""

    kind = "alert"
    series: str
    sequence: int
    time: Time
    active: list[WireAlert]
    thresholds: list[Threshold]
    ended: list[WireEndedAlert] | None = None


class Sensor(Struct):
    latest: WireValue | None
    good_age_s: int | None
    error: str | None


class WireHeatStress(Struct):
    """An analogue of NOAA Coral Reef Watch's satellite product, from `days` of the last 84."""

    hotspot: float | None
    dhw: float
    level: str | None
    days: int
    note: str = "From this buoy's daily means: an analogue of NOAA's satellite product, not the official figure."


class Configuration(Struct):
    """The one in force: the `local` file, one `sent` from the shore, or such a one on `trial`."""

    source: Literal["local", "sent", "trial"]
    sha256: str  # the first 8 digits of its file's
    note: str | None = None  # why the last one that was sent is not in force


class Health(Message, kw_only=True):
    """`skill` is the model's recent RMSE over the naive forecast's; `outlook` is each forecast low and high."""

    kind = "health"
    time: Time
    clock: Literal["ntp", "gps", "rtc", "untrusted"]
    sensors: dict[str, Sensor]
    battery_v: float | None
    alerts: list[str]
    model: str | None
    model_warnings: list[str]
    skill: dict[str, float]
    outlook: dict[str, tuple[float, float]]
    coral: WireHeatStress | None
    backlog: int
    drops: dict[str, int]
    uplink_error: str | None
    store_error: str | None
    disk_free_mb: int
    in_service: bool
    days_since_service: float | None
    system: str
    # The alert set again, in case its topic is refused. `run` changes at each start of the daemon.
    active: list[WireAlert] | None = None
    series: str | None = None
    sequence: int | None = None
    run: str | None = None
    installed_model: str | None = None  # `model` is the one that made the last forecast
    configuration: Configuration | None = None
    visit: str | None = None  # an id, which each `service start` changes
    takes_commands: bool = False
    refused_commands: dict[str, int] = {}  # by cause

    def losses(self) -> dict[str, int]:
        """The drops that matter. An old `health` gives way to each new one, and nothing is lost by that."""
        return {kind: count for kind, count in self.drops.items() if kind != "superseded_health"}


WEATHER_HOURS = 43  # so that it reaches a day ahead for 18 hours, in under 2 kB
MAX_WEATHER_BYTES = 4000


class Weather(Message, kw_only=True):
    """To the buoy. `values` are hourly, from the top of the hour of `fetched_at`, in the plain weather CSV's units."""

    kind = "weather"
    fetched_at: Time
    credit: Annotated[str, Meta(max_length=100)] = ""
    values: dict[str, Annotated[list[int | float | None], Meta(max_length=WEATHER_HOURS)]]

    def __post_init__(self) -> None:
        for name in self.values.keys() & WEATHER.keys():
            variable = WEATHER[name]
            low, high = variable.possible
            if any(value is not None and not low <= value <= high for value in self.values[name]):
                raise ValueError(f"{name} is not within {low:g} to {high:g} {variable.unit}")

    @classmethod
    def of(cls, buoy: str, fetched_s: float, series: HourlySeries, credit: str) -> "Weather":
        table = np.full((WEATHER_HOURS, len(WEATHER)), np.nan)
        table[series.hours - int(fetched_s // HOUR_S)] = series.values
        values = {
            name: [None if np.isnan(value) else round(value, variable.decimals or None) for value in column.tolist()]
            for (name, variable), column in zip(WEATHER.items(), table.T)
            if not np.isnan(column).all()
        }
        return cls(buoy=buoy, time_trusted=True, fetched_at=moment(fetched_s), credit=credit, values=values)

    @property
    def first_hour(self) -> int:
        return int(self.fetched_at.timestamp() // HOUR_S)

    def series(self) -> HourlySeries:
        table = np.full((WEATHER_HOURS, len(WEATHER)), np.nan)
        for slot, name in enumerate(WEATHER):
            column = self.values.get(name, [])
            table[: len(column), slot] = column
        return HourlySeries(self.first_hour + np.arange(WEATHER_HOURS), table)


def decode_weather(payload: bytes, buoy: str, now_s: float) -> Weather:
    """Raises `ValueError` unless it is sound weather for that buoy."""
    if len(payload) > MAX_WEATHER_BYTES:
        raise ValueError(f"it is over {MAX_WEATHER_BYTES} bytes")
    try:
        message = msgspec.json.decode(payload, type=Weather)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if message.buoy != buoy:
        raise ValueError("it is for another buoy")
    if message.fetched_at.timestamp() > now_s + HOUR_S:
        raise ValueError("it is dated in the future; check the shore's clock")
    return message


MESSAGES = {kind.kind: kind for kind in (Observation, Forecast, AlertSet, Health)}  # from a buoy
SCHEMAS = MESSAGES | {Weather.kind: Weather}


def schema_of(kind: str) -> bytes:
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema"} | msgspec.json.schema(SCHEMAS[kind])
    text = msgspec.json.encode(schema).replace(b"Wire", b"")  # to a subscriber, there is no other kind
    return msgspec.json.format(text, indent=1) + b"\n"


if __name__ == "__main__":
    for name in SCHEMAS:
        Path(sys.argv[1], f"{name}.json").write_bytes(schema_of(name))
