"""What a driver is. Drivers report what the instrument said; later stages convert, check and derive."""

import math
import re
from collections.abc import Mapping
from typing import Generic, NamedTuple, TypeVar

from reefcast.core.flags import Reason
from reefcast.sensors.port import Port
from reefcast.sensors.settings import InstrumentSettings

Kind = TypeVar("Kind", bound=InstrumentSettings)
NUMBER = re.compile(rb"[-+]?(\d{1,12}\.?\d{0,17}|\.\d{1,17})([eE][-+]?\d{1,2})?")


class Raw(NamedTuple):
    """What an instrument said of one channel."""

    value: float
    unit: str = ""  # if the instrument states one
    reason: int = 0  # `Reason` bits from the instrument's own fault codes


def fault(value: float = math.nan) -> Raw:
    return Raw(value, reason=Reason.INSTRUMENT_FAULT)


class GpsFix(NamedTuple):
    utc_s: float
    arrived_s: float  # by `time.monotonic`


class Request(NamedTuple):
    latest_values: Mapping[str, float]  # the buoy's current good values, by channel
    wipe: bool = False


class Driver(Generic[Kind]):
    """One is made each time the port opens, so set-up is redone after a replug."""

    def __init__(self, settings: Kind, port: Port) -> None:
        self.settings = settings
        self.port = port
        self.channels = settings.channels
        self.gps_fix: GpsFix | None = None
        self.wiped = False  # in the last sample

    def sample(self, request: Request) -> dict[str, Raw]:
        """Values by channel name; a missing one is left out. Raises `InstrumentError`."""
        raise NotImplementedError

    def other_readings(self) -> dict[str, dict[str, Raw]]:
        """For `probe`: what the last sample would have been under other settings, by the advice to change to them."""
        return {}
