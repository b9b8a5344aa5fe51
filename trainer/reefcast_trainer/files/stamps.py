"""Finding a table's time columns and reading them."""

import re
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from reefcast.core.arrays import Array
from reefcast.core.units import unit_key
from reefcast.errors import UserError
from reefcast_trainer.files import dates, names, zones
from reefcast_trainer.files.table import COMPACT_STAMP, TIME_NAME, Cells, Table, looks_like_date

_PARTS = (
    "yy|yyyy|yr|year",
    "mm|mo|mon|month",
    "dd|dy|day",
    "hh|hr|hour",
    "mm|mn|min|minute",
    "ss|sec|second",
)
_SPREADSHEET_DAY_ZERO = r"^(1899-12-3[01]|1900-01-0[01])[ T]"
_OTHER_TIME = re.compile(r"calib|elapsed|download|fract|offset|duration|zone", re.I)
_NEARLY_MEASURED = re.compile(r"(?i:creat|receiv)|(?<![a-z])(?i:end)|End")
_LONG_AFTER = re.compile(r"modif|updat|analy", re.I)
_CLOCK_FIRST = re.compile(r"^(\d\d?:\d\d(?::\d\d)?) +(\d+[-/.]\w+[-/.]\d+)$")  # Hydstra's
_ZONE_COLUMN = re.compile(
    r"tz(cd|code|name)?|(activity)?(start)?(time)*(time)?zone(code|name|cd|id)?|(utc|gmt)offset|zeitzone"
)
# Each is given a column's sample, and gives a true value for every cell of that kind.
_KINDS: dict[str, Callable[[list[str]], Iterable[object]]] = {
    "clock first": partial(map, _CLOCK_FIRST.fullmatch),
    "clock": lambda sample: _are_clocks([text for text in sample if ":" in text]),
    "compact": partial(map, COMPACT_STAMP.fullmatch),
    "half": partial(map, re.compile(r"[AaPp][Mm]").fullmatch),
    "stamp": partial(map, lambda text: looks_like_date(text) and re.search(r"[ T]\d{1,2}[:.]\d\d", text)),
    "unix": partial(map, re.compile(r"[12]?\d{9}(\d{3})?(\.\d*)?").fullmatch),
    "date": partial(map, lambda text: looks_like_date(text) or re.fullmatch(r"(19|20)\d{6}(\.0)?", text)),
    "serial": partial(map, re.compile(r"[345]\d{4}([.,]\d+)?").fullmatch),
}
_SPREADSHEET_DAYS_TO_1970 = 25569
_MAX_ZONES = 100


class TimeColumns(NamedTuple):
    kind: str  # "ymd" or "parts" for separate numbers, or one of `_KINDS`
    columns: list[int]
    zone_column: int | None

    def all(self) -> set[int]:
        return {*self.columns, *([] if self.zone_column is None else [self.zone_column])}


class LocalTimes(NamedTuple):
    seconds: Array
    offsets_s: Array  # NaN where a row does not state its own
    date_order: str | None


def _are_clocks(texts: list[str]) -> Array:
    clocks = pa.array([re.sub(_SPREADSHEET_DAY_ZERO, "", text) for text in texts], pa.string())
    return ~np.isnan(dates.clocks_s(clocks)[:, 0])


def _kind_of(table: Table, column: int, is_named: bool) -> str | None:
    """A number or a time of day alone could be anything, so those need a name that says time."""
    sample = table.sample_of(column)[:50]
    for kind, fits in _KINDS.items():
        is_plain = kind in ("stamp", "clock first", "date", "half") or (
            kind == "compact" and not "".join(sample).isdigit()
        )
        if (is_named or is_plain) and sum(map(bool, fits(sample))) > len(sample) / 2:
            return kind
    return None


def _kinds(table: Table, chosen: list[int]) -> dict[str, list[int]]:
    """The columns of each kind, the likeliest first. If the user has chosen some, only those."""
    kinds: dict[str, list[int]] = {}
    for column in chosen or range(len(table.headers)):
        header = table.headers[column]
        follows_date = column - 1 in kinds.get("date", []) and ":" in "".join(table.sample_of(column)[:1])
        is_named = bool(chosen or TIME_NAME.search(header) or follows_date)  # the last, for any language
        if (chosen or not _OTHER_TIME.search(header)) and (kind := _kind_of(table, column, is_named)):
            kinds.setdefault(kind, []).append(column)
    kinds = kinds if chosen else _of_the_measurement(table, kinds)
    for found in kinds.values():
        found.sort(
            key=lambda i: (not TIME_NAME.search(table.headers[i]), not zones.zone_named_in(label_of(table, [i])))
        )
    return kinds


