"""QARTOD-style checks of one station's readings. Each looks only backwards, so none sees the future."""

import numpy as np

from reefcast.core.arrays import Array
from reefcast.core.flags import Reason
from reefcast.core.seawater import mgl_from_percent
from reefcast.core.series import ReadingSeries
from reefcast.core.times import HOUR_S
from reefcast.core.variables import CHECKS, FORECAST_VARIABLES, OXYGEN, VARIABLES, Checks
from reefcast.quality.dry import out_of_water
from reefcast.quality.runs import extents, latched, previous

FLAT_S = 6 * HOUR_S
_NEIGHBOUR_S = 3 * HOUR_S  # an older reading is nothing to compare with
LOOKBACK_S = FLAT_S + _NEIGHBOUR_S  # no check needs older readings than this
_FLAT_SLACK_S = 300  # for an instrument's varying reply time
_MIN_FLAT_READINGS = 5
_MIN_FROZEN_VARIABLES = 4  # fewer do hold still by chance
_MISMATCH_MGL = 0.5
_MISMATCH_SHARE = 0.1
_NOT_WATER = Reason.GROSS_RANGE | Reason.INSTRUMENT_FAULT | Reason.SERVICE | Reason.OUT_OF_WATER


def check(series: ReadingSeries, settled: int = 0) -> dict[str, Array]:
    """The `Reason` bits of each value, for a series whose channels are named for their variables.

    The series' own reasons are those already established: instrument faults, and the verdicts on its first `settled`
    readings, which let a fault that began before them go on.
    """
    reasons = {name: series.reasons_in(name).copy() for name in series.values}
    found = ReadingSeries(series.times_s, series.values, reasons)
    dry = out_of_water(series, settled)
    for name in reasons:
        reasons[name][dry] |= Reason.OUT_OF_WATER
    compared = {}
    for name in CHECKS.keys() & reasons.keys():
        values = series.values[name]
        low, high = VARIABLES[name].possible
        reasons[name][(values < low) | (values > high)] |= Reason.GROSS_RANGE
        # Air is left out too, so that the first wet reading is compared with the last.
        rows = ~np.isnan(found.without(name, _NOT_WATER))
        compared[name] = rows
        if rows.any():
            reasons[name][rows] |= _check_in_time(series.times_s[rows], values[rows], reasons[name][rows], CHECKS[name])
    frozen = _frozen(found, compared)
    for name in compared:
        reasons[name][frozen] |= Reason.FROZEN
    if reasons.keys() >= set(OXYGEN):
        mismatch = _oxygen_mismatch(found)
        for name in OXYGEN:
            reasons[name][mismatch] |= Reason.OXYGEN_MISMATCH
    return reasons


def _check_in_time(times_s: Array, values: Array, known: Array, checks: Checks) -> Array:
    elapsed_s = times_s - previous(times_s)
    adjacent = elapsed_s <= _NEIGHBOUR_S
    last = np.where(adjacent, previous(values), np.nan)
    before_that = np.where(adjacent, previous(last), np.nan)
    hours = np.maximum(elapsed_s / HOUR_S, 1)  # minutes apart, noise is no rate
    change = np.abs(values - last)
    # A value is no spike if it follows the last one, returns from it, or carries on its trend.
    # So a new level is accepted at its second reading.
    trend = 2 * last - before_that
    jump = np.fmin(change, np.fmin(np.abs(values - before_that), np.abs(values - trend))) / hours

    reasons = np.zeros(len(values), np.int64)
    reasons[~adjacent] |= Reason.UNCOMPARED
    reasons[(values < checks.usual[0]) | (values > checks.usual[1])] |= Reason.UNUSUAL
    reasons[jump > checks.step] |= Reason.STEP
    reasons[jump > checks.spike] |= Reason.SPIKE
    reasons[change / hours > checks.per_hour] |= Reason.RATE_OF_CHANGE
    reasons[_flat(times_s, values, checks.flat)] |= Reason.FLAT_LINE
    if (zero := values == 0).any():
        follows = elapsed_s <= FLAT_S
        fell = (follows & (previous(values) > checks.zero_from)) | (known & Reason.SENSOR_FAULT_OR_ANOXIA > 0)
        reasons[latched(fell, zero, follows)] |= Reason.SENSOR_FAULT_OR_ANOXIA
    return reasons


def _flat(times_s: Array, values: Array, tolerance: float) -> Array:
    """The indices of the readings up to which enough real samples cover six hours and stay within the tolerance."""
    first = np.searchsorted(times_s, times_s - FLAT_S - _FLAT_SLACK_S)
    enough = np.arange(len(values)) - first + 1 >= _MIN_FLAT_READINGS
    covered = times_s - times_s[first] >= FLAT_S - _FLAT_SLACK_S
    last = np.flatnonzero(enough & covered & (np.abs(values - values[first]) < tolerance))
    flat: Array = last[extents(values, first[last], last) < tolerance]
    return flat


def _frozen(series: ReadingSeries, compared: dict[str, Array]) -> Array:
    """Where every variable is flat at once."""
    names = [name for name in FORECAST_VARIABLES if name in compared and CHECKS[name].flat]
    measured = np.zeros(len(series.times_s), int)
    flat = np.zeros(len(series.times_s), int)
    for name in names:
        measured += compared[name]
        flat += series.reasons[name] & Reason.FLAT_LINE > 0
    return (measured >= _MIN_FROZEN_VARIABLES) & (flat >= measured)


def _oxygen_mismatch(series: ReadingSeries) -> Array:
    expected = mgl_from_percent(series.usable("do_percent"), series.usable("temperature"), series.usable("salinity"))
    mismatch: Array = np.abs(series.usable("do_mgl") - expected) > np.maximum(_MISMATCH_MGL, _MISMATCH_SHARE * expected)
    return mismatch
