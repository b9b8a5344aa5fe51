"""From local time to UTC."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd

from reefcast.core.arrays import Array
from reefcast.core.times import HOUR_S
from reefcast.errors import UserError
from reefcast_trainer.files.clock_changes import evidence_for

_ABBREVIATIONS = {
    "Z": 0, "UTC": 0, "GMT": 0, "EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8,
    "PDT": -7, "AKST": -9, "AKDT": -8, "HST": -10, "AST": -4, "ADT": -3, "CET": 1, "CEST": 2, "AEST": 10,
    "AEDT": 11, "AWST": 8, "NZST": 12, "NZDT": 13,
}  # fmt: skip
_OFFSET = r"(?:UTC|GMT)?\s*([-+−])\s*(\d{1,2})(?::?(\d\d))?"


def offset_s(text: str) -> float:
    """Seconds east of UTC for `-05:00`, `GMT+10` or `EST`; NaN for anything else."""
    text = text.strip().upper()
    if spelt_out := re.fullmatch(
        r"([ECMPA])(?:ASTERN|ENTRAL|OUNTAIN|ACIFIC|TLANTIC) ([SD])(?:TANDARD|AYLIGHT) TIME", text
    ):
        text = f"{spelt_out[1]}{spelt_out[2]}T"
    if (found := re.fullmatch(_OFFSET, text)) and int(found[2]) <= 14 and int(found[3] or 0) < 60:
        return (1 if found[1] == "+" else -1) * (int(found[2]) * HOUR_S + int(found[3] or 0) * 60)
    return _ABBREVIATIONS.get(text, np.nan) * HOUR_S


@cache
def _zone_names() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones()}


def zone_called(text: str) -> tzinfo | None:
    if not np.isnan(seconds := offset_s(text)):
        return timezone(timedelta(seconds=seconds))
    name = _zone_names().get(text.strip().lower())
    return ZoneInfo(name) if name else None


def parse_zone(text: str) -> tzinfo:
    if zone := zone_called(text):
        return zone
    raise UserError(f"--tz {text!r} is no time zone; give a name like America/New_York or an offset like -05:00")


def as_option(zone: tzinfo) -> str:
    return f"--tz={str(zone).removeprefix('UTC') or 'UTC'}"


def zone_named_in(label: str) -> tuple[tzinfo, bool] | None:
    """The zone that a header or title line states, and whether it is beyond doubt (`CST` is also China's)."""
    label = label.replace("_", " ").upper()
    if found := re.search(rf"(?:UTC|GMT|OFFSET ?[=:]){_OFFSET}", label):
        seconds = offset_s(f"{found[1]}{found[2]}:{found[3] or '00'}")
        return None if np.isnan(seconds) else (timezone(timedelta(seconds=seconds)), True)
    words = {word for word in re.findall(r"[A-Z]{3,}", label) if word in _ABBREVIATIONS}
    if re.search(r"TIME(STAMP)?(UTC|GMT)\b", label) or (words and words <= {"UTC", "GMT"}):
        return UTC, True
    return (parse_zone(words.pop()), False) if len(words) == 1 else None


def _is_second_pass(hour: "pd.Series[float]") -> "pd.Series[bool]":
    """In the hour that happens twice: from where the clock goes back; or if the rows were sorted, each repeat."""
    return hour.duplicated() if hour.is_monotonic_increasing else (hour.diff() <= 0).cummax()


def to_utc(
    local_s: Array,
    zone: tzinfo,
    always_standard: bool = False,
    series: Array | None = None,
    stated: tzinfo | None = None,
) -> Array:
    """Seconds since 1970 (row,), from the local clock to UTC. `series` numbers the rows, if they hold several.

    `stated` is the offset that the header gives, which is the remedy if the clock does not follow `zone`.
    """
    if fixed := isinstance(zone, timezone) and zone.utcoffset(None):
        return local_s - fixed.total_seconds()
    if isinstance(zone, timezone):
        return local_s
    newest_first = np.nansum(np.sign(np.diff(local_s))) < 0
    ordered = local_s[::-1] if newest_first else local_s
    stamps = pd.DatetimeIndex(pd.to_datetime(np.round(ordered), unit="s"))

    def localised(summer: bool) -> Array:
        aware = stamps.tz_localize(zone, ambiguous=np.full(len(stamps), summer), nonexistent="NaT")
        return ((aware - pd.Timestamp(0, tz=UTC)) / pd.Timedelta(seconds=1)).to_numpy(float)

    early = localised(True)
    late = localised(False)
    twice = np.flatnonzero(late > early)
    of_rows = np.zeros(len(ordered)) if series is None else series[::-1] if newest_first else series
    passes = pd.Series(ordered[twice]).groupby([ordered[twice] // 86400, of_rows[twice]])
    second = passes.transform(_is_second_pass).to_numpy(bool)
    skipped = np.isnan(early) & ~np.isnan(ordered)
    offsets = np.unique((ordered - early)[~np.isnan(early)])
    when = datetime.fromtimestamp(np.nanmax(ordered), zone)
    standard = (when.utcoffset() or timedelta()) - (when.dst() or timedelta())
    runs_on = twice.size and not second.any() and np.nanmax(ordered) > ordered[twice[-1]] + HOUR_S
    runs_on = runs_on and not evidence_for(zone, np.unique(ordered))
    if skipped.any() or runs_on or (always_standard and (offsets != standard.total_seconds()).any()):
        raise UserError(
            f"{zone} has daylight saving, but this file is in {stated or 'standard time'} all year: its clock does not "
            f"change with the season. Use {as_option(stated or timezone(standard))}"
        )
    utc = early.copy()
    utc[twice[second]] = late[twice[second]]
    return utc[::-1] if newest_first else utc
