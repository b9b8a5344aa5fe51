"""An alert, and what it carries."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

Severity = Literal["watch", "alarm"]
Basis = Literal["observed", "forecast", "sensor"]


class Risk(Struct, frozen=True):
    """What a forecast says of one rule."""

    probability: float  # that it fires within the horizon
    expected_at: datetime | None
    variable: str  # the rule's first
    worst: float  # that variable's likely low, or its high
    worst_case: float | None = None  # one day in twenty goes further


class Evidence(Struct, frozen=True):
    """One value behind an alert."""

    channel: str
    value: float
    unit: str
    time: datetime


class Alert(Struct):
    """`name` and `since` together identify one raising."""

    name: str
    basis: Basis
    severity: Severity
    message: str
    since: datetime
    risk: Risk | None = None
    reading: Evidence | None = None  # the latest
    worst: Evidence | None = None
    unconfirmed: bool = False
    since_error_s: int = 0  # to add to `since`, if the clock has been corrected meanwhile


class EndedAlert(Struct):
    alert: Alert
    until: datetime
    withdrawn: bool = False  # its rule or sensor left the configuration; the water may not have recovered
