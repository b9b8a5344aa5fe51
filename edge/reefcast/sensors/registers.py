"""Numbers in Modbus registers, in each of the byte orders that makers use."""

import struct
from typing import Literal

Format = Literal[
    "float32", "float32_swapped", "float32_reversed", "float32_bytes_swapped",
    "int32", "int32_swapped", "int32_reversed", "int32_bytes_swapped",
    "uint32", "uint32_swapped", "uint32_reversed", "uint32_bytes_swapped",
    "int16", "int16_reversed", "uint16", "uint16_reversed",
]  # fmt: skip
_CODES = {"float32": ">f", "int32": ">i", "uint32": ">I", "int16": ">h", "uint16": ">H"}
# Whether the words, and the bytes in each, are the other way round: ABCD, CDAB, DCBA and BADC.
_ORDERS = {"": (False, False), "swapped": (True, False), "reversed": (True, True), "bytes_swapped": (False, True)}
FLOAT_FORMATS = [f"float32_{order}".removesuffix("_") for order in _ORDERS]


def register_count(format_name: str) -> int:
    return struct.calcsize(_CODES[format_name.partition("_")[0]]) // 2


def _reordered(registers: list[int], format_name: str) -> list[int]:
    """To or from big-endian order; it is its own inverse."""
    swap_words, swap_bytes = _ORDERS[format_name.partition("_")[2]]
    words = registers[::-1] if swap_words else registers
    return [word >> 8 | (word & 0xFF) << 8 for word in words] if swap_bytes else words


def decode(registers: list[int], format_name: str) -> float:
    packed = struct.pack(f">{len(registers)}H", *_reordered(registers, format_name))
    (value,) = struct.unpack(_CODES[format_name.partition("_")[0]], packed)
    return float(f"{value:.7g}") if isinstance(value, float) else float(value)


def encode(value: float, format_name: str) -> list[int]:
    kind = format_name.partition("_")[0]
    packed = struct.pack(_CODES[kind], value if kind == "float32" else round(value))
    return _reordered(list(struct.unpack(f">{len(packed) // 2}H", packed)), format_name)
