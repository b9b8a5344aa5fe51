"""`reefcast simulate`: a virtual instrument in synthetic water, on the real clock."""

import signal
import time
from argparse import Namespace
from contextlib import ExitStack

import numpy as np

from reefcast.commands.init import example_of, instrument_block
from reefcast.config import Config
from reefcast.core.seawater import conductance_factor
from reefcast.core.series import HourlySeries, as_readings
from reefcast.core.times import HOUR_S
from reefcast.errors import UserError
from reefcast.simulator.buoy import replayed
from reefcast.simulator.estuary import estuary
from reefcast.simulator.instruments import VIRTUAL
from reefcast.simulator.terminal import VirtualPort
from reefcast.tomlfile import read_toml


def main(arguments: Namespace) -> None:
    instruments = read_toml(example_of(arguments.driver), Config).instrument
    if arguments.driver not in VIRTUAL:
        raise UserError(f"there is no virtual {arguments.driver!r}; choose from {', '.join(VIRTUAL)}")
    link = arguments.link.absolute()
    links = [link, *(link.with_name(f"{link.name}-{each.name}") for each in instruments[1:])]
    hours = int(time.time() // HOUR_S) + np.arange(366 * 24)
    variables = replayed(as_readings(HourlySeries(hours, estuary(hours, seed=0))), HOUR_S, time.time)

    def water() -> dict[str, float]:
        now = dict(variables())
        specific = 1.6 * now["salinity"]  # near enough, in mS/cm
        actual = specific * float(conductance_factor(now["temperature"]))
        return now | {
            "depth": now["tide"],
            "battery": 12.6,
            "specific_conductance": specific,
            "conductivity": actual,
        }

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as stack:
        for settings, port in reversed(list(zip(instruments, links))):  # the first appears last, when all are ready
            stack.enter_context(VirtualPort(port, VIRTUAL[arguments.driver](settings, water)))
        block = instrument_block(arguments.driver, [str(port) for port in links])
        print("# A virtual instrument in synthetic water, until Ctrl-C. Put this in place of your own:")
        print(block, flush=True)
        signal.pause()
