"""Progress bars, on standard error."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

import rich.progress
from rich.console import Console

Item = TypeVar("Item")
_quiet = ContextVar("quiet", default=False)


@contextmanager
def quietly() -> Iterator[None]:
    token = _quiet.set(True)
    try:
        yield
    finally:
        _quiet.reset(token)


def track(items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    """Only the outermost loop gets a bar."""
    hidden = _quiet.get()
    with quietly():
        yield from rich.progress.track(items, f"{description:<24}", total, console=Console(stderr=True), disable=hidden)
