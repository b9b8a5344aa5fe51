"""Reading rows straight from the pages of an SQLite file that SQLite itself will not open.

The layout is that of https://www.sqlite.org/fileformat2.html. No header and no interior page is relied on.
"""

import struct
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path

from reefcast.presence import is_present

_TABLE_LEAF = 0x0D
_LEAF_HEADER_BYTES = 8
_WAL_HEADER_BYTES = 32
_FRAME_HEADER_BYTES = 24
_MAX_ROW_BYTES = 1 << 20
_INTEGER_BYTES = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8}  # by serial type
_FLOAT = 7
_CONSTANTS = {0: None, 8: 0, 9: 1}
_FIRST_STRING_TYPE = 12

Column = int | float | str | bytes | None


def _varint(data: bytes, start: int) -> tuple[int, int]:
    """The number, and where the next thing starts."""
    number = 0
    for at in range(start, start + 8):
        number = number << 7 | data[at] & 0x7F
        if data[at] < 0x80:
            return number, at + 1
    return number << 8 | data[start + 8], start + 9


def _columns(record: bytes) -> list[Column]:
    header_bytes, type_at = _varint(record, 0)
    at = header_bytes
    columns: list[Column] = []
    while type_at < header_bytes:
        serial_type, type_at = _varint(record, type_at)
        if serial_type in _CONSTANTS:
            size = 0
            columns.append(_CONSTANTS[serial_type])
        elif serial_type == _FLOAT:
            size = 8
            columns.append(struct.unpack_from(">d", record, at)[0])
        elif serial_type < _FIRST_STRING_TYPE:
            size = _INTEGER_BYTES[serial_type]
            columns.append(int.from_bytes(record[at : at + size], signed=True))
        else:
            size, is_text = divmod(serial_type - _FIRST_STRING_TYPE, 2)
            data = record[at : at + size]
            columns.append(data.decode() if is_text else data)
        at += size
    if at != len(record):
        raise ValueError("the columns do not fill the record")
    return columns


class Pages(ExitStack):
    """The file as its write-ahead log last left it."""

    def __init__(self, path: Path, page_bytes: int) -> None:
        super().__init__()
        self._size = page_bytes
        self._file = self.enter_context(path.open("rb"))
        log = Path(f"{path}-wal")
        self._logged = self._committed_frames(log.read_bytes()) if is_present(log) else {}
        self._numbers = {*range(1, path.stat().st_size // page_bytes + 1), *self._logged}

    def _committed_frames(self, log: bytes) -> dict[int, bytes]:
        committed: dict[int, bytes] = {}
        pending = {}
        frame_bytes = _FRAME_HEADER_BYTES + self._size
        first_salt = log[_WAL_HEADER_BYTES + 8 : _WAL_HEADER_BYTES + 16]  # frames left from before have another
        for start in range(_WAL_HEADER_BYTES, len(log) - frame_bytes + 1, frame_bytes):
            number, pages_after_commit, salt = struct.unpack_from(">II8s", log, start)
            if salt == first_salt and number:
                pending[number] = log[start + _FRAME_HEADER_BYTES : start + frame_bytes]
                if pages_after_commit:
                    committed |= pending
                    pending = {}
        return committed

    def _page(self, number: int) -> bytes:
        if number in self._logged:
            return self._logged[number]
        if number not in self._numbers:
            raise ValueError("there is no such page")
        self._file.seek((number - 1) * self._size)
        return self._file.read(self._size)

    def rows(self) -> Iterator[list[Column]]:
        """Of every table, each in its own order. A row that cannot be read is passed over."""
        first_keys = {number: key for number in self._numbers for key, _ in islice(self._cells(number), 1)}
        for number in sorted(first_keys, key=first_keys.__getitem__):
            for _, columns in self._cells(number):
                yield columns

    def _cells(self, number: int) -> Iterator[tuple[int, list[Column]]]:
        page = self._page(number)
        if page[0] != _TABLE_LEAF:
            return
        for index in range(min(int.from_bytes(page[3:5]), self._size // 2)):
            with suppress(ValueError, LookupError, struct.error):
                (start,) = struct.unpack_from(">H", page, _LEAF_HEADER_BYTES + 2 * index)
                record_bytes, start = _varint(page, start)
                key, start = _varint(page, start)
                yield key, _columns(self._record(page, start, record_bytes))

    def _record(self, page: bytes, start: int, record_bytes: int) -> bytes:
        """Section 1.6: a long one goes on in a chain of overflow pages."""
        if record_bytes > _MAX_ROW_BYTES:
            raise ValueError("no row is so long")
        max_local = self._size - 35
        if record_bytes <= max_local:
            return page[start : start + record_bytes]
        min_local = (self._size - 12) * 32 // 255 - 23
        local = min_local + (record_bytes - min_local) % (self._size - 4)
        local = local if local <= max_local else min_local
        record = page[start : start + local]
        link = page[start + local : start + local + 4]
        while len(record) < record_bytes:
            overflow = self._page(int.from_bytes(link))
            link = overflow[:4]
            record += overflow[4:]
        return record[:record_bytes]
