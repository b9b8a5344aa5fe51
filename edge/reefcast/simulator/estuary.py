"""A synthetic estuary, loosely like Chesapeake Bay. Nothing in it was measured."""

import numpy as np

from reefcast.core.arrays import Array
from reefcast.core.seawater import oxygen_solubility_mgl
from reefcast.core.times import HOUR_S
from reefcast.core.variables import FORECAST_VARIABLES
from reefcast.forecast.astronomy import SPEEDS

POSITION = (37.2, -76.4)
_TIDE_M = {"M2": 0.38, "S2": 0.07, "N2": 0.08, "K1": 0.06, "O1": 0.05}
_SPIN_UP = 1000


def estuary(hours: Array, seed: int) -> Array:
    """(hour, variable) at consecutive `hours`. Its sizes and memories are invented, and fitted to nothing."""
    rng = np.random.default_rng(seed)
    count = len(hours)

    def fading(impulses: Array, memory_h: float) -> Array:
        response = np.exp(-np.arange(_SPIN_UP) / memory_h) * (1 - np.exp(-np.arange(1, _SPIN_UP + 1) / 6))
        return np.convolve(impulses, response / np.linalg.norm(response), "valid")

    def weather(memory_h: float) -> Array:
        return fading(rng.normal(size=count + _SPIN_UP - 1), memory_h)

    def noise(size: float) -> Array:
        return rng.normal(0, size, count)

    angles = np.radians(hours[:, None] * [SPEEDS[name] for name in _TIDE_M]) + np.arange(len(_TIDE_M))
    tide = np.cos(angles) @ list(_TIDE_M.values())
    rise = -np.sin(angles) @ [size * np.radians(SPEEDS[name]) / HOUR_S for name, size in _TIDE_M.items()]
    summer = np.cos(2 * np.pi * (hours / 24 - 208) / 365.2425)
    afternoon = np.cos(np.radians(15 * (hours - 16) + POSITION[1]))
    sunshine = 1 + 0.3 * np.tanh(weather(30))
    rain = rng.exponential(25, count + _SPIN_UP - 1)
    freshets = fading(np.where(rng.random(len(rain)) < 1 / 900, rain, 0), 70)
    warmth = ((1 + summer) / 2) ** 3

    temperature = 17 + 11 * summer + 1.2 * weather(90) + 0.8 * sunshine * afternoon - 0.6 * summer * tide + noise(0.04)
    salinity = (20 + weather(200) + 1.5 * tide) * np.exp(-freshets / 5) + noise(0.03)
    stagnation = warmth * (22 + 10 * weather(50))  # still summer nights go hypoxic
    percent = 96 - stagnation + (5 + 24 * warmth) * sunshine * afternoon + 6 * tide + 2 * weather(8) + noise(0.4)
    percent = np.maximum(percent, 1)
    salinity = np.maximum(salinity, 0.1)
    mgl = percent / 100 * oxygen_solubility_mgl(temperature, salinity)
    ph = 7.3 + 0.005 * percent + 0.012 * salinity + noise(0.008)
    velocity = 150 * rise + noise(0.002)  # flow over the reef's slope, far quicker than the surface rises
    level = 1.6 + tide + 0.08 * weather(25) + noise(0.004)
    columns = {"temperature": temperature, "salinity": salinity, "vertical_velocity": velocity, "tide": level}
    columns |= {"do_percent": percent, "do_mgl": mgl, "ph": ph}
    return np.column_stack([columns.get(name, np.full(count, np.nan)) for name in FORECAST_VARIABLES]).round(3)
