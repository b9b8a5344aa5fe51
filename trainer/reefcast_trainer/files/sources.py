"""From a source to the tables inside it: plain, packed, a workbook, Parquet, NetCDF, or a table in memory."""

import csv
import gzip
import io
import lzma
import re
import sys
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

import charset_normalizer
import numpy as np
import pandas as pd
import python_calamine

from reefcast.errors import UserError
from reefcast_trainer.files.layouts import seabird, star_oddi, web_page
from reefcast_trainer.files.table import Table, find_tables

Source = Path | pd.DataFrame
TABLE_NAME = "the table"
MAX_BYTES = 256 << 20
_MAX_MEMBERS = 1000
_MAX_CELLS = 30_000_000
_TABLE_SUFFIXES = {".csv", ".tsv", ".txt", ".dat", ".cdf", ".rdb", ".ocean", ".gz"}
_TABLE_SUFFIXES |= {".xlsx", ".xls", ".parquet", ".nc", ".cnv", ".htm", ".html"}
_ARCHIVE_ERRORS: tuple[type[Exception], ...] = (
    zipfile.BadZipFile,
    gzip.BadGzipFile,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    RuntimeError,
)
if sys.version_info >= (3, 14):  # whose zipfile reads Zstandard
    from compression.zstd import ZstdError

    _ARCHIVE_ERRORS += (ZstdError,)


class _Text(NamedTuple):
    name: str
    text: str
    aliases: Mapping[int, str] = {}  # as a table's


def _as_text(table: pd.DataFrame) -> str:
    """So that a table gets every check that its file would."""
    is_timed = isinstance(table.index, pd.DatetimeIndex) or any(table.index.names)
    is_a_column_too = any(name in table.columns for name in table.index.names)
    table = table.reset_index(drop=is_a_column_too or not is_timed).rename(columns={"index": "time"})
    for place, kind in enumerate(table.dtypes):
        if isinstance(kind, pd.DatetimeTZDtype):  # which pandas is slow to write
            utc = table.iloc[:, place].dt.tz_convert(None).to_numpy("datetime64[ms]")
            table.isetitem(place, np.datetime_as_string(utc, timezone="UTC"))
    return table.to_csv(index=False)


def tables_in(source: Source) -> Iterator[Table]:
    for name, text, aliases in _texts_in(source):
        for table in find_tables(name, text):
            yield replace(table, aliases=aliases)


def _texts_in(path: Source) -> Iterator[_Text]:
    if isinstance(path, pd.DataFrame):
        yield _Text(TABLE_NAME, _as_text(path))
        return
    try:
        with path.open("rb") as file:
            yield from _unpack(str(path), file, [MAX_BYTES], depth=0)
    except _ARCHIVE_ERRORS as error:
        raise UserError(f"{path} is a damaged or locked archive ({error}); download it again") from error
    except python_calamine.CalamineError as error:
        raise UserError(f"{path} is not a readable workbook ({error}); save it again as CSV") from error


def _unpack(name: str, file: IO[bytes] | gzip.GzipFile, budget: list[int], depth: int) -> Iterator[_Text]:
    data = file.read(budget[0] + 1)
    _refuse_past(budget[0] - len(data), name)
    if depth > 2:
        raise UserError(f"{name} is an archive inside archives; unpack it first")
    if data.startswith(b"\x1f\x8b"):
        yield from _unpack(name, gzip.GzipFile(fileobj=io.BytesIO(data)), budget, depth + 1)
    elif data.startswith(b"PAR1"):
        yield _Text(name, _as_text(_parquet_table(name, data, budget)))
    elif data.startswith((b"CDF\x01", b"CDF\x02", b"CDF\x05", b"\x89HDF")):
        from reefcast_trainer.files.layouts import netcdf  # which is slow to load

        budget[0] -= len(data)
        with _naming(name):
            table, variable_names = netcdf.table_in(data, lambda cells: _refuse_past(_MAX_CELLS - cells, "it"))
        yield _Text(name, _as_text(table), variable_names)
    elif data.startswith(b"\xd0\xcf\x11\xe0"):  # Excel before 2007, whose sheets cannot pass the limit
        budget[0] -= len(data)
        yield from _sheets(name, data)
    elif data.startswith(b"PK\x03\x04"):
        archive = zipfile.ZipFile(io.BytesIO(data))
        members = archive.infolist()
        unpacked = sum(member.file_size for member in members)
        _refuse_past(min(budget[0] - unpacked, _MAX_MEMBERS - len(members)), name)
        if "xl/workbook.xml" in archive.namelist():
            budget[0] -= unpacked
            _check_dimensions(name, archive)
            yield from _sheets(name, data)
            return
        for member in sorted(archive.namelist()):
            inner = PurePosixPath(member)
            if inner.suffix.lower() in _TABLE_SUFFIXES and not inner.name.startswith("."):
                yield from _unpack(f"{name}/{member}", archive.open(member), budget, depth + 1)
    else:
        budget[0] -= len(data)
        text = _decoded(name, data)
        del data  # or it would be held for as long as the text is being read
        with _naming(name):
            text = _with_plain_header(text)
        yield _Text(name, text)


def _decoded(name: str, data: bytes) -> str:
    matches = charset_normalizer.from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1)
    # Its ranking is for prose, and takes a lone "O₂" in UTF-8 for cp1252.
    decoded = min(matches, key=lambda match: "utf_8" not in match.could_be_from_charset, default=None)
    if decoded is None:
        raise UserError(f"{name} is not text, a workbook, Parquet or NetCDF; export it as CSV")
    return str(decoded).lstrip("\ufeff")


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"{name}: {error}") from None


def _with_plain_header(text: str) -> str:
    if "\n" not in text:  # as old Macs, and some loggers' terminals, end a line
        text = text.replace("\r", "\n")
    if seabird.is_seabird(text):
        return seabird.as_csv(text)
    if star_oddi.is_star_oddi(text):
        return star_oddi.as_csv(text)
    return web_page.as_csv(text) if web_page.is_web_page(text) else text


def _parquet_table(name: str, data: bytes, budget: list[int]) -> pd.DataFrame:
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(io.BytesIO(data))
        _refuse_past(_MAX_CELLS - file.metadata.num_rows * file.metadata.num_columns, name)
        budget[0] -= len(data)
        table: pd.DataFrame = file.read().to_pandas()
    except (pyarrow.ArrowException, OSError) as error:
        raise UserError(f"{name} is a damaged Parquet file ({error}); write it again") from error
    return table


def _refuse_past(room: int, name: str) -> None:
    if room < 0:
        raise UserError(
            f"{name} is too large: the limit is {MAX_BYTES >> 20} MB unpacked, {_MAX_MEMBERS} files in a zip and "
            f"{_MAX_CELLS:,} cells in a sheet. Split it into several files"
        )


def _check_dimensions(name: str, archive: zipfile.ZipFile) -> None:
    for member in archive.namelist():
        # One stray cell in a far corner would make the reader allocate the whole grid.
        with archive.open(member) as file:
            if corner := re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', file.read(4096)):
                width = sum(26**place * (letter - 64) for place, letter in enumerate(corner[1][::-1]))
                _refuse_past(_MAX_CELLS - width * int(corner[2]), name)


def _sheets(name: str, data: bytes) -> Iterator[_Text]:
    workbook = python_calamine.load_workbook(io.BytesIO(data))
    for sheet in workbook.sheet_names:
        text = io.StringIO()
        csv.writer(text).writerows(workbook.get_sheet_by_name(sheet, load_merged_cells=False).to_python())
        yield _Text(f"{name} [{sheet}]", text.getvalue())
