"""`reefcast simulate`: a virtual instrument in synthetic water, on the real clock."""

import signal
import time
from argparse import Namespace

import numpy as np

from reefcast.commands.init import example_of, instrument_block
from reefcast.config import Config
from reefcast.simulator.buoy import replayed
from reefcast.simulator.estuary import estuary
from reefcast.simulator.instruments import VIRTUAL
from reefcast.simulator.terminal import VirtualPort
from reefcast.tomlfile import read_toml
from reefcast.variables import HOUR_S


def main(arguments: Namespace) -> None:
    settings = read_toml(example_of(arguments.driver), Config).instrument[0]
    hours = int(time.time() // HOUR_S) + np.arange(366 * 24)
    variables = replayed(hours, estuary(hours, seed=0), time.time)

    def water() -> dict[str, float]:
        now = dict(variables())
        specific = 1.6 * now["salinity"]  # near enough, in mS/cm
        actual = specific * (1 + 0.0191 * (now["temperature"] - 25))
        return now | {
            "depth": now["tide"],
            "battery": 12.6,
            "specific_conductance": specific,
            "conductivity": actual,
        }

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with VirtualPort(arguments.link, VIRTUAL[arguments.driver](settings, water)):
        block = instrument_block(arguments.driver, [str(arguments.link.absolute())]).split("\n\n[[instrument]]")[0]
        print(f"# A virtual instrument in synthetic water, until Ctrl-C. Configure it as:\n{block}", flush=True)
        signal.pause()
