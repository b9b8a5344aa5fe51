"""What a technician should be reminded of: a sonde that is due for cleaning, and a battery that is running down."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from reefcast.core.arrays import Array
from reefcast.core.times import DAY_S
from reefcast.messages import Health
from reefcast_shore.buoy import Buoy
from reefcast_shore.notices import fleet_words
from reefcast_shore.notices.notice import FleetNews
from reefcast_shore.notices.told import Told

Chores = dict[str, str]  # the details of each
CLEANING = "due for cleaning"
BATTERY = "battery running down"
BATTERY_DAYS = 7  # whose lows show the trend
_MIN_BATTERY_DAYS = 4
_WARNING_DAYS = 10  # enough to plan a boat trip
_MIN_FALL_V_A_DAY = 0.01
_ADVICE = {
    CLEANING: "Mark the visit with `service start` and `service end`, which also resets this reminder.",
    BATTERY: "Check the panel, or bring a charged battery.",
}


def note_service(told: Told, health: Health, now_s: float) -> None:
    """A buoy whose clock is not set cannot say when it was last serviced, so the shore remembers too."""
    if health.in_service or told.unserviced_since_s is None:
        told.unserviced_since_s = now_s
    if health.days_since_service is not None and not health.in_service:
        told.unserviced_since_s = health.time.timestamp() - health.days_since_service * DAY_S


def chores_of(buoy: Buoy, told: Told, daily_lows_v: Array, clean_every_days: int, now_s: float) -> Chores:
    """`daily_lows_v` are the battery's, on the last whole days; NaN where there is none."""
    found = {CLEANING: _cleaning(told, clean_every_days, now_s), BATTERY: _battery(buoy, daily_lows_v)}
    return {chore: details for chore, details in found.items() if details}


def _cleaning(told: Told, every_days: int, now_s: float) -> str | None:
    days = (now_s - (told.unserviced_since_s or now_s)) / DAY_S
    return f"no service visit for {days:.0f} days." if 0 < every_days <= days else None


def _battery(buoy: Buoy, lows_v: Array) -> str | None:
    """A day's low is free of the sun's charging, and the median of the falls ignores one dull day."""
    limits = [each.value for each in buoy.thresholds() if each.variable == "battery" and each.side != "above"]
    days = np.flatnonzero(~np.isnan(lows_v))
    if not limits or len(days) < _MIN_BATTERY_DAYS or np.isnan(lows_v[-1]):
        return None
    fall_v_a_day = -float(np.median(np.diff(lows_v[days]) / np.diff(days)))
    spare_v = lows_v[-1] - max(limits)
    was_recharged = lows_v[-1] > lows_v[days[-2]] + fall_v_a_day
    if fall_v_a_day < _MIN_FALL_V_A_DAY or was_recharged or not 0 < spare_v <= _WARNING_DAYS * fall_v_a_day:
        return None
    return (
        f"down to {lows_v[-1]:.2f} V and falling {fall_v_a_day:.2f} V a day, "
        f"so {max(limits):g} V in about {max(spare_v / fall_v_a_day, 2):.0f} days."
    )


def reminders(
    chores: Mapping[str, Chores], told: Mapping[str, Told], clean_every_days: int, now_s: float
) -> list[FleetNews]:
    """`chores` are by buoy. One that stays undone is told again only after as long as it took to come due."""
    found = []
    for chore, again_days in ((CLEANING, clean_every_days), (BATTERY, _WARNING_DAYS)):
        details = {
            buoy: own[chore]
            for buoy, own in chores.items()
            if chore in own and abs(now_s - told[buoy].reminded_s.get(chore, 0)) >= again_days * DAY_S
        }
        for buoy in details:
            told[buoy].reminded_s[chore] = now_s
        if details:
            found.append(FleetNews("upkeep", partial(fleet_words.chore, chore, details, _ADVICE[chore]), list(details)))
    return found
