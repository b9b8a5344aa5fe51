"""Dates and times of day as people and loggers spell them."""

import re
import unicodedata
from collections.abc import Callable
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reefcast.core.arrays import Array
from reefcast.errors import UserError
from reefcast_trainer.files.zones import offset_s

_CLOCK = (
    r"(?i)^(?P<hour>\d{1,2})[:.](?P<minute>\d\d)(?:[:.](?P<second>\d\d(?:[.,]\d+)?))?"
    r"\s*(?:(?P<half>[ap])\.?\s?m\.?)?\s*(?P<zone>.*)$"
)
# How each month begins in English, French, German, Dutch, Spanish, Portuguese, Italian and the Nordic languages.
_MONTHS = (
    "jan|ene|gen", "feb|fev", "mar|mrz|mrt|maa|mae", "a[pvb]r", "ma[yijg]|mei", "jun|juin|giu", "jul|juil|lug",
    "aug|ago|aou", "se[pt]", "o[ck]t|ott|out", "nov", "de[cz]|di[cz]",
)  # fmt: skip
_EPOCH = date(1970, 1, 1).toordinal()
_ORDERS = ("mdy", "dmy", "ymd")


def split_stamps(texts: pa.Array) -> tuple[pa.DictionaryArray, pa.DictionaryArray]:
    """The date and the time of day of each stamp. Spreadsheets leave midnight off."""
    # Most files repeat one fixed-width layout, and slicing is many times quicker than a pattern.
    colons = np.sort(pc.find_substring(texts, ":").unique().to_numpy())
    cut = int(colons[-1]) - 2
    marks = set(pc.utf8_slice_codeunits(texts, cut - 1, cut).unique().to_pylist()) if cut > 0 else {""}
    if len(colons) == 1 and marks <= {" ", "T"}:
        parts = pc.utf8_slice_codeunits(texts, 0, cut - 1), pc.utf8_slice_codeunits(texts, cut)
    else:
        found = pc.extract_regex(texts, r"^(?P<date>.*?)(?:[ T,_]+(?:at )?(?P<clock>\d{1,2}(?::|\.\d\d\b)[^/]*))?$")
        parts = found.field("date"), found.field("clock")
    return parts[0].dictionary_encode(), parts[1].dictionary_encode()


def clocks_s(texts: pa.Array) -> Array:
    """(text, 2): seconds since midnight, and the offset from UTC if the text has one. An empty text is midnight."""
    found = pc.extract_regex(pc.utf8_normalize(texts, "NFKC"), _CLOCK)
    hour, minute, second, half, zone = (field.fill_null("") for field in found.flatten())
    hours, minutes, seconds = map(_numbers, (hour, minute, second))
    half_days = _by_text(half, lambda text: {"a": 0, "p": 1}.get(text.lower(), np.nan))
    hours = np.where(~np.isnan(half_days) & (hours <= 12), hours % 12 + 12 * half_days, hours)
    totals_s = hours * 3600 + minutes * 60 + seconds
    offsets_s = _by_text(zone, offset_s)
    is_clock = ~_is_empty(hour) | _is_empty(texts)
    is_zone_known = _is_empty(zone) | ~np.isnan(offsets_s)
    is_possible = (minutes < 60) & (seconds < 61) & (totals_s <= 86400)
    return np.column_stack([np.where(is_clock & is_zone_known & is_possible, totals_s, np.nan), offsets_s])


def _is_empty(texts: pa.Array) -> Array:
    return np.asarray(pc.equal(texts, ""))


def _numbers(digits: pa.Array) -> Array:
    """0 for an empty text."""
    return np.asarray(pc.utf8_lpad(pc.replace_substring(digits, ",", "."), 1, "0").cast(pa.float64()))


def _by_text(texts: pa.Array, number_for: Callable[[str], float]) -> Array:
    """For a column with few distinct texts."""
    encoded = texts.dictionary_encode()
    numbers = [number_for(text) for text in encoded.dictionary.to_pylist()]
    return np.asarray(pa.array(numbers, pa.float64()).take(encoded.indices))


def days_since_1970(texts: list[str], chosen: str | None, hinted: str | None) -> tuple[Array, str | None]:
    """Each date (NaN where there is none), and the order of day and month if one had to be settled."""
    orders = ["ymd"] if all(text[:4].isdecimal() for text in texts) else _ORDERS
    readings = {order: np.array([_day(text, order) for text in texts], float) for order in orders}
    if all(np.array_equal(days, readings["ymd"], equal_nan=True) for days in readings.values()):
        return readings["ymd"], None
    failures = {order: int(np.isnan(days).sum()) for order, days in readings.items()}
    possible = [order for order in _ORDERS if failures[order] == min(failures.values())]
    spans = {order: np.nanmax(readings[order]) - np.nanmin(readings[order]) for order in possible}
    if len(possible) > 1 and "ymd" in possible and spans["ymd"] > min(spans.values()):
        possible.remove("ymd")  # consecutive days would be years apart
    order = chosen or (hinted if hinted in possible else possible[0])
    options = "--date-order mdy, dmy or ymd"
    for other in _ORDERS:
        only_other = np.isnan(readings[order]) & ~np.isnan(readings[other]) & (other != "ymd" or order == "ymd")
        if only_other.any():
            example = texts[only_other.argmax()]
            raise UserError(
                f"the date {example!r} cannot be in {order} order; write all dates alike, and check {options}"
            )
        differs = np.abs(readings[order] - readings[other]) > 0
        if not chosen and hinted not in possible and other in possible and differs.any():
            example = texts[differs.argmax()]
            raise UserError(f"day and month could be either way round in dates like {example!r}; give {options}")
    return readings[order], order


def _day(text: str, order: str) -> float:
    unaccented = unicodedata.normalize("NFKD", text.lower()[:40]).encode("ascii", "ignore").decode()
    words = re.findall(r"\d+|[a-z]{3,}", unaccented)
    numbers = [word for word in words if word.isdigit()]
    months = [n for word in words if word.isalpha() for n, starts in enumerate(_MONTHS, 1) if re.match(starts, word)][
        -1:
    ]
    if len(numbers) == 1 and len(numbers[0]) == 8:
        numbers = [numbers[0][:4], numbers[0][4:6], numbers[0][6:]]
    if len(months) == 1 and len(numbers) == 2:
        numbers.insert(1, str(months[0]))
        order = "dmy"
    if len(numbers) != 3:
        return np.nan
    parts = dict(zip("ymd" if len(numbers[0]) == 4 else order, numbers))
    if len(parts["y"]) not in (2, 4):
        return np.nan
    year = int(parts["y"])
    try:
        year += 0 if year > 99 else 1900 if year >= 70 else 2000
        return date(year, int(parts["m"]), int(parts["d"])).toordinal() - _EPOCH
    except (ValueError, OverflowError):
        return np.nan