def _of_the_measurement(table: Table, kinds: dict[str, list[int]]) -> dict[str, list[int]]:
    """Without the times at which a row was stored or edited, if there is a better one."""
    timed = {column for found in kinds.values() for column in found}
    clocks = {*kinds.get("clock", []), *kinds.get("half", [])}
    nearly = {column for column in timed if _NEARLY_MEASURED.search(table.headers[column])}
    best = {column for column in timed - nearly if not _LONG_AFTER.search(table.headers[column])}
    varying = {column for column in timed if len(set(table.sample_of(column))) > 1}
    if not best & varying and nearly & varying:  # such as the day of the deployment, beside `created_at`
        best = nearly
    if not best - clocks:
        return kinds
    return {kind: kept for kind, found in kinds.items() if (kept := [column for column in found if column in best])}


def _chosen(table: Table, text: str) -> list[int]:
    found = [table.named(text)] if table.named(text) else [table.named(part) for part in text.split("+")]
    if not all(found):
        raise UserError(f"--column time={text}: there is no such column. The columns are {table.listing()}")
    return [columns[0] for columns in found]


def find_time(table: Table, named: str | None = None) -> TimeColumns | None:
    """`named` is the user's header, or several joined by `+`."""
    chosen = _chosen(table, named) if named else []
    found = _find_time(table, chosen)
    if chosen and (found is None or not set(chosen) <= found.all()):
        example = " ".join(next(iter(table.sample_of(column)), "") for column in chosen)
        raise UserError(f"--column time={named}: {example!r} is no date and time; write them as 2024-06-30 14:00")
    return found


def _is_zone_column(table: Table, column: int, key: str) -> bool:
    """By its name; or by what it holds, if that can be nothing else."""
    sample = set(table.sample_of(column)[:50])
    if not sample:
        return False
    holds_zones = all(re.fullmatch(r"[A-Z]{3,4}|\w+/[\w/+-]+", text) and zones.zone_called(text) for text in sample)
    if key == "zone":  # which may be a growing area
        return all(map(zones.zone_called, sample))
    return bool(_ZONE_COLUMN.fullmatch(key)) or (holds_zones and not names.STATION.fullmatch(key))


def _find_time(table: Table, chosen: list[int]) -> TimeColumns | None:
    keys = [unit_key(header) for header in table.headers]
    kinds = _kinds(table, chosen)
    zone = next((i for i, key in enumerate(keys) if _is_zone_column(table, i, key)), None)
    if len(chosen) >= 3 and not kinds.keys() & {"stamp", "date", "compact"}:
        return TimeColumns("parts" if len(chosen) > 4 else "ymd", chosen, zone)
    stamps = kinds.get("stamp", [])
    midnights = [i for i in stamps if all(re.search(r" (0?0:00(:00)?|12:00(:00)? AM)$", t) for t in table.sample_of(i))]
    dated = {i for kind in kinds.keys() - {"clock", "half"} for i in kinds.get(kind, [])}
    numeric = [
        i
        for i, key in enumerate(keys)
        if (i in chosen if chosen else re.fullmatch(r"(hour|hr|time|hhmm)([a-z]{2,3}t|utc)?", key)) and i not in dated
    ]
    clock = [*kinds.get("clock", numeric)[:1], *kinds.get("half", [])[:1]]
    if clock and (days := kinds.get("date") or midnights or kinds.get("serial")):
        return TimeColumns("serial" if days == kinds.get("serial") else "date", [days[0], *clock], zone)
    if "unix" in kinds and not (stamps and zones.zone_named_in(label_of(table, stamps[:1]))):
        return TimeColumns("unix", kinds["unix"][:1], None)
    if whole := next((kind for kind in ("stamp", "compact", "clock first") if kind in kinds), None):
        return TimeColumns(whole, kinds[whole][:1], zone)
    for start in range(0 if chosen else len(keys)):
        matches = [bool(re.fullmatch(part, key)) for part, key in zip(_PARTS, keys[start:])]
        if (count := [*matches, False].index(False)) > 4:
            return TimeColumns("parts", [*range(start, start + count)], zone)
        if count >= 3:
            return TimeColumns("ymd", [*range(start, start + 3), *([start + 3] if count == 4 else clock)], zone)
    return next((TimeColumns(kind, kinds[kind][:1], zone) for kind in ("serial", "date") if kind in kinds), None)


