"""When to sample, and when an hour closes. Pure functions of the time."""

from collections.abc import Iterable

from reefcast.core.times import HALF_HOUR_S, HOUR_S

LOW_OXYGEN_PERIOD_S = 15 * 60
CONFIRMATION_PATIENCE_S = 120  # for a second sample, before an alert goes out unconfirmed
_WIPE_DELAY_S = 300  # a reading is timed at its end, which after a wipe is up to this long after its slot
_EARLY_S = 1.0  # a wait may end this early, and must not take the same slot twice
_PAST_HALF_HOUR_S = 0.5  # an hour closes after half past, and not at it
_LATE_S = 0.01  # so that rounding never puts a reading before its slot


def sampling_period_s(usual_s: float, faster: bool) -> float:
    return min(usual_s, LOW_OXYGEN_PERIOD_S) if faster else usual_s


def until_next_slot_s(utc_s: float, period_s: float) -> float:
    """Slots start at multiples of the period."""
    into_slot_s = (utc_s + _EARLY_S) % period_s - _EARLY_S
    return period_s - into_slot_s + _LATE_S


def until_half_hour_s(utc_s: float) -> float:
    return HALF_HOUR_S - utc_s % HALF_HOUR_S + _PAST_HALF_HOUR_S


def nearest_readings_are_in(hour: int, next_sample_utc_s: float, last_good_utc_s: Iterable[float]) -> bool:
    """Whether each variable's last good reading is at least as near the top of `hour` as the next could be."""
    next_distance_s = next_sample_utc_s - hour * HOUR_S
    if next_distance_s > HALF_HOUR_S:
        return True
    return all(abs(utc_s - hour * HOUR_S) <= next_distance_s for utc_s in last_good_utc_s)


def hour_to_close(
    utc_s: float, next_sample_utc_s: float, last_good_utc_s: Iterable[float], sampling: bool
) -> int | None:
    """An hour closes once no later reading could be nearer to its top, and at half past at the latest."""
    hour = int(utc_s // HOUR_S)
    if utc_s % HOUR_S > HALF_HOUR_S:
        return hour
    return hour if not sampling and nearest_readings_are_in(hour, next_sample_utc_s, last_good_utc_s) else None


def hour_of_wake(utc_s: float, period_s: float) -> int:
    """For a buoy that sleeps: its timer may wake it a little before the hour."""
    return int((utc_s + period_s / 2) // HOUR_S)


def wipe_is_due(interval_s: float, unwiped_s: float) -> bool:
    """An interval of 0 means never."""
    return interval_s > 0 and unwiped_s > interval_s - _WIPE_DELAY_S
