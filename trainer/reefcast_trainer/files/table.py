"""Finding the header, the units row and the separator of a table of any kind, and reading its columns."""

import csv
import io
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import accumulate, islice, pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from reefcast.core.arrays import Array
from reefcast.core.units import unit_key
from reefcast.core.variables import KNOWN_UNITS
from reefcast.errors import UserError

TIME_NAME = re.compile(
    r"date|time|stamp|hh:mm|datum|zeit|fecha|hora|heure|tijd|\b(utc|gmt|tid|ora|dato|czas|aika|klo)\b|^#?(yy|yyyy|yr|year)$",
    re.I,
)
# As 20260114 1800 or 20260114T180000Z; or with the date in parts, and the time as digits alone.
COMPACT_STAMP = re.compile(
    r"((?:19|20)\d\d)[-/]?(0\d|1[0-2])[-/]?([0-3]\d)[ T_]?([0-2]\d)([0-5]\d)([0-5]\d)?(Z|[-+]\d\d:?\d\d)?"
)
DATE_LIKE = re.compile(r"(\w{3,9},? )?\w{1,9}[-/. ]+\w{1,9}[-/., ]+\d{1,4}([ T,_]+(at )?\d{1,2}[:.]\d\d.{0,25})?")
_NUMBER = re.compile(r"[-+−]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
# A spreadsheet's errors start with the same mark, as in #N/A, #DIV/0! and #NAME?, but their rows are data.
_COMMENT = re.compile(r"#(?!(N/A|[A-Z/0]+[!?])([,;\t|]|$))")
_SEPARATORS = (",", ";", "\t", "|", " ")
_MAX_TITLE_LINES = 600
_MAX_COLUMNS = 2000
_MAX_SECTIONS = 500
_WRAPPING = " \t\xa0\"'"
_UNIT_WORDS = KNOWN_UNITS | {"mdy", "dmy"}


class Cells(NamedTuple):
    """A column as its distinct texts, so that each is parsed once."""

    texts: "pd.Series[str]"
    codes: Array

    def numbers(self) -> Array:
        """(row,): NaN where a cell is not a number."""
        texts = self.texts.str.normalize("NFKC").str.replace("−", "-").str.replace(r"[\s'%]", "", regex=True)
        texts = texts.str.replace(r"^\(([\d.,]+)\)$|^([\d.,]+)-$", r"-\1\2", regex=True)  # an accountant's negatives
        last_mark_is_comma = texts.str.contains(r",\d*(?:[eE][-+]?\d+)?$")
        # A point anywhere in the column, unless it groups thousands, shows that commas are not decimal.
        grouped = texts.str.fullmatch(r"-?\d{1,3}(,\d{3})+(\.\d*)?")
        if (grouped | ~last_mark_is_comma).all() and (texts.str.contains(r"\d\.\d") & ~last_mark_is_comma).any():
            texts = texts.mask(grouped, texts.str.replace(",", ""))
        else:
            points_group = texts.str.fullmatch(r"-?\d{1,3}(\.\d{3})+,\d+").any()  # so 1.016 beside 1.016,9 is whole
            is_whole = texts.str.fullmatch(r"-?\d{1,3}(\.\d{3})+") & bool(points_group)
            texts = texts.mask(last_mark_is_comma | is_whole, texts.str.replace(".", "").str.replace(",", "."))
        numbers = pd.to_numeric(texts, errors="coerce").to_numpy(float, na_value=np.nan)
        return np.where(np.isfinite(numbers), numbers, np.nan).take(self.codes)


class Part(NamedTuple):
    """A column that is some rows of another. `long_form.py` makes them."""

    value_column: int
    group: int
    parameter_column: int | None


@dataclass(frozen=True)
class Table:
    name: str
    title: str  # all that stands above the header
    headers: list[str]
    units: list[str]
    meanings: list[str]  # what each column measures: its header, unless the file says so elsewhere
    sample: list[list[str]]  # the first rows of data
    separator: str
    body: bytes  # UTF-8, as Arrow reads it
    parts: dict[int, Part] = field(default_factory=dict)
    written_headers: list[str] | None = None  # if `headers` differs from them
    aliases: Mapping[int, str] = field(default_factory=dict)  # by column: the name of a NetCDF variable

    @property
    def own_headers(self) -> list[str]:
        return self.written_headers or self.headers

    @property
    def is_long(self) -> bool:
        return any(part.parameter_column is not None for part in self.parts.values())

    def listing(self) -> str:
        """For a message: the parameters first, if it has any."""
        names = [self.aliases.get(column, self.headers[column]) for column in (*self.parts, *range(len(self.headers)))]
        return ", ".join(name[:60] for name in list(dict.fromkeys(filter(None, names)))[:60])

    def series_of_rows(self) -> Array | None:
        """(row,): a number for each series, if the rows hold several."""
        return None

    def named(self, text: str) -> list[int]:
        """The columns that a user could mean by a header, with or without its unit; a parameter; an alias; `#3`."""
        if by_alias := [column for column, alias in self.aliases.items() if alias == text]:  # `T` and `t` may differ
            return by_alias
        wanted = " ".join(text.lower().split())
        headers, meanings = (
            [" ".join(each.lower().split()) for each in names] for names in (self.headers, self.meanings)
        )
        for names in (
            headers,
            [each.split(" (")[0] for each in headers],
            meanings,
            [self.aliases.get(column, "").lower() for column in range(len(headers))],
            [f"#{n + 1}" for n in range(len(headers))],
        ):
            if wanted and wanted in names:
                return [column for column, name in enumerate(names) if name == wanted]
        return []

    def sample_of(self, column: int) -> list[str]:
        return [row[column] for row in self.sample if column < len(row) and row[column]]

    def read(self, columns: set[int]) -> tuple[dict[int, Cells], int]:
        """The columns, and how many rows were left out because their cells do not line up with the header."""
        if self.separator != " ":
            try:
                return self._parse(self.body, self.separator, columns), 0
            except pa.ArrowInvalid:
                pass  # ragged rows: even them out
        width = len(self.headers)
        lines = [line for line in self.body.decode().splitlines() if line.strip() and not _COMMENT.match(line)]
        rows = [_split(line, self.separator) for line in _with_quotes_closed(lines)]
        # Short rows are normal where loggers leave off empty cells, but not with spaces, or in a torn last line.
        torn = len(rows) > 1 and not self.body.endswith(b"\n") and len(rows[-1]) < len(rows[-2])
        fits = [not any(row[width:]) and (len(row) == width or self.separator != " ") for row in rows]
        if fits.count(False) > max(3, len(rows) / 10):
            raise UserError(self._why_ragged(rows[fits.index(False)]))
        fits[-1] &= not torn
        text = io.StringIO()
        csv.writer(text).writerows((row + [""] * width)[:width] for row, fit in zip(rows, fits) if fit)
        evened = text.getvalue() or "," * (width - 1) + "\n"
        return self._parse(evened.encode(), ",", columns), fits.count(False)

    def _why_ragged(self, row: list[str]) -> str:
        header = self.separator.join(self.headers)[:80]
        problem = f"the row {self.separator.join(row)[:80]!r} does not have the {len(self.headers)} cells of {header!r}"
        has_split_numbers = self.separator == "," and any(
            a.lstrip("-").isdigit() and b.isdigit() for a, b in pairwise(row)
        )
        if has_split_numbers and not any(re.fullmatch(r"-?\d*\.\d+", cell) for cell in row):
            return f"{problem}. If its commas are decimal marks, save it with semicolons; if not, name every column"
        return f"{problem}. Put one row of column names just above the data, and save it as CSV"

    def _parse(self, body: bytes, separator: str, columns: set[int]) -> dict[int, Cells]:
        stamps = {column for column in columns if _are_distinct_stamps(self.sample_of(column)[:10])}
        types = {str(c): pa.string() if c in stamps else pa.dictionary(pa.int32(), pa.string()) for c in columns}
        read = pyarrow.csv.read_csv(
            pa.BufferReader(body),
            pyarrow.csv.ReadOptions(column_names=[str(i) for i in range(len(self.headers))], block_size=1 << 23),
            pyarrow.csv.ParseOptions(delimiter=separator),
            pyarrow.csv.ConvertOptions(include_columns=list(types), column_types=types),
        )
        found = {}
        for column in columns:
            cells = read[str(column)].combine_chunks()
            texts, codes = (
                (cells, np.arange(len(cells))) if column in stamps else (cells.dictionary, cells.indices.to_numpy())
            )
            bare = texts.to_pandas().str.strip(_WRAPPING)
            if bare.str.startswith('="').any():  # far quicker than removing it from none
                bare = bare.str.removeprefix('="')
            found[column] = Cells(bare, codes)
        del read
        pa.default_memory_pool().release_unused()  # Arrow would keep it from numpy, which needs as much next
        return found


def _are_distinct_stamps(sample: list[str]) -> bool:
    """A dictionary of those is wasted work."""
    return any(":" in cell and len(cell) > 12 for cell in sample) and len(set(sample)) == len(sample)


def find_tables(name: str, text: str) -> Iterator[Table]:
    """Usually one. Exports that were joined end to end start a new table wherever the header changes."""
    text = text.lstrip("\ufeff")
    for _ in range(_MAX_SECTIONS):
        lines = list(
            islice(
                re.finditer(r'^(?=[^\n]*?\w)(?:"[^"\n]*(?:\n[^"\n]*){0,3}"|[^\n])+', text[: 1 << 21], re.MULTILINE),
                _MAX_TITLE_LINES,
            )
        )
        found = [place for separator in _SEPARATORS for place in _headers(lines, separator)]
        if not found:
            return
        _, separator, header, first, rows = max(found, key=lambda place: place[0])
        headers = rows[header]
        headers = headers + [""] * _trailing_empty_cells(rows[first], len(headers))
        for row in rows[header + 1 : first]:  # Hydstra names its quality columns a row lower
            for column, cell in enumerate(row[: len(headers)]):
                if not headers[column] and re.match(r"qual|qc|flag", cell, re.I):
                    headers[column] = cell
        units = next((row for row in rows[header + 1 : first] if _holds_units(row)), [])
        if separator == " " and 0 < len(units) < len(headers):
            units = _by_position(lines[header][0], lines[rows.index(units)][0])
        start = lines[first].start()
        end = _next_header(text, start, lines[header][0].strip(), separator)
        sample = [row for row in rows[first:] if _is_data(row)]
        units = units + [""] * (len(headers) - len(units))
        title = text[: lines[header].start()]
        above = {
            name.lower(): unit for name, unit in re.findall(r"(?m)^(\w+)\W*\nUNIT: *([^,;\r\n]+)", title)
        }  # Solinst
        units = [unit or above.get(name.lower(), "") for name, unit in zip(headers, units)]
        yield Table(name, title, headers, units, headers, sample, separator, text[start:end].encode())
        text = text[end:]
    raise UserError(f"{name} changes its header more than {_MAX_SECTIONS} times; split it into several files")


def _headers(
    lines: list[re.Match[str]], separator: str
) -> Iterator[tuple[tuple[bool, bool, bool, int], str, int, int, list[list[str]]]]:
    """Each row of names that has data close below it, with a score."""
    rows = [_split(line[0][:50_000], separator) if separator in line[0] else [] for line in lines]
    is_data = [_is_data(row) for row in rows]
    for index, row in enumerate(rows):
        if is_data[index] or len(row) > _MAX_COLUMNS or True not in is_data[index + 1 : index + 8]:
            continue
        names = {cell for cell in row if cell and not _NUMBER.fullmatch(cell)}
        first = is_data.index(True, index)
        if len(names) >= 2:
            rows[index] = row = _uncommented(row, separator, len(rows[first]))
            lines_up = len(rows[first]) == len(row) or separator != " "
            has_time = any(TIME_NAME.search(cell) for cell in names)
            yield (lines_up, has_time, separator != " ", len(names)), separator, index, first, rows


def _uncommented(header: list[str], separator: str, width: int) -> list[str]:
    """A `#` of its own is a column's name, unless the rows have no cell for it."""
    if header[0] == "#" and separator == " " and len(header) == width + 1:
        return header[1:]
    return [header[0].removeprefix("# ").strip(), *header[1:]]


def _holds_units(row: list[str]) -> bool:
    return any(key in _UNIT_WORDS or key.startswith(("utc", "gmt")) for key in map(unit_key, row))


def _by_position(header: str, units: str) -> list[str]:
    """With spaces for separators, a blank unit leaves no cell, so each name takes the unit that stands below it."""
    below = list(re.finditer(r"\S+", units))
    names = re.finditer(r"\S+", header)
    return [next((u[0] for u in below if u.start() < name.end() and u.end() > name.start()), "") for name in names]


def _split(line: str, separator: str) -> list[str]:
    line = line.replace("\t", " ").strip() if separator == " " else line
    try:
        cells = next(
            csv.reader([line.replace("\r", "").replace("\n", " ")], delimiter=separator, skipinitialspace=True), []
        )
    except csv.Error:
        return []
    return [cell.strip().strip(_WRAPPING).removeprefix('="') for cell in cells]


def _with_quotes_closed(lines: list[str]) -> Iterator[str]:
    """Rejoin a cell that holds line breaks. A stray quote, which closes nowhere near, spoils only its own row."""
    start = 0
    while start < len(lines):
        quotes = accumulate(line.count('"') for line in lines[start : start + 5])
        end = start + next((count for count, total in enumerate(quotes, 1) if total % 2 == 0), 1)
        yield " ".join(lines[start:end])
        start = end


def _is_data(row: list[str]) -> bool:
    cells = [cell for cell in row[:_MAX_COLUMNS] if cell]
    if not cells or _COMMENT.match(cells[0]) or cells[0].endswith(":"):
        return False
    numbers = sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)
    return numbers >= max(2, len(cells) / 2) or any(
        looks_like_date(cell) or COMPACT_STAMP.fullmatch(cell) for cell in cells
    )


def looks_like_date(cell: str) -> bool:
    if not 6 <= len(cell) <= 60:
        return False
    return len(re.findall(r"\d+", cell)) >= 2 and bool(re.search(r"\d\d", cell) and DATE_LIKE.fullmatch(cell))


def _trailing_empty_cells(row: list[str], width: int) -> int:
    return 0 if any(row[width:]) else max(len(row) - width, 0)


def _next_header(text: str, start: int, header: str, separator: str) -> int:
    opening = "\n" + header[: header.find(separator, 1) + 1]
    while len(opening) > 3 and (start := text.find(opening, start) + 1):
        if text[start : start + len(header) + 2].splitlines()[0].strip() != header:
            return start
    return len(text)
