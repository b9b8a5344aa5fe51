"""Coral heat stress, as NOAA Coral Reef Watch defines it."""

from bisect import bisect_right
from collections.abc import Mapping

import numpy as np

from reefcast.messages import HeatStress
from reefcast.variables import Array

DAYS = 84
_FEWEST_HOURS = 18  # fewer would lean towards day or night
_ALERTS_FROM = (4, 8, 12, 16, 20)


def with_yesterday(daily: Mapping[int, float], hour: int, temperatures: Array) -> dict[int, float]:
    """Add the mean of the last whole UTC day, from the hourly values that end at `hour`."""
    day = (hour + 1) // 24 - 1
    hours = np.arange(hour + 1 - len(temperatures), hour + 1)
    values = temperatures[(hours // 24 == day) & ~np.isnan(temperatures)]
    kept = {past: mean for past, mean in daily.items() if day - DAYS < past <= day}
    return kept | ({day: round(float(values.mean()), 3)} if len(values) >= _FEWEST_HOURS else {})


def heat_stress(daily: Mapping[int, float], day: int, max_monthly_mean: float) -> HeatStress:
    """A missing day adds nothing, so with gaps the degree heating weeks are a lower bound."""
    hotspots = {past: round(mean - max_monthly_mean, 2) for past, mean in daily.items() if day - DAYS < past <= day}
    dhw = sum(hotspot for hotspot in hotspots.values() if hotspot >= 1) / 7
    hotspot = hotspots.get(day)
    return HeatStress(hotspot, round(dhw, 2), None if hotspot is None else _level(hotspot, dhw), len(hotspots))


def _level(hotspot: float, dhw: float) -> str:
    if hotspot < 1:
        return "watch" if hotspot > 0 else "no stress"
    alert = bisect_right(_ALERTS_FROM, dhw)
    return f"alert {alert}" if alert else "warning"
