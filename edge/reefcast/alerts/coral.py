"""Coral heat stress, as NOAA Coral Reef Watch defines it."""

from bisect import bisect_right
from collections.abc import Mapping

import numpy as np
from msgspec import Struct

from reefcast.core.arrays import Array

DAYS = 84
_MIN_HOURS = 18  # fewer would lean towards day or night
_ALERTS_FROM = (4, 8, 12, 16, 20)  # degree heating weeks, for levels 1 to 5


class HeatStress(Struct, frozen=True):
    hotspot: float | None  # °C over the maximum monthly mean; None if the day has no mean
    dhw: float  # °C-weeks
    level: str | None
    days: int  # of the last 84 that have a mean


def last_whole_day(hour: int) -> int:
    """In days since 1970, once `hour` has its value."""
    return (hour + 1) // 24 - 1


def with_yesterday(daily: dict[int, float], hour: int, temperatures: Array) -> dict[int, float]:
    """Add the mean of the last whole UTC day, from the hourly `temperatures` (hour,) that end at `hour`."""
    day = last_whole_day(hour)
    if day in daily:
        return daily
    hours = np.arange(hour + 1 - len(temperatures), hour + 1)
    values = temperatures[(hours // 24 == day) & ~np.isnan(temperatures)]
    kept = {past: mean for past, mean in daily.items() if day - DAYS < past <= day}
    if len(values) >= _MIN_HOURS:
        kept[day] = round(float(values.mean()), 3)
    return kept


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
