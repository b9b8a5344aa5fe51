"""`reefcast run`."""

import signal
from argparse import Namespace

from reefcast.config import load_config
from reefcast.daemon.clock import Clock
from reefcast.daemon.loop import Daemon


def stop_on_signals(daemon: Daemon) -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: daemon.stop())


def main(arguments: Namespace) -> None:
    daemon = Daemon(load_config(arguments.config), Clock(), arguments.once)
    stop_on_signals(daemon)
    daemon.run()
