"""How glibc's allocator trades memory for speed. With another C library, these do nothing."""

import ctypes
from contextlib import suppress

# In glibc's malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_M_ARENA_MAX = -8

_LARGEST_BLOCK_BYTES = 32 << 20  # the most that glibc allows
_MOST_KEPT_BYTES = 256 << 20


def share_one_heap() -> None:
    """Or else each thread keeps the most that it ever needed."""
    _call("mallopt", _M_ARENA_MAX, 1)


def keep_freed_memory() -> None:
    """Or else each large array goes back to the kernel, which must clear the next one page by page."""
    share_one_heap()
    _call("mallopt", _M_MMAP_THRESHOLD, _LARGEST_BLOCK_BYTES)
    _call("mallopt", _M_TRIM_THRESHOLD, _MOST_KEPT_BYTES)


def return_free_memory() -> None:
    _call("malloc_trim", 0)


def _call(function: str, *arguments: int) -> None:
    with suppress(AttributeError, TypeError):  # Windows has no C library without a name
        getattr(ctypes.CDLL(None), function)(*arguments)
