"""What quality control says of a value: its reasons, and the QARTOD flag that sums them up."""

from collections.abc import Iterable
from enum import IntFlag, auto
from functools import cache

import numpy as np

from reefcast.core.arrays import Array

PASS = 1
NOT_EVALUATED = 2
SUSPECT = 3
FAIL = 4
MISSING = 9


class Reason(IntFlag):
    """Only the names are stored and published, so the order is free."""

    UNCOMPARED = auto()  # no recent reading to compare with
    UNUSUAL = auto()
    STEP = auto()
    RATE_OF_CHANGE = auto()
    FLAT_LINE = auto()
    OXYGEN_MISMATCH = auto()
    INSTRUMENT_WARNING = auto()
    GROSS_RANGE = auto()
    SPIKE = auto()
    FROZEN = auto()
    OUT_OF_WATER = auto()
    SENSOR_FAULT_OR_ANOXIA = auto()
    INSTRUMENT_FAULT = auto()
    UNCOMPENSATED = auto()
    SERVICE = auto()


SUSPICIOUS = int(
    Reason.UNUSUAL
    | Reason.STEP
    | Reason.RATE_OF_CHANGE
    | Reason.FLAT_LINE
    | Reason.OXYGEN_MISMATCH
    | Reason.INSTRUMENT_WARNING
)
FAILING = int(
    Reason.GROSS_RANGE
    | Reason.SPIKE
    | Reason.FROZEN
    | Reason.OUT_OF_WATER
    | Reason.SENSOR_FAULT_OR_ANOXIA
    | Reason.INSTRUMENT_FAULT
    | Reason.UNCOMPENSATED
    | Reason.SERVICE
)


def flags_of(values: Array, reasons: Array) -> Array:
    """The flag of each value, from its `Reason` bits. All three have one shape."""
    flags = np.where(reasons & Reason.UNCOMPARED, NOT_EVALUATED, PASS)
    flags = np.where(reasons & SUSPICIOUS, SUSPECT, flags)
    flags = np.where(reasons & FAILING, FAIL, flags)
    return np.where(np.isnan(values), MISSING, flags)


@cache
def words_of(reasons: int) -> tuple[str, ...]:
    return tuple(str(reason.name).lower() for reason in Reason(reasons))


def reasons_of(words: Iterable[str], flag: int) -> int:
    """A newer buoy may fail a value for a reason that is unknown here. It must stay failed."""
    reasons = 0
    for word in words:
        reasons |= Reason.__members__.get(word.upper(), 0)
    if flag == FAIL and not reasons & FAILING:
        reasons |= Reason.INSTRUMENT_FAULT
    return int(reasons)
