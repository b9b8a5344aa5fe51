"""Keeping a second core busy."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_ahead(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """As `map`, but each result is made in another thread while the one before it is used."""
    with ThreadPoolExecutor(1) as maker:
        ready = None
        for item in items:
            coming = maker.submit(function, item)
            if ready:
                yield ready.result()
            ready = coming
        if ready:
            yield ready.result()
