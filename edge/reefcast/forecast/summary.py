"""A summary of a variable's last weeks, from which a general model learns the habits of a site that it never saw.

Every function takes and gives arrays (…, series), since numpy is quickest along the last axis.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from reefcast.core.arrays import Array
from reefcast.core.series import HORIZON_HOURS, SUMMARY_DAYS, SUMMARY_HOURS
from reefcast.forecast.astronomy import SPEEDS

_DAY_HOURS = 24
_MIN_HOURS_IN_A_DAY = 12
_WEEK_DAYS = 7
# Days are averaged in periods, oldest first. Given each day singly, a network learns its training sites by heart.
# The third period is one cycle of springs and neaps before tomorrow.
_PERIOD_DAYS = (8, 6, 4, 3, 3, 1, 1, 1, 1, 1, 1)
_PERIODS = np.eye(len(_PERIOD_DAYS), dtype=np.float32).repeat(_PERIOD_DAYS, axis=1)  # (period, day)
_PERIOD_SIZES = _PERIODS.sum(axis=1, keepdims=True)
_CHANGE_LAGS_H = (1, 2, 3, 6, 12, 24, 25, 48, 72)
_CHANGE_HOURS = 10 * _DAY_HOURS
_ONES = np.ones(SUMMARY_HOURS, np.float32)
_TINY = np.finfo(np.float32).tiny

# The cycles that are fitted, and how many hours of evidence each needs to reach half its size.
_SOLAR = {SPEEDS["S1"]: 4, SPEEDS["S2"]: 16, SPEEDS["S3"]: 40}
_LUNAR = {SPEEDS[name]: hours for name, hours in {"M2": 4, "O1": 30, "N2": 40, "M4": 30, "MK3": 80, "MS4": 80}.items()}
_FADING_DAYS = 15
_SOLAR_TERMS = 2 * len(_SOLAR)


class Summary(NamedTuple):
    """Each is (…, series). Levels and cycles are from the last value, in the variable's unit. Unknown is 0."""

    levels: Array  # (period,): the mean; a day is 24 hours, and the last ends now
    dips: Array  # (period,): how far a day's low is under its mean
    peaks: Array  # (period,): and its high over it
    days_known: Array  # (period,): as a share
    week_cycle: Array  # (lead,): the mean daily cycle of the last week
    solar_cycle: Array  # (lead,): the fitted cycle that follows the sun
    lunar_cycle: Array  # (lead,): and the one that follows the moon
    past_lunar_cycle: Array  # (hour,): over the last day
    usual_changes: Array  # (lag,): the mean size of a change over each of `_CHANGE_LAGS_H`
    explained: Array  # (2,): the solar and lunar cycles' shares of the variance of hourly changes

    def usual_daily_change(self) -> Array:
        change: Array = self.usual_changes[_CHANGE_LAGS_H.index(_DAY_HOURS)]
        return change

    def in_spreads(self, spread: Array) -> Array:
        """As one array (number, series), in the order of `PART_SIZES`."""
        unitless = "days_known", "explained"
        parts = self._asdict()
        return np.concatenate([parts[name] if name in unitless else parts[name] / spread for name in PART_SIZES])


# How many numbers each part has, for one variable.
PART_SIZES = dict.fromkeys(("levels", "dips", "peaks", "days_known"), len(_PERIOD_DAYS)) | {
    "week_cycle": HORIZON_HOURS,
    "solar_cycle": HORIZON_HOURS,
    "lunar_cycle": HORIZON_HOURS,
    "past_lunar_cycle": _DAY_HOURS,
    "usual_changes": len(_CHANGE_LAGS_H),
    "explained": 2,
}
SUMMARY_SIZE = sum(PART_SIZES.values())


class _Basis(NamedTuple):
    """For a ridge regression of hourly changes on the cycles, in which older days count less."""

    weights: Array  # (change,)
    weighted_terms: Array  # (term, change)
    day_grams: Array  # (day, pair of terms), for each hour of the day that is known
    penalty: Array  # (term, term)
    curves: Array  # (hour, term): from a day ago to a day ahead, less the value now


