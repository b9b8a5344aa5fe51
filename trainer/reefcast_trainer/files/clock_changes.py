"""Whether a logger's clock follows daylight saving. A header may say otherwise, so the rows are the evidence."""

from datetime import UTC, datetime, timedelta, tzinfo
from functools import cache
from itertools import pairwise
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from reefcast.core.arrays import Array
from reefcast.core.times import DAY_S, HOUR_S

Evidence = Literal["repeats an hour", "skips an hour"]
# One for each offset and rule that a coast has.
_ZONES = (
    "America/Los_Angeles", "America/Denver", "America/Chicago", "America/New_York", "America/Halifax",
    "America/St_Johns", "America/Anchorage", "Europe/London", "Europe/Paris", "Europe/Athens", "Australia/Sydney",
    "Australia/Adelaide", "Pacific/Auckland", "America/Santiago",
)  # fmt: skip
_MAX_STEP_S = 6 * HOUR_S
_AROUND_S = 3 * HOUR_S
_SEASONS_CHANGE = (2, 3, 4, 9, 10, 11)  # the months in which any of them changes


class _Change(NamedTuple):
    start_s: float  # by the local clock, of the hour that is skipped or repeated
    is_repeat: bool


@cache
def _changes(zone: tzinfo, year: int) -> list[_Change]:
    def offsets_s(utc: pd.DatetimeIndex) -> Array:
        return np.asarray((utc.tz_convert(zone).tz_localize(None) - utc.tz_localize(None)).total_seconds())

    days = pd.date_range(f"{year}-01-01", f"{year + 1}-01-01", tz=UTC)
    changes = []
    for day in days[np.flatnonzero(np.diff(offsets_s(days)))]:
        steps = pd.date_range(day, periods=49, freq="30min")
        offsets = offsets_s(steps)
        step = int(np.flatnonzero(np.diff(offsets))[0]) + 1
        changes.append(_Change(steps[step].timestamp() + offsets[step - 1 : step + 1].min(), offsets[-1] < offsets[0]))
    return changes


def _usual_step_s(ordered_s: Array) -> float:
    every = max(len(ordered_s) // 1000, 1)
    steps_s = ordered_s[1::every] - ordered_s[:-1:every]
    return float(np.median(steps_s)) if steps_s.size else 0


def _finding_by_phase(local_s: Array, change: _Change) -> bool | None:
    """Rows that are hours apart show it as one step that is an hour out."""
    place = np.searchsorted(local_s, change.start_s)
    steps_s = np.diff(local_s[max(place - 3, 0) : place + 4])
    if len(steps_s) < 6:
        return None
    odd_s = steps_s[steps_s != np.median(steps_s)] - np.median(steps_s)
    if not odd_s.size:
        return False
    return odd_s.tolist() == [-HOUR_S if change.is_repeat else HOUR_S] or None


def _finding(local_s: Array, change: _Change) -> bool | None:
    """Whether the clock changed there; None if the rows cannot say. `local_s` is sorted."""
    if HOUR_S < _usual_step_s(local_s) <= _MAX_STEP_S:
        return _finding_by_phase(local_s, change)
    start_s, end_s = change.start_s, change.start_s + HOUR_S
    edges = np.searchsorted(local_s, [start_s - _AROUND_S, start_s, end_s, end_s + _AROUND_S])
    before, within, after = (local_s[first:end] for first, end in pairwise(edges))
    if not (before.size and after.size):
        return None
    steps_s = np.concatenate([np.diff(before), np.diff(after)])
    step_s = np.median(steps_s) if steps_s.size else HOUR_S
    if not 0 < step_s <= HOUR_S or after[0] - end_s >= step_s or start_s - before[-1] > step_s:
        return None
    expected = HOUR_S / step_s
    if not change.is_repeat:
        return not within.size
    return bool(within.size > 1.5 * expected) if within.size > 0.5 * expected else None


def evidence_for(zone: tzinfo, local_s: Array) -> Evidence | None:
    """That one series' times follow this zone's changes.

    One change that they plainly miss refutes it. But people remove a repeated hour, so a skipped one outweighs that.
    """
    ordered = np.sort(local_s[(local_s > 0) & (local_s < 1 << 32)])
    if not ordered.size:
        return None
    years = (
        np.unique(ordered[:: max(len(ordered) // 500, 1)].astype("datetime64[s]").astype("datetime64[Y]")).astype(int)
        + 1970
    )
    found = [(change, _finding(ordered, change)) for year in years.tolist() for change in _changes(zone, year)]
    followed = [change for change, finding in found if finding]
    missed = [change for change, finding in found if finding is False]
    has_skip = any(not change.is_repeat for change in followed)
    if not followed or any(not (change.is_repeat and has_skip) for change in missed):
        return None
    return "repeats an hour" if any(change.is_repeat for change in followed) else "skips an hour"


def has_odd_sunday(local_s: Array) -> bool:
    """A quick test, which every clock that changed passes: an hour is repeated or left out, early on a Sunday."""
    ordered = np.sort(local_s[~np.isnan(local_s)])
    steps_s = np.diff(ordered)
    usual_s = _usual_step_s(ordered)
    is_an_hour_out = np.abs(np.abs(steps_s - usual_s) - HOUR_S) < max(min(usual_s, HOUR_S) / 2, 1)
    odd_s = ordered[1:][(steps_s < usual_s / 2) | is_an_hour_out] + HOUR_S  # Chile's changes late on Saturday
    is_early_sunday = (odd_s // DAY_S % 7 == 3) & (odd_s % DAY_S <= 6 * HOUR_S + usual_s)
    months = odd_s[is_early_sunday].astype("datetime64[s]").astype("datetime64[M]").astype(int) % 12 + 1
    return bool(np.isin(months, _SEASONS_CHANGE).any())


def zones_that_fit(offset: timedelta, local_s: Array) -> dict[str, Evidence]:
    """Those that have this offset in one season, and whose changes the rows follow.

    A logger takes its offset when it is started, so a zone that had it at the first row comes first.
    """
    found = {}
    for name in _ZONES if has_odd_sunday(local_s) else ():
        zone = ZoneInfo(name)
        offsets = {datetime(2020, month, 1, tzinfo=zone).utcoffset() for month in (1, 7)}
        if offset in offsets and (evidence := evidence_for(zone, local_s)):
            found[name] = evidence

    def starts_otherwise(name: str) -> bool:
        return datetime.fromtimestamp(local_s[local_s > 0].min(), ZoneInfo(name)).utcoffset() != offset

    return {name: found[name] for name in sorted(found, key=starts_otherwise)}
