"""Finding a table's time columns and reading them."""

import re
from collections.abc import Callable
from datetime import UTC, timedelta, timezone, tzinfo
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from reefcast.core.arrays import Array
from reefcast.core.units import unit_key
from reefcast.errors import UserError
from reefcast_trainer.files import dates, zones
from reefcast_trainer.files.table import TIME_NAME, Cells, Table, looks_like_date

_PARTS = (
    "yy|yyyy|yr|year",
    "mm|mo|mon|month",
    "dd|dy|day",
    "hh|hr|hour",
    "mm|mn|min|minute",
    "ss|sec|second",
)
_SPREADSHEET_DAY_ZERO = r"^(1899-12-3[01]|1900-01-0[01])[ T]"
_OTHER_TIME = re.compile(r"calib|elapsed|download|creat|fract|offset", re.I)
_KINDS: dict[str, Callable[[str], object]] = {
    "clock": lambda text: ":" in text and not np.isnan(dates.clock_s(re.sub(_SPREADSHEET_DAY_ZERO, "", text))[0]),
    "half": re.compile(r"[AaPp][Mm]").fullmatch,
    "stamp": lambda text: looks_like_date(text) and re.search(r"[ T]\d{1,2}[:.]\d\d", text),
    "unix": re.compile(r"[12]?\d{9}(\d{3})?(\.\d*)?").fullmatch,
    "date": lambda text: looks_like_date(text) or re.fullmatch(r"(19|20)\d{6}(\.0)?", text),
    "serial": re.compile(r"[345]\d{4}([.,]\d+)?").fullmatch,
}
_SPREADSHEET_DAYS_TO_1970 = 25569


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


def _kinds(table: Table) -> dict[str, list[int]]:
    """The columns of each kind, the likeliest first."""
    kinds: dict[str, list[int]] = {}
    for column, header in enumerate(table.headers):
        sample = table.sample_of(column)[:50]
        for kind, fits in _KINDS.items():
            named = kind in ("stamp", "date", "half") or TIME_NAME.search(header)
            if named and sum(map(bool, map(fits, sample))) > len(sample) / 2 and not _OTHER_TIME.search(header):
                kinds.setdefault(kind, []).append(column)
                break
    for found in kinds.values():
        found.sort(key=lambda i: (not TIME_NAME.search(table.headers[i]), not zones.zone_named_in(_label(table, [i]))))
    return kinds


def find_time(table: Table) -> TimeColumns | None:
    keys = [unit_key(header) for header in table.headers]
    kinds = _kinds(table)
    zone = next((i for i, key in enumerate(keys) if key in ("tzcd", "tz", "timezone", "utcoffset")), None)
    stamps = kinds.get("stamp", [])
    midnights = [i for i in stamps if all(re.search(r" (0?0:00(:00)?|12:00(:00)? AM)$", t) for t in table.sample_of(i))]
    dated = {i for kind in ("stamp", "unix", "date", "serial") for i in kinds.get(kind, [])}
    numeric = [
        i
        for i, key in enumerate(keys)
        if re.fullmatch(r"(hour|hr|time|hhmm)([a-z]{2,3}t|utc)?", key) and i not in dated
    ]
    clock = [*kinds.get("clock", numeric)[:1], *kinds.get("half", [])[:1]]
    if clock and (days := kinds.get("date") or midnights or kinds.get("serial")):
        return TimeColumns("serial" if days == kinds.get("serial") else "date", [days[0], *clock], zone)
    if "unix" in kinds and not (stamps and zones.zone_named_in(_label(table, stamps[:1]))):
        return TimeColumns("unix", kinds["unix"][:1], None)
    if stamps:
        return TimeColumns("stamp", stamps[:1], zone)
    for start in range(len(keys)):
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
        day, clock = dates.split_stamps(pa.chunked_array(pa.array(first.texts)).combine_chunks())
        numbered, order = dates.days_since_1970(day.dictionary.to_pylist(), date_order, _order_hint(table, time))
        seconds = numbered[day.indices.to_numpy()[first.codes]] * 86400
        clocks = _clocks(clock.dictionary.to_pylist())[clock.indices.to_numpy()[first.codes]]
    if others:
        clocks = _clock_column(*others)
    offsets = clocks[:, 1]
    if time.zone_column is not None:
        zone = cells[time.zone_column]
        offsets = np.where(np.isnan(offsets), zone.texts.map(zones.offset_s).to_numpy(float)[zone.codes], offsets)
    return LocalTimes(seconds + clocks[:, 0], offsets, order)


