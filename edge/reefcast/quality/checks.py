"""QARTOD-style checks of one instrument's readings. Each looks only backwards, so none sees the future."""

from enum import IntFlag, auto
from typing import NamedTuple

import numpy as np

from reefcast.quality.dry import out_of_water
from reefcast.quality.runs import latched, previous
from reefcast.seawater import oxygen_solubility_mgl
from reefcast.variables import DO_MGL, DO_PERCENT, HOUR_S, SALINITY, TEMPERATURE, TIDE, Array

PASS, NOT_EVALUATED, SUSPECT, FAIL, MISSING = 1, 2, 3, 4, 9
FLAT_S = 6 * HOUR_S
LOOKBACK_S = FLAT_S + 3 * HOUR_S  # no check needs older readings than this
_NEIGHBOUR_S = 3 * HOUR_S


class Reason(IntFlag):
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


class Limits(NamedTuple):
    fail: tuple[float, float]
    suspect: tuple[float, float]
    step: float
    spike: float
    per_hour: float
    flat: float


# Wide on purpose: ocean limits would reject the freshets and hypoxia that growers need to hear about.
LIMITS = (
    Limits((-5, 45), (-2, 38), 3, 8, 5, 0.005),
    Limits((0, 70), (0, 42), 6, 15, 12, 0.005),
    Limits((-2, 2), (-0.3, 0.3), 0.1, 0.3, np.inf, 0),
    Limits((-20, 200), (-10, 100), 0.5, 1.5, 2, 0.001),
    Limits((-5, 500), (0, 250), 40, 100, 60, 0.05),
    Limits((-0.5, 50), (0, 20), 3, 8, 5, 0.005),
    Limits((2, 12), (6, 9.5), 0.4, 1, 0.6, 0.005),
)
_LOWEST, _HIGHEST = np.array([limits.fail for limits in LIMITS]).T
_CAN_FREEZE = np.array([limits.flat > 0 for limits in LIMITS])
_BREATHABLE = {DO_PERCENT: 35.0, DO_MGL: 3.0}


def implausible(values: Array) -> Array:
    outside: Array = (values < _LOWEST) | (values > _HIGHEST)
    return outside


def flags_of(values: Array, reasons: Array) -> Array:
    flags = np.where(reasons & Reason.UNCOMPARED, NOT_EVALUATED, PASS)
    flags = np.where(reasons & SUSPICIOUS, SUSPECT, flags)
    flags = np.where(reasons & FAILING, FAIL, flags)
    return np.where(np.isnan(values), MISSING, flags)


def usable(values: Array, reasons: Array) -> Array:
    """Failed values become NaN; suspect ones are used."""
    return np.where(reasons & FAILING, np.nan, values)


def check(
    times_s: Array, values: Array, known: Array | None = None, depth_m: Array | None = None, settled: int = 0
) -> Array:
    """The `Reason` bits of each value, for rows in time order.

    `known` holds the bits that are already established: instrument faults, and the verdicts on the first
    `settled` rows, which let a fault that began before them go on. `depth_m` is the sonde's, if that is not the tide.
    """
    reasons = np.zeros(values.shape, np.int64) if known is None else known.copy()
    reasons[implausible(values)] |= Reason.GROSS_RANGE
    sensed = np.where(reasons & (Reason.INSTRUMENT_FAULT | Reason.SERVICE), np.nan, values)
    depth_m = sensed[:, TIDE] if depth_m is None else depth_m
    dry = out_of_water(times_s, sensed, depth_m, reasons[:settled, SALINITY] & Reason.OUT_OF_WATER > 0)
    reasons[dry] |= Reason.OUT_OF_WATER
    # Air is left out, so that the first wet reading is compared with the last.
    sound = np.where(reasons & (Reason.GROSS_RANGE | Reason.OUT_OF_WATER), np.nan, sensed)
    for variable, limits in enumerate(LIMITS):
        rows = np.flatnonzero(~np.isnan(sound[:, variable]))
        if rows.size:
            series, found = sound[rows, variable], reasons[rows, variable]
            found |= _check_series(times_s[rows], series, limits)
            if variable in _BREATHABLE:
                found |= _sudden_zero(times_s[rows], series, _BREATHABLE[variable], found)
            reasons[rows, variable] = found
    measured, flat = (
        (~np.isnan(sound) & _CAN_FREEZE).sum(axis=1),
        (reasons & Reason.FLAT_LINE > 0).sum(axis=1),
    )
    reasons[(measured >= 4) & (flat >= measured)] |= Reason.FROZEN  # fewer channels do hold still by chance
    sound = usable(values, reasons)
    expected = sound[:, DO_PERCENT] / 100 * oxygen_solubility_mgl(sound[:, TEMPERATURE], sound[:, SALINITY])
    mismatch = np.abs(sound[:, DO_MGL] - expected) > np.maximum(0.5, 0.1 * expected)
    reasons[mismatch, DO_PERCENT : DO_MGL + 1] |= Reason.OXYGEN_MISMATCH
    return reasons


def _check_series(times_s: Array, series: Array, limits: Limits) -> Array:
    elapsed_s = times_s - previous(times_s)
    adjacent = elapsed_s <= _NEIGHBOUR_S
    last = np.where(adjacent, previous(series), np.nan)
    before_that = np.where(adjacent, previous(last), np.nan)
    # A value is no spike if it follows the last one, returns from it, or carries on its trend.
    # So a new level is accepted at its second reading.
    jump = np.fmin.reduce(np.abs(series - [last, before_that, 2 * last - before_that]))
    jump /= np.maximum(elapsed_s / HOUR_S, 1)
    rate = np.abs(series - last) / np.maximum(elapsed_s / HOUR_S, 1)  # minutes apart, noise is no rate
    verdicts = {
        Reason.UNCOMPARED: ~adjacent,
        Reason.UNUSUAL: (series < limits.suspect[0]) | (series > limits.suspect[1]),
        Reason.STEP: jump > limits.step,
        Reason.SPIKE: jump > limits.spike,
        Reason.RATE_OF_CHANGE: rate > limits.per_hour,
        Reason.FLAT_LINE: _flat(times_s, series, limits.flat),
    }
    bits: Array = np.sum([verdict * int(reason) for reason, verdict in verdicts.items()], axis=0)
    return bits


def _flat(times_s: Array, series: Array, tolerance: float) -> Array:
    """True where at least five real samples cover the last six hours and stay within the tolerance."""
    slack_s = 300  # for an instrument's varying reply time
    first = np.searchsorted(times_s, times_s - FLAT_S - slack_s)
    last = np.arange(len(series))
    spans = np.column_stack([first, last + 1]).ravel()
    padded = np.append(series, 0)
    extent = (np.maximum.reduceat(padded, spans) - np.minimum.reduceat(padded, spans))[::2]
    flat: Array = (extent < tolerance) & (last - first >= 4) & (times_s - times_s[first] >= FLAT_S - slack_s)
    return flat


def _sudden_zero(times_s: Array, series: Array, healthy: float, known: Array) -> Array:
    """From a fall in one step from above `healthy` to exactly zero, for as long as it stays there."""
    follows = times_s - previous(times_s) <= FLAT_S
    fell = (follows & (previous(series) > healthy)) | (known & Reason.SENSOR_FAULT_OR_ANOXIA > 0)
    return np.where(latched(fell, series == 0, follows), Reason.SENSOR_FAULT_OR_ANOXIA, 0)
