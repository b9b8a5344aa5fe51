"""Finding a table's time columns and reading them."""

import re
from collections.abc import Callable
from datetime import UTC, tzinfo
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from reefcast.errors import UserError
from reefcast.units import unit_key
from reefcast.variables import Array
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
_KINDS: dict[str, Callable[[str], object]] = {
    "stamp": lambda text: looks_like_date(text) and re.search(r"[ T]\d{1,2}[:.]\d\d", text),
    "unix": re.compile(r"[12]?\d{9}(\d{3})?(\.\d*)?").fullmatch,
    "date": lambda text: looks_like_date(text) or re.fullmatch(r"(19|20)\d{6}(\.0)?", text),
    "serial": re.compile(r"[345]\d{4}([.,]\d+)?").fullmatch,
    "clock": lambda text: ":" in text and not np.isnan(dates.clock_s(text)[0]),
}
_SPREADSHEET_DAYS_TO_1970 = 25569


class TimeColumns(NamedTuple):
    kind: str  # "parts", or one of `_KINDS`
    columns: list[int]
    zone_column: int | None

    def all(self) -> set[int]:
        return {*self.columns, *([] if self.zone_column is None else [self.zone_column])}


class LocalTimes(NamedTuple):
    seconds: Array
    offsets_s: Array  # NaN where a row does not state its own
    date_order: str | None


def find_time(table: Table) -> TimeColumns | None:
    keys = [unit_key(header) for header in table.headers]
    zone = next((i for i, key in enumerate(keys) if key in ("tzcd", "tz", "timezone", "utcoffset")), None)
    kinds: dict[str, list[int]] = {}
    for column, header in enumerate(table.headers):
        sample = table.sample_of(column)[:50]
        for kind, fits in _KINDS.items():
            if (kind in ("stamp", "date") or TIME_NAME.search(header)) and sum(map(bool, map(fits, sample))) > len(
                sample
            ) / 2:
                kinds.setdefault(kind, []).append(column)
                break
    for found in kinds.values():
        found.sort(
            key=lambda i: (
                not TIME_NAME.search(table.headers[i]),
                not zones.zone_named_in(_label(table, [i])),
            )
        )
    stamps = kinds.get("stamp", [])
    midnights = [i for i in stamps if all(re.search(r" (0?0:00(:00)?|12:00(:00)? AM)$", t) for t in table.sample_of(i))]
    if "clock" in kinds and (days := kinds.get("date", midnights)):
        return TimeColumns("date", [days[0], kinds["clock"][0]], zone)
    if "unix" in kinds and not (stamps and zones.zone_named_in(_label(table, stamps[:1]))):
        return TimeColumns("unix", kinds["unix"][:1], None)
    if stamps:
        return TimeColumns("stamp", stamps[:1], zone)
    for start in range(len(keys)):
        matches = [bool(re.fullmatch(part, key)) for part, key in zip(_PARTS, keys[start:])]
        if (count := [*matches, False].index(False)) >= 3:
            clock = kinds.get("clock", [])[:1] if count == 3 else []
            return TimeColumns("parts", [*range(start, start + count), *clock], zone)
    return next((TimeColumns(kind, kinds[kind][:1], zone) for kind in ("serial", "date") if kind in kinds), None)


def local_times(table: Table, time: TimeColumns, cells: dict[int, Cells], date_order: str | None) -> LocalTimes:
    first, *others = (cells[column] for column in time.columns)
    offsets, order = np.full(len(first.codes), np.nan), None
    if time.kind == "unix":
        seconds = first.numbers()
        return LocalTimes(np.where(seconds > 1e11, seconds / 1000, seconds), np.zeros(len(seconds)), None)
    if time.kind == "serial":
        seconds = np.round((first.numbers() - _SPREADSHEET_DAYS_TO_1970) * 86400)
    elif time.kind == "parts":
        year = first.numbers()
        year += np.select([year > 99, year >= 70], [0, 1900], 2000)
        days = pd.DataFrame({"year": year, "month": others[0].numbers(), "day": others[1].numbers()})
        seconds = (pd.to_datetime(days, errors="coerce") - pd.Timestamp(0)).dt.total_seconds().to_numpy()
        for part, size_s in zip(others[2:], (3600, 60, 1)):
            is_clock = part.texts.str.contains(":").any()
            seconds = seconds + (_clocks(part.texts.tolist())[part.codes, 0] if is_clock else part.numbers() * size_s)
    else:
        day, clock = dates.split_stamps(pa.chunked_array(pa.array(first.texts)).combine_chunks())
        numbered, order = dates.days_since_1970(day.dictionary.to_pylist(), date_order, _order_hint(table, time))
        if others:
            clocks = _clocks([text or "?" for text in others[0].texts])[others[0].codes]
        else:
            clocks = _clocks(clock.dictionary.to_pylist())[clock.indices.to_numpy()[first.codes]]
        seconds, offsets = numbered[day.indices.to_numpy()[first.codes]] * 86400 + clocks[:, 0], clocks[:, 1]
    if time.zone_column is not None:
        zone = cells[time.zone_column]
        offsets = np.where(np.isnan(offsets), zone.texts.map(zones.offset_s).to_numpy(float)[zone.codes], offsets)
    return LocalTimes(seconds, offsets, order)


def utc_times(table: Table, time: TimeColumns, local: LocalTimes, given: tzinfo | None) -> tuple[Array, str]:
    """UTC seconds, and where the zone came from. What the file states is never shifted a second time."""
    utc = local.seconds - local.offsets_s
    unzoned = np.isnan(local.offsets_s) & ~np.isnan(local.seconds)
    if not unzoned.any():
        return utc, "as each row states"
    title = " ".join(re.findall(r"(?im)^.*(?:time ?zone|times? (?:shown|are|is|in)\b|time offset).*$", table.title))
    stated = zones.zone_named_in(_label(table, time.columns)) or zones.zone_named_in(title)
    if stated and (stated[1] or not given):
        zone, source = stated[0], "from the file"
    elif given:
        zone, source = given, "from --tz"
    else:
        raise UserError(
            "the file names no time zone; give --tz, such as --tz=-05:00, --tz=UTC or --tz=America/New_York"
        )
    utc[unzoned] = zones.to_utc(local.seconds[unzoned], zone, always_standard=_is_cdmo(table))
    return utc, f"{'UTC' if zone == UTC else zone}, {source}"


def _clocks(texts: list[str]) -> Array:
    return np.array([dates.clock_s(text) for text in texts])


def _label(table: Table, columns: list[int]) -> str:
    return " ".join(f"{table.headers[column]} {table.units[column]}" for column in columns)


def _is_cdmo(table: Table) -> bool:
    return {"datetimestamp", "ftemp"} <= set(map(unit_key, table.headers))


def _order_hint(table: Table, time: TimeColumns) -> str | None:
    found = re.search(r"\b([mdy])\1*[-/.]([md])\2*[-/.]([dy])\3*\b", _label(table, time.columns).lower())
    return "".join(found.groups()) if found else None
