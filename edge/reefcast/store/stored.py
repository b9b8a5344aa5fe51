"""The records inside the database's rows. Changing one needs a new format in `schema.py`, unless it only gains a
field that has a default."""

from datetime import datetime

from msgspec import Struct, field

from reefcast.core.flags import reasons_of, words_of
from reefcast.core.reading import Value


class StoredValue(Struct, omit_defaults=True):
    value: float | None
    unit: str
    flag: int
    reasons: tuple[str, ...] = ()
    derived: bool = False

    @classmethod
    def of(cls, value: Value) -> "StoredValue":
        return cls(value.value, value.unit, value.flag, words_of(value.reasons), value.derived)

    def loaded(self) -> Value:
        return Value(self.value, self.unit, self.flag, reasons_of(self.reasons, self.flag), self.derived)


class StoredRisk(Struct):
    probability: float
    expected_at: datetime | None
    variable: str
    worst: float
    worst_case: float | None = None


class StoredEvidence(Struct):
    channel: str
    value: float
    unit: str
    time: datetime


class StoredAlert(Struct):
    name: str
    basis: str
    severity: str
    message: str
    since: datetime
    risk: StoredRisk | None = None
    reading: StoredEvidence | None = None
    worst: StoredEvidence | None = None
    unconfirmed: bool = False
    since_error_s: int = 0


class StoredEnding(Struct):
    alert: StoredAlert
    until: datetime
    withdrawn: bool


class StoredAlerts(Struct):
    series: str
    sequence: int
    active: dict[str, StoredAlert]
    suspected: dict[str, StoredAlert] = field(default_factory=dict)
    ended: list[StoredEnding] = field(default_factory=list)
    timers_s: dict[str, float] = field(default_factory=dict)
    steady_values: dict[str, float] = field(default_factory=dict)


class StoredState(Struct):
    """Under the key `memory`."""

    closed_hour: int | None
    boot: str
    trusted: bool
    model: str | None
    warnings: list[str]
    ranges: dict[str, tuple[float, float]]
    alerts: StoredAlerts
    daily_temperature: dict[int, float]
    serviced_s: float | None
    board_serial: str = ""
    unwiped_s: dict[str, float] = field(default_factory=dict)


class StoredTimeline(Struct):
    """Under the key `timeline`."""

    boot: str
    offset_s: float
    source: str


class StoredStamp(Struct):
    """Under the key `beat`: when the daemon last did anything."""

    boot: str
    monotonic_s: float
    utc_s: float
    trusted: bool
