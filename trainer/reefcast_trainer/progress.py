"""Progress bars, on standard error. Only a command shows them."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

import rich.progress
from rich.console import Console

Item = TypeVar("Item")
_shown = ContextVar("shown", default=False)


@contextmanager
def bars(shown: bool) -> Iterator[None]:
    before = _shown.get()
    _shown.set(shown)
    try:
        yield
    finally:
        _shown.set(before)


def track(items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    """Only the outermost loop gets a bar."""
    if not _shown.get():
        yield from items
        return
    with bars(shown=False):
        yield from rich.progress.track(items, f"{description:<24}", total, console=Console(stderr=True))
