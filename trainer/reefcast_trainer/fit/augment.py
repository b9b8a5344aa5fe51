"""Synthetic variety for the general model, whose nine stations are few. Each function changes its windows in place."""

import numpy as np

from reefcast.forecast.astronomy import SPEEDS
from reefcast.variables import COUNT, DO_MGL, DO_PERCENT, HORIZON, TIDE, VERTICAL_VELOCITY, WINDOW, Array

_MIRRORED = np.array([0, 0.25, 0, 0.15, 0, 0, 0.1])  # how often; these swings' directions depend on the site
_OFFSETS = np.arange(1 - WINDOW, HORIZON + 1)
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
    """`hours` is (window, past and future hour, variable)."""
    gain = np.exp(rng.normal(0, 0.25 if across_sites else 0.15, (len(hours), 1, COUNT)))
    gain[..., DO_MGL] = gain[..., DO_PERCENT]
    gain *= np.where(rng.random(gain.shape) < _MIRRORED * across_sites, -1, 1)
    last = np.nan_to_num(hours[:, WINDOW - 1 : WINDOW])
    hours[:] = last + (hours - last) * gain


def add_tides(hours: Array, issued: Array, rng: np.random.Generator) -> None:
    """Lay another coast's tide, of any range and mix of daily and twice-daily, over some windows."""
    chosen = np.flatnonzero(rng.random(len(hours)) < 0.35)
    count, kind = len(chosen), _KINDS.astype(int) - 1
    twice_daily = np.exp(rng.uniform(np.log(0.1), np.log(2.5), count))
    sizes = np.column_stack([np.exp(rng.uniform(np.log(0.05), np.log(0.9), count)), twice_daily])[:, kind]
    sizes *= _SIZES * np.exp(rng.normal(0, 0.25, sizes.shape))
    age_h = rng.normal(24, 18, (count, 1))  # by which springs follow the new moon
    phases = _PHASES + issued[chosen, None] * _SPEEDS - age_h * _BEATS + rng.uniform(0, 360, (count, 2))[:, kind]
    tide = (sizes * np.exp(1j * np.radians(phases))) @ _TURNS
    hours[chosen, :, TIDE] = hours[chosen, :, TIDE] * rng.uniform(0.2, 1, (count, 1)) + tide.real
    # It carries other water past the sensor, a little early or late.
    gradient = rng.normal(0, 3.5, (count, 1, COUNT)) * np.exp(1j * rng.normal(0, 0.6, (count, 1, COUNT)))
    gradient[..., DO_MGL], gradient[..., TIDE] = gradient[..., DO_PERCENT], 0
    swing = np.nan_to_num(np.abs(np.diff(hours[chosen, :WINDOW], axis=1))).mean(axis=1, keepdims=True)
    hours[chosen] += (tide[..., None] / np.abs(tide).mean(axis=1)[:, None, None] * gradient).real * swing


def add_vertical_velocity(hours: Array, rng: np.random.Generator) -> None:
    """No station measures it, so the model practises on a noisy one made from the tide."""
    rise = np.diff(hours[..., TIDE], prepend=np.nan)
    size = np.where(rng.random((len(hours), 1)) < 0.1, 10 ** rng.uniform(-3.5, -1, (len(hours), 1)), np.nan)
    hours[..., VERTICAL_VELOCITY] = size * (rise + rng.normal(0, 1, rise.shape) * rng.uniform(0, 0.15, size.shape))
