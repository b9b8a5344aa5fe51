"""One instrument's values at one time."""

import os
from typing import NamedTuple

from msgspec import Struct

from reefcast.core.flags import FAIL, Reason


def new_id() -> str:
    return os.urandom(12).hex()


class Measurement(NamedTuple):
    """A channel's value before quality control: in its variable's unit, and NaN if missing."""

    number: float
    reasons: int = 0  # `Reason` bits, from the instrument's own fault codes


class Value(Struct, frozen=True):
    """A channel's value after it."""

    value: float | None
    unit: str
    flag: int
    reasons: int = 0  # `Reason` bits
    derived: bool = False

    @property
    def good(self) -> float | None:
        """The value, unless it failed."""
        return self.value if self.flag < FAIL else None

    @property
    def is_dry(self) -> bool:
        return bool(self.reasons & Reason.OUT_OF_WATER)


class Stamp(Struct, frozen=True):
    boot: str
    monotonic_s: float  # since that boot
    utc_s: float  # the best guess, unless trusted
    trusted: bool


class Reading(Struct, frozen=True):
    id: str
    stamp: Stamp
    instrument: str
    values: dict[str, Value]  # by channel
    revision: int = 0  # how often its time has been corrected
