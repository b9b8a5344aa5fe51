"""Synthetic variety in training windows: the sites are few beside the world's waters, and a buoy's sensors fail more.

`hours` is (window, hour, variable), the weeks and then the day ahead, and is changed in place. The shares and sizes
are round figures, set by judgement and not by a search.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from reefcast.core.arrays import Array
from reefcast.core.series import HISTORY_HOURS, HORIZON_HOURS, SUMMARY_HOURS
from reefcast.core.variables import DO_MGL, DO_PERCENT, TIDE, VARIABLE_COUNT, VERTICAL_VELOCITY, by_variable
from reefcast.forecast.astronomy import SPEEDS
from reefcast.forecast.features import MIN_HISTORY_HOURS

_MIRRORED_SHARE = by_variable(salinity=0.25, tide=0.15, ph=0.1)  # these swings' directions depend on the site
_LOG_GAIN_SD_ACROSS_SITES = 0.4
_LOG_GAIN_SD_AT_ONE_SITE = 0.15

_MIXED_SHARE = 0.2
_LOG_MIXED_SIZE = (-0.5, 0.7)  # mean and deviation, beside the water that it is mixed into
_MAX_MIXED_GAPS = 0.1
_NOISY_SHARE = 0.2
_LOG_NOISE_SIZE = (-1.5, 0.7)
_NOISE_DEGREES_OF_FREEDOM = 4  # few, so that there are spikes
_ROUGHNESS_HOURS = 240
_ROUGHNESS_LAG_H = 6

_ADDED_TIDE_SHARE = 0.3
_TWICE_DAILY_M = (0.1, 2.5)  # amplitudes, from an almost tideless coast to a large tide
_DAILY_M = (0.05, 0.9)
_LOG_CONSTITUENT_SD = 0.25
_TIDE_AGE_H = (24, 18)  # mean and deviation of the time by which springs follow the new moon
_OWN_TIDE_KEPT = (0.2, 1)
_CARRIED_SD = 1.0  # the most, of the swing that a tide brings, beside the variable's roughness
_CARRIED_LAG_SD = 0.6  # radians

_VELOCITY_SHARE = 0.1
_LOG10_VELOCITY_GAIN = (-3.5, -1)  # m/s for each metre that the tide rises in an hour
_MAX_VELOCITY_NOISE_M = 0.15

# Each variable's chance of being hit, and the share of windows with that chance.
_LOST_SENSORS = {0: 0.68, 0.15: 0.15, 0.7: 0.17}
_GAPS = {0: 0.88, 0.3: 0.06, 1: 0.06}
_MAX_GAP_HOURS = 19
_JUST_SWITCHED_ON_SHARE = 0.2

_PAST_HOURS = np.arange(HISTORY_HOURS)[:, None]
_OFFSETS = np.arange(1 - SUMMARY_HOURS, HORIZON_HOURS + 1)
_NOW = SUMMARY_HOURS - 1
# Equilibrium phase in degrees at the start of 1970, usual size beside the strongest of its kind, and cycles a day.
_CONSTITUENTS = {
    "M2": (164.6, 1.0, 2), "S2": (0.0, 0.25, 2), "N2": (269.3, 0.22, 2), "K2": (200.5, 0.07, 2),
    "K1": (10.2, 1.0, 1), "O1": (154.3, 0.7, 1), "P1": (349.8, 0.32, 1), "Q1": (259.0, 0.13, 1),
}  # fmt: skip
_PHASES, _SIZES, _KINDS = np.array(list(_CONSTITUENTS.values())).T
_SPEEDS = np.array([SPEEDS[name] for name in _CONSTITUENTS])
_BEATS = _SPEEDS - np.where(_KINDS == 2, SPEEDS["M2"], SPEEDS["K1"])
_TURNS = np.exp(1j * np.radians(_SPEEDS[:, None] * _OFFSETS)).astype(np.complex64)


def rescale(hours: Array, rng: np.random.Generator, across_sites: bool) -> Array:
    """Stretch each variable's swings about its last value. Returns by how much (window, 1, variable)."""
    deviation = _LOG_GAIN_SD_ACROSS_SITES if across_sites else _LOG_GAIN_SD_AT_ONE_SITE
    mirrored_share = _MIRRORED_SHARE if across_sites else 0
    gain = np.exp(rng.normal(0, deviation, (len(hours), 1, VARIABLE_COUNT)))
    gain[..., DO_MGL] = gain[..., DO_PERCENT]
    gain *= np.where(rng.random(gain.shape) < mirrored_share, -1, 1)
    last = np.nan_to_num(hours[:, _NOW, None])
    hours *= gain.astype(np.float32)
    hours += (last * (1 - gain)).astype(np.float32)
    return np.abs(gain)


def _roughness(hours: Array) -> Array:
    """(window, 1, variable): the usual size of a change over some hours; 0 where there is none."""
    changes = np.abs(np.diff(hours[:, _NOW - _ROUGHNESS_HOURS : _NOW + 1 : _ROUGHNESS_LAG_H], axis=1))
    counts = (changes >= 0).sum(axis=1, keepdims=True)
    usual: Array = np.fmax(changes, 0).sum(axis=1, keepdims=True) / np.maximum(counts, 1)
    return usual