def summarize(known_changes: Array) -> Summary:
    """From up to `SUMMARY_HOURS` of differences from the last value (hour, series), oldest first; NaN in gaps."""
    changes = np.full((SUMMARY_HOURS, known_changes.shape[1]), np.nan, np.float32)
    changes[-len(known_changes) :] = known_changes
    by_hour = np.ascontiguousarray(_by_day(changes).swapaxes(0, 1))
    lows = np.fmin.reduce(by_hour)
    highs = np.fmax.reduce(by_hour)
    gaps = np.isnan(changes)
    np.copyto(changes, 0, where=gaps)
    seen = (~gaps).astype(np.float32)
    hours_seen = _total(_by_day(seen))
    days_known = hours_seen >= _MIN_HOURS_IN_A_DAY
    means = _total(_by_day(changes)) / np.maximum(hours_seen, 1)
    steps, steps_seen = _steps(changes, seen)
    solar, lunar, explained = _fit_cycles(steps, steps_seen)
    counts = _PERIODS @ days_known
    daily = np.array([means, means - lows, highs - means])
    levels, dips, peaks = _PERIODS @ np.where(days_known, daily, 0) / np.maximum(counts, 1)
    return Summary(
        levels=levels,
        dips=dips,
        peaks=peaks,
        days_known=counts / _PERIOD_SIZES,
        week_cycle=_week_cycle(steps, steps_seen),
        solar_cycle=solar[-HORIZON_HOURS:],
        lunar_cycle=lunar[-HORIZON_HOURS:],
        past_lunar_cycle=lunar[:_DAY_HOURS],
        usual_changes=_usual_changes(changes[-_CHANGE_HOURS:], seen[-_CHANGE_HOURS:]),
        explained=explained,
    )


def _by_day(hourly: Array) -> Array:
    return hourly.reshape(len(hourly) // _DAY_HOURS, _DAY_HOURS, hourly.shape[1])


def _total(values: Array) -> Array:
    """Along the axis before the series'. For a few series, a product is many times quicker than `sum`."""
    total: Array = _ONES[: values.shape[-2]] @ values
    return total


def _steps(changes: Array, seen: Array) -> tuple[Array, Array]:
    """From each hour to the next, and ones where that is known. An unknown step is 0."""
    steps, steps_seen = np.empty((2, *changes.shape), np.float32)
    steps[0] = steps_seen[0] = 0
    np.multiply(seen[1:], seen[:-1], out=steps_seen[1:])
    np.subtract(changes[1:], changes[:-1], out=steps[1:])
    steps *= steps_seen
    return steps, steps_seen


def _usual_changes(changes: Array, seen: Array) -> Array:
    totals, counts = np.empty((2, len(_CHANGE_LAGS_H), changes.shape[1]), np.float32)
    for row, lag in enumerate(_CHANGE_LAGS_H):
        both_seen = seen[lag:] * seen[:-lag]
        sizes = changes[lag:] - changes[:-lag]
        sizes *= both_seen
        totals[row] = _total(np.abs(sizes, out=sizes))
        counts[row] = _total(both_seen)
    means: Array = totals / np.maximum(counts, 1)
    return means


def _week_cycle(steps: Array, seen: Array) -> Array:
    totals = _by_day(steps)[-_WEEK_DAYS:].sum(axis=0)
    counts = _by_day(seen)[-_WEEK_DAYS:].sum(axis=0)
    usual_steps = totals / np.maximum(counts, 1)
    cycle: Array = (usual_steps - _total(usual_steps) / _DAY_HOURS).cumsum(axis=0)
    return cycle


def _fit_cycles(steps: Array, seen: Array) -> tuple[Array, Array, Array]:
    """The solar and the lunar curve, and their shares. Steps are fitted, because the levels wander with the weather."""
    basis = _basis()
    terms = len(basis.penalty)
    hours_seen = _total(_by_day(seen))
    grams = (hours_seen.T @ basis.day_grams).reshape(-1, terms, terms) + basis.penalty
    products = basis.weighted_terms @ steps
    sizes = np.linalg.solve(grams, products.T[..., None])[..., 0].T
    kinds = slice(_SOLAR_TERMS), slice(_SOLAR_TERMS, None)
    solar, lunar = (basis.curves[:, kind] @ sizes[kind] for kind in kinds)
    total = basis.weights @ (steps * steps) + _TINY
    explained = np.array([_total(sizes[kind] * products[kind]) for kind in kinds]) / total
    return solar, lunar, np.minimum(np.maximum(explained, 0), 1)


@cache
def _basis() -> _Basis:
    cycles = _SOLAR | _LUNAR
    speeds = np.radians(list(cycles)).repeat(2)
    phases = np.tile([0, np.pi / 2], len(cycles))
    hours = np.arange(-SUMMARY_HOURS, HORIZON_HOURS + 1)
    waves = np.cos(hours[:, None] * speeds + phases) / (2 * np.sin(speeds / 2))  # so that their steps have size 1
    terms = np.diff(waves[: SUMMARY_HOURS + 1], axis=0)
    weights = np.exp(hours[1 : SUMMARY_HOURS + 1] / (_FADING_DAYS * _DAY_HOURS))
    weighted = terms * weights[:, None]
    day_grams = _by_day(weighted).transpose(0, 2, 1) @ _by_day(terms) / _DAY_HOURS
    penalty = np.diag(np.repeat(list(cycles.values()), 2) / 2)
    curves = waves[SUMMARY_HOURS - _DAY_HOURS :] - waves[SUMMARY_HOURS]
    parts = weights, weighted.T, day_grams.reshape(SUMMARY_DAYS, -1), penalty, curves
    return _Basis(*(np.ascontiguousarray(part, np.float32) for part in parts))
