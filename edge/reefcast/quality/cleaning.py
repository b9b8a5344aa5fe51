"""The one cleaning function: derive, then check. The buoy calls it on each reading, the trainer on whole records."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from reefcast.core.arrays import Array
from reefcast.core.flags import FAILING, Reason
from reefcast.core.series import ReadingSeries
from reefcast.core.times import HOUR_S
from reefcast.core.variables import VARIABLES
from reefcast.quality.checks import check
from reefcast.quality.layout import Derivation, Station
from reefcast.quality.runs import last_true

CURRENT_S = 1.5 * HOUR_S  # for this long a value stands for the water: it is from this round of sampling or the last
_ASSUMED = {"temperature": 25.0, "salinity": 35.0}  # warm sea water holds little oxygen, so this errs towards an alarm
_NEVER_SUBMERGED = ("battery", "air_", "wind_", "sunlight", "rain", "humidity")  # the starts of channel names
_DERIVED_DECIMALS = 4
_MIN_RISE_INTERVAL_S = 30  # over less, a rate of rise is only ripples
_MAX_RISE_INTERVAL_S = 2 * HOUR_S


class Timed(NamedTuple):
    utc_s: float
    value: float


def clean(
    series: ReadingSeries, station: Station, settled: int = 0, earlier: Mapping[str, Timed] = {}
) -> ReadingSeries:
    """The station's channels, the derived ones added, each with its reasons. It looks only backwards.

    The first `settled` readings have been cleaned before, and keep what was found then. `earlier` has channels' last
    good values, for a derivation that needs one from before the series or from another instrument.
    """
    series = ReadingSeries(series.times_s, dict(series.values), dict(series.reasons))
    inputs_used = {}
    for derivation in station.derivations:
        values, reasons, inputs_used[derivation.name] = _derive(derivation, series, earlier)
        values[:settled] = series.column(derivation.name)[:settled]
        reasons[:settled] = series.reasons_in(derivation.name)[:settled]
        series.values[derivation.name] = values
        series.reasons[derivation.name] = reasons

    values_by_variable = {variable: series.column(name) for variable, name in station.channels.items()}
    known = {variable: series.reasons_in(name) for variable, name in station.channels.items()}
    found = check(ReadingSeries(series.times_s, values_by_variable, known), settled)
    verdicts = {name: found[variable] for variable, name in station.channels.items()}
    for name in verdicts:
        if name.startswith(_NEVER_SUBMERGED):
            verdicts[name] = verdicts[name] & ~Reason.OUT_OF_WATER
    for name, inputs in inputs_used.items():
        for source in inputs.keys() & verdicts.keys():
            verdicts[name] = verdicts[name] | np.where(inputs[source], verdicts[source] & FAILING, 0)
    return ReadingSeries(series.times_s, {name: series.column(name) for name in verdicts}, verdicts)


def _derive(
    derivation: Derivation, series: ReadingSeries, earlier: Mapping[str, Timed]
) -> tuple[Array, Array, dict[str, Array]]:
    """The values and their reasons; and by input channel, the readings in which its failure fails them too."""
    formula = derivation.formula
    source = series.column(derivation.source)
    if VARIABLES[formula.source].checks is None:  # so nothing else would fail an impossible one
        source = _if_possible(source, formula.source)
    reasons = series.reasons_in(derivation.source) & FAILING
    used = {derivation.source: np.ones(len(source), bool)}
    conditions = []
    for variable, name in zip(formula.conditions, derivation.conditions):
        own = _if_possible(series.without(name, Reason.INSTRUMENT_FAULT), variable)
        before = earlier.get(name, Timed(-math.inf, _ASSUMED.get(variable, math.nan)))
        latest = last_true(~np.isnan(own))  # -1, the appended one, before the first
        values = np.append(own, before.value)[latest]
        stale = series.times_s - np.append(series.times_s, before.utc_s)[latest] > CURRENT_S
        if derivation.variable == "do_mgl":  # a rough value fails, but can still raise an alarm
            reasons[stale] |= Reason.UNCOMPENSATED
        else:
            values[stale] = np.nan
        if formula.needs_conditions:
            used[name] = ~np.isnan(own)
        conditions.append(values)
    return formula.convert(source, *conditions).round(_DERIVED_DECIMALS), reasons, used


def _if_possible(values: Array, variable: str) -> Array:
    low, high = VARIABLES[variable].possible
    return np.where((values >= low) & (values <= high), values, np.nan)


def rate_of_rise(times_s: Array, tide_m: Array) -> Array:
    """The surface's vertical velocity in m/s, since the tide's last value. All are (reading,)."""
    before = np.append(-1, last_true(~np.isnan(tide_m))[:-1])
    elapsed_s = times_s - np.append(times_s, np.nan)[before]
    elapsed_s[(elapsed_s <= _MIN_RISE_INTERVAL_S) | (elapsed_s >= _MAX_RISE_INTERVAL_S)] = np.nan
    rate: Array = (tide_m - tide_m[before]) / elapsed_s
    return rate
