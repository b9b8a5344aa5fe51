"""A synthetic estuary, loosely like Chesapeake Bay. Nothing in it was measured."""

import numpy as np

from reefcast.core.arrays import Array
from reefcast.core.seawater import oxygen_solubility_mgl
from reefcast.core.times import HOUR_S
from reefcast.core.variables import FORECAST_VARIABLES
from reefcast.core.weather import WEATHER_VARIABLES
from reefcast.forecast.astronomy import SPEEDS

POSITION = (37.2, -76.4)
_TIDE_M = {"M2": 0.38, "S2": 0.07, "N2": 0.08, "K1": 0.06, "O1": 0.05}
_SPIN_UP = 1000
_WEATHER_MEMORY_H = 6


def estuary(hours: Array, seed: int) -> Array:
    """(hour, variable) at consecutive `hours`."""
    return water_and_weather(hours, seed)[0]


def water_and_weather(hours: Array, seed: int) -> tuple[Array, Array]:
    """The water (hour, variable), and the weather that moves it (hour, weather variable).

    Each kind of weather is random impulses that fade in hours. The water sums it over days. The sizes and memories are
    invented, and fitted to nothing.
    """
    rng = np.random.default_rng(seed)
    count = len(hours)
    lags = np.arange(_SPIN_UP)

    def through(response: Array, impulses: Array) -> Array:
        return np.convolve(impulses, response / np.linalg.norm(response), "valid")

    def felt(impulses: Array, memory_h: float) -> Array:
        return through(np.exp(-lags / memory_h) * (1 - np.exp(-(lags + 1) / _WEATHER_MEMORY_H)), impulses)

    def in_the_air(impulses: Array) -> Array:
        return through(np.exp(-lags / _WEATHER_MEMORY_H), impulses)

    def random_impulses() -> Array:
        return rng.normal(size=count + _SPIN_UP - 1)

    def noise(size: float) -> Array:
        return rng.normal(0, size, count)

    angles = np.radians(hours[:, None] * [SPEEDS[name] for name in _TIDE_M]) + np.arange(len(_TIDE_M))
    tide = np.cos(angles) @ list(_TIDE_M.values())
    rise = -np.sin(angles) @ [size * np.radians(SPEEDS[name]) / HOUR_S for name, size in _TIDE_M.items()]
    summer = np.cos(2 * np.pi * (hours / 24 - 208) / 365.2425)
    afternoon = np.cos(np.radians(15 * (hours - 16) + POSITION[1]))
    clearing = random_impulses()
    sunshine = 1 + 0.3 * np.tanh(felt(clearing, 30))
    rain = rng.exponential(25, count + _SPIN_UP - 1)
    rain[rng.random(len(rain)) >= 1 / 900] = 0
    freshets = felt(rain, 70)
    warmth = ((1 + summer) / 2) ** 3

    warming = random_impulses()
    temperature = 17 + 11 * summer + 1.2 * felt(warming, 90) + 0.8 * sunshine * afternoon - 0.6 * summer * tide
    temperature += noise(0.04)
    salinity = (20 + felt(random_impulses(), 200) + 1.5 * tide) * np.exp(-freshets / 5) + noise(0.03)
    calming = random_impulses()
    stagnation = warmth * (22 + 10 * felt(calming, 50))  # still summer nights go hypoxic
    percent = 96 - stagnation + (5 + 24 * warmth) * sunshine * afternoon + 6 * tide
    percent = percent + 2 * felt(random_impulses(), 8) + noise(0.4)
    percent = np.maximum(percent, 1)
    salinity = np.maximum(salinity, 0.1)
    mgl = percent / 100 * oxygen_solubility_mgl(temperature, salinity)
    ph = 7.3 + 0.005 * percent + 0.012 * salinity + noise(0.008)
    velocity = 150 * rise + noise(0.002)  # flow over the reef's slope, far quicker than the surface rises
    deepening = random_impulses()
    level = 1.6 + tide + 0.08 * felt(deepening, 25) + noise(0.004)
    columns = {"temperature": temperature, "salinity": salinity, "vertical_velocity": velocity, "tide": level}
    columns |= {"do_percent": percent, "do_mgl": mgl, "ph": ph}
    water = np.column_stack([columns.get(name, np.full(count, np.nan)) for name in FORECAST_VARIABLES]).round(3)

    height_of_sun = np.cos(np.radians(15 * (hours - 12.5) + POSITION[1])) + 0.3 * summer
    clearness = np.tanh(in_the_air(clearing))
    weather = {
        "air_temperature": 16 + 12 * summer + 4 * in_the_air(warming) + 3 * afternoon,
        "wind_speed": np.maximum(6 - 2.5 * in_the_air(calming), 0.2),
        "wind_direction": (200 - 60 * in_the_air(deepening)) % 360,
        "pressure": 1015 - 4 * in_the_air(deepening),
        "sunlight": np.maximum(height_of_sun, 0) * (500 + 250 * clearness),
        "rain": rain[-count:],
        "humidity": 75 - 15 * clearness - 8 * afternoon,
    }
    return water, np.column_stack([weather[name] for name in WEATHER_VARIABLES]).round(1)
