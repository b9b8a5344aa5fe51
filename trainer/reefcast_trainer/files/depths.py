"""The depth at which a sample was taken. It is no tide, and several depths are not one series."""

import re

import numpy as np
import pandas as pd

from reefcast.core.arrays import Array
from reefcast.core.units import unit_key
from reefcast.errors import UserError
from reefcast_trainer.files import names
from reefcast_trainer.files.table import Table

DepthRange = tuple[float, float]
_OF_A_SAMPLE = re.compile(
    r"(sampl(e|ing)|nominal|measurement|collection)depth(m|ft|meters|metres|feet)?|"
    r"(activity|result)depthheight(measure)+(value)?|sensordepthatlowtidem?"
)
_ONE_LAYER = 1.0  # depths that differ by no more are one series, in the file's own unit
_TOLERANCE = 0.25
_MIN_PROFILES = 2
_LEAP_M = 1.0
_LEAP_S = (20, 300)  # waves are quicker


def parse_depth(text: str) -> DepthRange:
    found = re.fullmatch(r"\s*(-?\d*\.?\d+)\s*(?:(?:-|to|:)\s*(-?\d*\.?\d+)\s*)?", text)
    if not found:
        raise UserError(f"--depth {text!r} must be a number or a range in the file's own unit, such as 0.5 or 8-12")
    first = float(found[1])
    if found[2] is None:
        return first - _TOLERANCE, first + _TOLERANCE
    return min(first, float(found[2])), max(first, float(found[2]))


def depth_columns(table: Table) -> tuple[list[int], list[int]]:
    """Those that are surely a sample's; and those of a table in wide form, which may be a moored sonde's."""
    own = [(column, header) for column, header in enumerate(table.headers) if column not in table.parts]
    sure = [column for column, header in own if _OF_A_SAMPLE.fullmatch(unit_key(header.partition(" (")[0]))]
    plain = [column for column, header in own if (match := names.recognise(header)) and match.name.datum == "Depth"]
    heights = [column for column, header in own if re.fullmatch(r"(z|altitude)m?", unit_key(header))]  # ERDDAP's
    return ([*sure, *plain], []) if table.is_long else (sure, plain + heights)


def is_a_profile(times_s: Array, depths: Array) -> bool:
    """Several depths at one time, again and again. An hour that a clock repeats does not count."""
    if np.count_nonzero(np.diff(np.sort(times_s)) == 0) < _MIN_PROFILES:
        return False
    spans = pd.Series(depths).groupby(times_s).agg(["min", "max"]).dropna()
    spread = spans["max"] - spans["min"]
    return bool((spread > _TOLERANCE).sum() >= max(1, len(spread) / 2))


def is_a_profiler(times_s: Array, depths: Array, header: str, unit: str) -> bool:
    """Again and again, it moves faster than any tide."""
    match = names.recognise(header, unit)
    metres = depths * (names.QUANTITIES["tide"].conversion_from(match.unit)[0] if match else 1)
    steps_s = np.abs(np.diff(times_s))
    is_leap = (np.abs(np.diff(metres)) >= _LEAP_M) & (steps_s >= _LEAP_S[0]) & (steps_s <= _LEAP_S[1])
    return bool(is_leap.sum() >= max(_MIN_PROFILES, len(is_leap) / 3))


def rows_at_one_depth(header: str, depths: Array, times_s: Array, wanted: DepthRange | None) -> Array:
    """(row,): whether to keep it. `times_s` is NaN for a row that is not used anyway."""
    used = ~np.isnan(times_s) & ~np.isnan(depths)
    if not used.any():
        return np.ones(len(depths), bool)
    distinct, counts = np.unique(depths[used], return_counts=True)
    listing = ", ".join(f"{depth:g}" for depth in distinct[:12]) + (" and more" if len(distinct) > 12 else "")
    if wanted is None:
        if np.ptp(distinct) > _ONE_LAYER or is_a_profile(times_s[used], depths[used]):
            raise UserError(
                f"{header!r} gives several depths ({listing}), which are not one series; "
                f"choose with --depth={distinct[counts.argmax()]:g}, or give a range such as 8-12"
            )
        return np.ones(len(depths), bool)
    kept: Array = (depths >= wanted[0]) & (depths <= wanted[1])
    if not (kept & used).any():
        raise UserError(f"no row is at that --depth; {header!r} gives {listing}")
    return kept