def local_times(table: Table, time: TimeColumns, cells: dict[int, Cells], date_order: str | None) -> LocalTimes:
    first, *others = (cells[column] for column in time.columns)
    clocks = np.broadcast_to([0, np.nan], (len(first.codes), 2))
    order = None
    if time.kind == "unix":
        seconds = first.numbers()
        return LocalTimes(np.where(seconds > 1e11, seconds / 1000, seconds), np.zeros(len(seconds)), None)
    if time.kind == "serial":
        seconds = np.round((first.numbers() - _SPREADSHEET_DAYS_TO_1970) * 86400)
    elif time.kind in ("ymd", "parts"):
        year = first.numbers()
        year += np.select([year > 99, year >= 70], [0, 1900], 2000)
        days = pd.DataFrame({"year": year, "month": others.pop(0).numbers(), "day": others.pop(0).numbers()})
        seconds = (pd.to_datetime(days, errors="coerce") - pd.Timestamp(0)).dt.total_seconds().to_numpy()
        if time.kind == "parts":
            seconds = seconds + sum(part.numbers() * size_s for part, size_s in zip(others, (3600, 60, 1)))
            others = []
    else:
        if time.kind == "compact":
            spelt_out = first.texts.str.replace(f"^{COMPACT_STAMP.pattern}$", r"\1-\2-\3 \4:\5:\6\7", regex=True)
            first = first._replace(texts=spelt_out.str.replace(r":(Z|[-+].*|)$", r"\1", regex=True))
        elif time.kind == "clock first":
            first = first._replace(texts=first.texts.str.replace(_CLOCK_FIRST.pattern, r"\2 \1", regex=True))
        day, clock = dates.split_stamps(pa.chunked_array(pa.array(first.texts)).combine_chunks())
        numbered, order = dates.days_since_1970(day.dictionary.to_pylist(), date_order, _order_hint(table, time))
        seconds = (numbered * 86400).take(day.indices.to_numpy().take(first.codes))
        clocks = dates.clocks_s(clock.dictionary).take(clock.indices.to_numpy().take(first.codes), axis=0)
    if others:
        clocks = _clock_column(*others)
    local_s, offsets = seconds + clocks[:, 0], clocks[:, 1]
    if time.zone_column is not None:
        offsets = np.where(np.isnan(offsets), _offsets_in(cells[time.zone_column], local_s, table), offsets)
    return LocalTimes(local_s, offsets, order)


def _offsets_in(column: Cells, local_s: Array, table: Table) -> Array:
    """(row,), from a column of offsets, abbreviations or zones' names."""
    offsets = np.full(len(local_s), np.nan)
    series = table.series_of_rows()
    for code, text in enumerate(column.texts.iloc[:_MAX_ZONES]):
        zone = zones.zone_called(re.sub(r"^(?=\d)", "+", text))
        rows = np.flatnonzero((column.codes == code) & ~np.isnan(local_s))
        if zone and rows.size:
            offsets[rows] = local_s[rows] - zones.to_utc(
                local_s[rows], zone, series=None if series is None else series[rows]
            )
    return offsets


def _clock_column(clock: Cells, half: Cells | None = None) -> Array:
    """Seconds since midnight and any offset, from `13:30`, `1:30` with PM beside it, `13`, `1330` or `0.5625`."""
    if clock.texts.str.contains(":").any():
        texts = clock.texts.str.replace(_SPREADSHEET_DAY_ZERO, "", regex=True).replace("", "?").to_numpy()[clock.codes]
        codes, distinct = pd.factorize(texts + " " + half.texts.to_numpy()[half.codes] if half else texts)
        return dates.clocks_s(pa.array(distinct))[codes]
    numbers = clock.numbers()
    most = np.nanmax(np.append(numbers, 0))
    digits = np.where(numbers % 100 < 60, numbers // 100 * 3600 + numbers % 100 * 60, np.nan)
    seconds = np.round(numbers * 86400) if most < 1 else numbers * 3600 if most <= 24 else digits
    readable = (seconds <= 86400) & (half is None)
    return np.column_stack([np.where(readable, seconds, np.nan), np.full(len(seconds), np.nan)])


def label_of(table: Table, columns: list[int]) -> str:
    return " ".join(f"{table.headers[column]} {table.units[column]}" for column in columns)


def _order_hint(table: Table, time: TimeColumns) -> str | None:
    found = re.search(r"\b([mdy])\1*[-/.]([md])\2*[-/.]([dy])\3*\b", label_of(table, time.columns).lower())
    return "".join(found.groups()) if found else None
