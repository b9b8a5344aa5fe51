"""`reefcast run`."""

import gc
import logging
import signal
from argparse import Namespace
from contextlib import suppress

from reefcast import heap
from reefcast.daemon.clock import Clock
from reefcast.daemon.loop import Daemon
from reefcast.daemon.remote import Start
from reefcast.downlink.configuration import in_force
from reefcast.forecast.forked import ForkedWorker

log = logging.getLogger(__name__)


def stop_on_signals(daemon: Daemon) -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: daemon.stop())


def main(arguments: Namespace) -> None:
    heap.share_one_heap()
    start: Start | None = Start(in_force(arguments.config))
    previous = None
    worker = None
    if arguments.once:  # a daemon would pay for the copy's memory all hour
        with suppress(OSError):  # measuring needs no worker, and the forecast starts its own
            worker = ForkedWorker()
    while start:
        log.info("the configuration is %s", start.setup.describe())
        daemon = Daemon(start.setup.config, Clock(), arguments.once, start, worker)
        worker = None
        stop_on_signals(daemon)
        if previous and previous.is_stopping:  # a signal came between the two
            return
        previous = daemon
        gc.collect()  # the life before, which is one large cycle
        start = daemon.run()