def mix_sites(hours: Array, rng: np.random.Generator) -> Array:
    """Add the swings of other windows to some. Returns how much rougher each became (window, 1, variable)."""
    chosen = np.flatnonzero(rng.random(len(hours)) < _MIXED_SHARE)
    others = hours[rng.integers(len(hours), size=len(chosen))]
    size = np.exp(rng.normal(*_LOG_MIXED_SIZE, (len(chosen), 1, 1))) * rng.choice([-1, 1], (len(chosen), 1, 1))
    theirs = _roughness(others)
    gaps = np.isnan(others)
    usable = (gaps.mean(axis=1, keepdims=True) < _MAX_MIXED_GAPS) & (theirs > 0)
    usable &= ~gaps[:, SUMMARY_HOURS - HISTORY_HOURS :].any(axis=1, keepdims=True)
    gain = size * _roughness(hours)[chosen] / np.where(usable, theirs, 1)
    hours[chosen] += np.where(usable, (others - others[:, _NOW, None]) * gain.astype(np.float32), 0)
    growth = np.ones((len(hours), 1, VARIABLE_COUNT))
    growth[chosen] = np.hypot(1, size * usable)
    return growth


def add_noise(hours: Array, rng: np.random.Generator) -> None:
    """As from a cheaper sensor, or one that nobody checks."""
    chosen = np.flatnonzero(rng.random(len(hours)) < _NOISY_SHARE)
    size = _roughness(hours)[chosen] * np.exp(rng.normal(*_LOG_NOISE_SIZE, (len(chosen), 1, VARIABLE_COUNT)))
    # Drawn once and cut at random places, which is far quicker than a draw for every value.
    noise = rng.standard_t(_NOISE_DEGREES_OF_FREEDOM, 20 * len(_OFFSETS)).astype(np.float32)
    stretches = sliding_window_view(noise, len(_OFFSETS))
    drawn = stretches[rng.integers(len(stretches), size=(len(chosen), VARIABLE_COUNT))]
    hours[chosen] += drawn.swapaxes(1, 2) * size.astype(np.float32)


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
    tide = (sizes * np.exp(1j * np.radians(phases))).astype(np.complex64) @ _TURNS
    hours[chosen, :, TIDE] = hours[chosen, :, TIDE] * rng.uniform(*_OWN_TIDE_KEPT, (count, 1)) + tide.real
    # It carries other water past the sensor, a little early or late.
    strength = rng.normal(0, _CARRIED_SD, (count, 1, VARIABLE_COUNT)) * rng.random((count, 1, 1))
    gradient = strength * np.exp(1j * rng.normal(0, _CARRIED_LAG_SD, strength.shape))
    gradient[..., DO_MGL] = gradient[..., DO_PERCENT]
    gradient[..., TIDE] = 0
    gradient *= _roughness(hours)[chosen] / np.abs(tide).mean(axis=1)[:, None, None]
    # The real part of their product, without a complex array of the whole.
    parts = np.concatenate([gradient.real, -gradient.imag], axis=1, dtype=np.float32)
    hours[chosen] += np.stack([tide.real, tide.imag], axis=2) @ parts


def add_vertical_velocity(hours: Array, rng: np.random.Generator) -> None:
    """No station measures it, so the model practises on a noisy one made from the tide."""
    chosen = np.flatnonzero(rng.random(len(hours)) < _VELOCITY_SHARE)
    rise = np.diff(hours[chosen, :, TIDE], prepend=np.nan)
    size = 10 ** rng.uniform(*_LOG10_VELOCITY_GAIN, (len(chosen), 1))
    noise = rng.normal(0, 1, rise.shape) * rng.uniform(0, _MAX_VELOCITY_NOISE_M, size.shape)
    hours[chosen, :, VERTICAL_VELOCITY] = size * (rise + noise)


def drop_inputs(weeks: Array, rng: np.random.Generator) -> None:
    """Make `weeks` (window, hour, variable) lose sensors, stretches of the window and early hours at random."""
    per_window = (len(weeks), 1, 1)

    def hit(shares: dict[float, float]) -> Array:
        draws = rng.random((len(weeks), 1, VARIABLE_COUNT))
        return draws < rng.choice(list(shares), per_window, p=list(shares.values()))

    lost = hit(_LOST_SENSORS)
    gap_start = rng.integers(HISTORY_HOURS, size=per_window)
    gap_end = gap_start + rng.integers(1, _MAX_GAP_HOURS + 1, per_window)
    in_gap = hit(_GAPS) & (gap_start <= _PAST_HOURS) & (gap_end > _PAST_HOURS)
    weeks[:, -HISTORY_HOURS:][lost | in_gap] = np.nan
    for window in np.flatnonzero(rng.random(len(weeks)) < _JUST_SWITCHED_ON_SHARE):
        age_h = round(np.exp(rng.uniform(np.log(MIN_HISTORY_HOURS), np.log(SUMMARY_HOURS))))
        weeks[window, :-age_h] = np.nan
