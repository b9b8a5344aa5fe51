"""Synthetic variety in training windows: nine stations are few, and a buoy's sensors fail more than theirs.

`hours` is (window, past and future hour, variable), and is changed in place. The shares and sizes are round figures,
set by judgement and not by a search.
"""

import numpy as np

from reefcast.core.arrays import Array
from reefcast.core.series import HISTORY_HOURS, HORIZON_HOURS
from reefcast.core.variables import DO_MGL, DO_PERCENT, TIDE, VARIABLE_COUNT, VERTICAL_VELOCITY, by_variable
from reefcast.forecast.astronomy import SPEEDS
from reefcast.forecast.features import MIN_HISTORY_HOURS

_MIRRORED_SHARE = by_variable(salinity=0.25, tide=0.15, ph=0.1)  # these swings' directions depend on the site
_LOG_GAIN_SD_ACROSS_SITES = 0.25
_LOG_GAIN_SD_AT_ONE_SITE = 0.15

_ADDED_TIDE_SHARE = 0.35
_TWICE_DAILY_M = (0.1, 2.5)  # amplitudes, from an almost tideless coast to a large tide
_DAILY_M = (0.05, 0.9)
_LOG_CONSTITUENT_SD = 0.25
_TIDE_AGE_H = (24, 18)  # mean and deviation of the time by which springs follow the new moon
_OWN_TIDE_KEPT = (0.2, 1)
_CARRIED_SD = 3.5  # of the swing that a tide brings, in the variable's mean hourly changes
_CARRIED_LAG_SD = 0.6  # radians

_VELOCITY_SHARE = 0.1
_LOG10_VELOCITY_GAIN = (-3.5, -1)  # m/s for each metre that the tide rises in an hour
_MAX_VELOCITY_NOISE_M = 0.15

# Each variable's chance of being hit, and the share of windows with that chance.
_LOST_SENSORS = {0: 0.75, 0.15: 0.19, 0.6: 0.06}
_GAPS = {0: 0.88, 0.3: 0.06, 1: 0.06}
_MAX_GAP_HOURS = 19
_JUST_SWITCHED_ON_SHARE = 0.08

_PAST_HOURS = np.arange(HISTORY_HOURS)[:, None]
_OFFSETS = np.arange(1 - HISTORY_HOURS, HORIZON_HOURS + 1)
# Equilibrium phase in degrees at the start of 1970, usual size beside the strongest of its kind, and cycles a day.
_CONSTITUENTS = {
    "M2": (164.6, 1.0, 2), "S2": (0.0, 0.25, 2), "N2": (269.3, 0.22, 2), "K2": (200.5, 0.07, 2),
    "K1": (10.2, 1.0, 1), "O1": (154.3, 0.7, 1), "P1": (349.8, 0.32, 1), "Q1": (259.0, 0.13, 1),
}  # fmt: skip
_PHASES, _SIZES, _KINDS = np.array(list(_CONSTITUENTS.values())).T
_SPEEDS = np.array([SPEEDS[name] for name in _CONSTITUENTS])
_BEATS = _SPEEDS - np.where(_KINDS == 2, SPEEDS["M2"], SPEEDS["K1"])
_TURNS = np.exp(1j * np.radians(_SPEEDS[:, None] * _OFFSETS))


def rescale(hours: Array, rng: np.random.Generator, across_sites: bool) -> None:
    """Stretch each variable's swings about its last value."""
    deviation = _LOG_GAIN_SD_ACROSS_SITES if across_sites else _LOG_GAIN_SD_AT_ONE_SITE
    mirrored_share = _MIRRORED_SHARE if across_sites else 0
    gain = np.exp(rng.normal(0, deviation, (len(hours), 1, VARIABLE_COUNT)))
    gain[..., DO_MGL] = gain[..., DO_PERCENT]
    gain *= np.where(rng.random(gain.shape) < mirrored_share, -1, 1)
    last = np.nan_to_num(hours[:, HISTORY_HOURS - 1 : HISTORY_HOURS])
    hours[:] = last + (hours - last) * gain