def _clock_column(clock: Cells, half: Cells | None = None) -> Array:
    """Seconds since midnight and any offset, from `13:30`, `1:30` with PM beside it, `13`, `1330` or `0.5625`."""
    if clock.texts.str.contains(":").any():
        texts = clock.texts.str.replace(_SPREADSHEET_DAY_ZERO, "", regex=True).replace("", "?").to_numpy()[clock.codes]
        codes, distinct = pd.factorize(texts + " " + half.texts.to_numpy()[half.codes] if half else texts)
        return _clocks(distinct.tolist())[codes]
    numbers = clock.numbers()
    most = np.nanmax(np.append(numbers, 0))
    digits = np.where(numbers % 100 < 60, numbers // 100 * 3600 + numbers % 100 * 60, np.nan)
    seconds = np.round(numbers * 86400) if most < 1 else numbers * 3600 if most <= 24 else digits
    readable = (seconds <= 86400) & (half is None)
    return np.column_stack([np.where(readable, seconds, np.nan), np.full(len(seconds), np.nan)])


def utc_times(table: Table, time: TimeColumns, local: LocalTimes, given: tzinfo | None) -> tuple[Array, str]:
    """UTC seconds, and where the zone came from. What the file states is never shifted a second time."""
    utc = local.seconds - local.offsets_s
    unzoned = np.isnan(local.offsets_s) & ~np.isnan(local.seconds)
    if not unzoned.any():
        return utc, "as each row states"
    title = " ".join(re.findall(r"(?im)^.*(?:time ?zone|times? (?:shown|are|is|in)\b|time offset).*$", table.title))
    # Windows labels a zone with its winter offset, whatever the season.
    title = re.sub(r"\((UTC|GMT)[-+]\d\d:\d\d\) [A-Z].*", "", title)
    stated = _zone_of_format(table) or zones.zone_named_in(_label(table, time.columns)) or zones.zone_named_in(title)
    if stated and (stated[1] or not given):
        zone = stated[0]
        source = "from the file"
    elif given:
        zone = given
        source = "from --tz"
        if stated and stated[0] != given:
            source += f", although the header says {stated[0]}"
    else:
        raise UserError(
            "the file names no time zone; give --tz, such as --tz=-05:00, --tz=UTC or --tz=America/New_York"
        )
    utc[unzoned] = zones.to_utc(local.seconds[unzoned], zone, always_standard=_is_cdmo(table))
    return utc, f"{'UTC' if zone == UTC else zone}, {source}"


def _zone_of_format(table: Table) -> tuple[tzinfo, bool] | None:
    """As `zone_named_in` gives. NDBC's times are UTC, and Open-Meteo's keep one offset, whatever the season."""
    if table.headers[:4] == ["#YY", "MM", "DD", "hh"]:
        return UTC, True
    for names, cells in pairwise(
        re.split(r"[,;\t]", line.replace('"', "")) for line in filter(None, table.title.splitlines())
    ):
        seconds = dict(zip(names, cells)).get("utc_offset_seconds", "")
        if re.fullmatch(r"-?[0-5]?\d{1,4}", seconds):
            return timezone(timedelta(seconds=int(seconds))), True
    return None


def _clocks(texts: list[str]) -> Array:
    return np.array([dates.clock_s(text) for text in texts])


def _label(table: Table, columns: list[int]) -> str:
    return " ".join(f"{table.headers[column]} {table.units[column]}" for column in columns)


def _is_cdmo(table: Table) -> bool:
    return {"datetimestamp", "ftemp"} <= set(map(unit_key, table.headers))


def _order_hint(table: Table, time: TimeColumns) -> str | None:
    found = re.search(r"\b([mdy])\1*[-/.]([md])\2*[-/.]([dy])\3*\b", _label(table, time.columns).lower())
    return "".join(found.groups()) if found else None
