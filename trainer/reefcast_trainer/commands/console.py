"""What the commands add to the Python functions: they say what they are doing."""

import logging
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager

from reefcast_trainer.api.inputs import Reading, log
from reefcast_trainer.progress import bars


@contextmanager
def talking() -> Iterator[None]:
    handler = logging.StreamHandler(sys.stdout)
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        with bars(shown=True):
            yield
    finally:
        log.removeHandler(handler)


def reading_in(arguments: Namespace) -> Reading:
    return Reading(
        tz=arguments.tz,
        column=arguments.column,
        date_order=arguments.date_order,
        station=arguments.station,
        depth=arguments.depth,
    )