def add_tides(hours: Array, issued: Array, rng: np.random.Generator) -> None:
    """Lay another coast's tide, of any range and mix of daily and twice-daily, over some windows."""
    chosen = np.flatnonzero(rng.random(len(hours)) < _ADDED_TIDE_SHARE)
    count = len(chosen)
    kind = _KINDS.astype(int) - 1
    twice_daily = np.exp(rng.uniform(np.log(_TWICE_DAILY_M[0]), np.log(_TWICE_DAILY_M[1]), count))
    daily = np.exp(rng.uniform(np.log(_DAILY_M[0]), np.log(_DAILY_M[1]), count))
    sizes = np.column_stack([daily, twice_daily])[:, kind]
    sizes *= _SIZES * np.exp(rng.normal(0, _LOG_CONSTITUENT_SD, sizes.shape))
    age_h = rng.normal(*_TIDE_AGE_H, (count, 1))
    phases = _PHASES + issued[chosen, None] * _SPEEDS - age_h * _BEATS + rng.uniform(0, 360, (count, 2))[:, kind]
    tide = (sizes * np.exp(1j * np.radians(phases))) @ _TURNS
    hours[chosen, :, TIDE] = hours[chosen, :, TIDE] * rng.uniform(*_OWN_TIDE_KEPT, (count, 1)) + tide.real
    # It carries other water past the sensor, a little early or late.
    strength = rng.normal(0, _CARRIED_SD, (count, 1, VARIABLE_COUNT))
    gradient = strength * np.exp(1j * rng.normal(0, _CARRIED_LAG_SD, strength.shape))
    gradient[..., DO_MGL] = gradient[..., DO_PERCENT]
    gradient[..., TIDE] = 0
    swing = np.nan_to_num(np.abs(np.diff(hours[chosen, :HISTORY_HOURS], axis=1))).mean(axis=1, keepdims=True)
    hours[chosen] += (tide[..., None] / np.abs(tide).mean(axis=1)[:, None, None] * gradient).real * swing


def add_vertical_velocity(hours: Array, rng: np.random.Generator) -> None:
    """No station measures it, so the model practises on a noisy one made from the tide."""
    rise = np.diff(hours[..., TIDE], prepend=np.nan)
    chosen = rng.random((len(hours), 1)) < _VELOCITY_SHARE
    size = np.where(chosen, 10 ** rng.uniform(*_LOG10_VELOCITY_GAIN, chosen.shape), np.nan)
    noise = rng.normal(0, 1, rise.shape) * rng.uniform(0, _MAX_VELOCITY_NOISE_M, size.shape)
    hours[..., VERTICAL_VELOCITY] = size * (rise + noise)


def drop_inputs(past: Array, rng: np.random.Generator) -> Array:
    """A copy of windows (window, hour, variable) that has lost sensors, stretches and early hours at random."""
    per_window = (len(past), 1, 1)

    def hit(shares: dict[float, float]) -> Array:
        draws = rng.random((len(past), 1, VARIABLE_COUNT))
        return draws < rng.choice(list(shares), per_window, p=list(shares.values()))

    lost = hit(_LOST_SENSORS)
    gap_start = rng.integers(HISTORY_HOURS, size=per_window)
    gap_end = gap_start + rng.integers(1, _MAX_GAP_HOURS + 1, per_window)
    in_gap = hit(_GAPS) & (gap_start <= _PAST_HOURS) & (gap_end > _PAST_HOURS)
    first_hour = rng.integers(HISTORY_HOURS - MIN_HISTORY_HOURS + 1, size=per_window)
    not_yet_on = (rng.random(per_window) < _JUST_SWITCHED_ON_SHARE) & (first_hour > _PAST_HOURS)
    return np.where(lost | in_gap | not_yet_on, np.nan, past)
