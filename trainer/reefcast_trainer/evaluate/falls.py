"""Falls of oxygen, and whether they were warned of. The terms are those of docs/accuracy.md."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from reefcast.alerts.rules import rules_from
from reefcast.core.arrays import Array
from reefcast.core.series import HORIZON_HOURS
from reefcast.core.variables import DO_MGL
from reefcast_trainer.evaluate.replay import RuleHour
from reefcast_trainer.windows import Windows

OXYGEN_RULES = [rule for rule in rules_from([], [], []) if rule.when[0].variable == "do_mgl"]
_NOTICE_HOURS = 3  # a warning must stand this long before a fall
_MIN_KNOWN_HOURS = 20  # of a day, for it to count as clear


def oxygen_by_hour(windows: Windows, risks: Sequence[RuleHour], scored_hours: Array) -> pd.DataFrame:
    """A row for each of the record's hours: its oxygen, whether its forecast is scored, and each rule's warning."""
    table = pd.DataFrame({"do_mgl": windows.values[:, DO_MGL]}, pd.Index(windows.hours, name="time"))
    table["is_scored"] = np.isin(windows.hours, scored_hours)
    for rule in OXYGEN_RULES:
        table[rule.name] = np.isin(
            windows.hours, [each.hour for each in risks if each.warned and each.rule == rule.name]
        )
    return table


def falls_table(by_hour: pd.DataFrame) -> pd.DataFrame:
    def in_day_to(hours: "pd.Series[bool]") -> "pd.Series[float]":
        return hours.rolling(HORIZON_HOURS).sum()

    known = in_day_to(by_hour.do_mgl.notna())
    rows = {}
    for rule in OXYGEN_RULES:
        threshold = rule.when[0].threshold
        is_low = by_hour.do_mgl < threshold
        lows = in_day_to(is_low)
        is_clear = (lows == 0) & (known >= _MIN_KNOWN_HOURS)
        could_warn = by_hour.is_scored.shift(_NOTICE_HOURS, fill_value=False)
        falls = is_low & is_clear.shift(fill_value=False) & could_warn
        caught = falls & by_hour[rule.name].shift(_NOTICE_HOURS, fill_value=False)
        follows = lows.shift(-HORIZON_HOURS) > 0
        is_decided = follows | is_clear.shift(-HORIZON_HOURS, fill_value=False)
        warned = by_hour[rule.name] & by_hour.is_scored & is_clear & is_decided
        rows[f"under {threshold:g} mg/L"] = {
            "low_hours": int((is_low & by_hour.is_scored.shift(fill_value=False)).sum()),
            "falls": int(falls.sum()),
            "caught": int(caught.sum()),
            "missed": int((falls & ~caught).sum()),
            "warned_hours": int(warned.sum()),
            "came_true": follows[warned].mean(),
            "under_warning": by_hour[rule.name][by_hour.is_scored].mean(),
        }
    return pd.DataFrame.from_dict(rows, orient="index")
