"""Sea-Bird's converted `.cnv` files, which name each column on a line of its own."""

import io
import re

import numpy as np
import pandas as pd

from reefcast.core.times import DAY_S, HOUR_S
from reefcast.errors import UserError

_COLUMN = re.compile(r"(?m)^# name \d+ = ([^:\r\n]+): *([^\r\n]*)")
# By a column's description. Second sensors, raw voltages and the solubility of oxygen match none.
_MEANINGS = {
    r"Temperature": "Temperature",
    r"Salinity(, Practical)?": "Salinity",
    r"Conductivity": "Conductivity",
    r"Specific Conductance": "Specific conductance",
    r"Oxygen(, (SBE \d+|Beckman/YSI|Optode, Aanderaa))?": "Oxygen",
    r"Depth": "Depth",
    r"pH": "pH",
}
_SECONDS_SINCE_2000_S = 946_684_800
_ELAPSED_S = {"timeS": 1, "timeM": 60, "timeH": HOUR_S}
_FIELD_WIDTH = 11
_LONGEST_CAST_S = 3 * HOUR_S
_LEAST_CAST_M = 3


def is_seabird(text: str) -> bool:
    return text.lstrip().startswith(("*", "#")) and "*END*" in text[:200_000] and bool(_COLUMN.search(text[:200_000]))


def _setting(header: str, name: str) -> str:
    found = re.search(rf"(?m)^# {name} = ([^\r\n]*)", header)
    return found[1].strip() if found else ""


def _header_for(name: str, description: str) -> str:
    what, _, bracketed = description.partition("[")
    unit = bracketed.partition("]")[0].rpartition(",")[2].strip()
    label = next((label for pattern, label in _MEANINGS.items() if re.fullmatch(pattern, what.strip())), name)
    return f"{label} ({unit})" if unit else label


def _times_s(table: pd.DataFrame, header: str) -> "pd.Series[float]":
    """By the instrument's clock."""
    start = pd.to_datetime(_setting(header, "start_time").partition("[")[0], errors="coerce")
    if pd.isna(start):
        raise UserError("it has no `start_time`; convert it again with SBE Data Processing")
    if name := next((name for name in ("timeK", "timeQ", "timeN", "timeY") if name in table), None):
        since_1970 = abs(table[name].iloc[0] - start.timestamp()) < _SECONDS_SINCE_2000_S / 2
        return table[name] + (0 if since_1970 else _SECONDS_SINCE_2000_S)
    if name := next((name for name in ("timeJV2", "timeJ", "timeSCP") if name in table), None):
        years = start.year + (table[name].diff() < -300).cumsum()  # the day may start again at New Year
        new_years_s = years.map({year: pd.Timestamp(year, 1, 1).timestamp() for year in years.unique()})
        return (new_years_s + (table[name] - 1) * DAY_S).round()
    if name := next((name for name in _ELAPSED_S if name in table), None):
        return start.timestamp() + table[name] * _ELAPSED_S[name]
    if interval := re.fullmatch(r"seconds: *([\d.]+)", _setting(header, "interval")):
        return pd.Series(start.timestamp() + float(interval[1]) * np.arange(len(table)), table.index)
    raise UserError("it has no time for each scan; convert it again with the variable 'Time, Instrument'")


def as_csv(text: str) -> str:
    header, _, body = text.partition("*END*")
    described = dict(_COLUMN.findall(header))
    # A value that fills its field touches the one before.
    lines = [line for line in body.splitlines() if line.strip()]
    rows = [
        cells if len(cells := line.split()) == len(described) else re.findall(f".{{{_FIELD_WIDTH}}}", line)
        for line in lines
    ]
    whole = "\n".join(",".join(cells) for cells in rows if len(cells) == len(described))
    if len(rows) - whole.count("\n") > 2 or not whole:  # a torn last line is no fault
        raise UserError(f"its rows do not have the header's {len(described)} columns; convert it again, as ASCII")
    table = pd.read_csv(io.StringIO(whole), names=list(described)).apply(pd.to_numeric, errors="coerce")
    times_s = _times_s(table, header)
    is_bad = table == pd.to_numeric(_setting(header, "bad_flag"), errors="coerce")
    table = table.mask(is_bad)[~is_bad["flag"]] if "flag" in table else table.mask(is_bad)
    table = table.drop(columns=[name for name in table if str(name).startswith(("time", "flag"))])
    table.columns = [_header_for(name, described[name]) for name in table.columns]
    if depth := next((name for name in table.columns if name.startswith(("Depth", "pr"))), None):
        values = table.loc[:, [depth]].iloc[:, 0]
        if times_s.max() - times_s.min() < _LONGEST_CAST_S and values.max() - values.min() > _LEAST_CAST_M:
            table = table.rename(columns={depth: "Sample depth"})  # a cast, and not a mooring
    is_utc = re.search(r"NMEA|UTC", _setting(header, "start_time"))
    table.insert(
        0, "Time (UTC)" if is_utc else "Time", pd.to_datetime(times_s, unit="s", errors="coerce").dt.round("ms")
    )
    return str(table.to_csv(index=False))
