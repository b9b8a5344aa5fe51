"""What a buoy's battery pays for, beside release 0.1: instructions on an emulated Cortex-A53."""

import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import arm64
import psutil
from released import environment_of_release, unpack_release
from support import REEFCAST, START, Mosquitto, Subscriber, process

from reefcast.config import load_config
from reefcast.simulator.instruments import VIRTUAL
from reefcast.simulator.terminal import VirtualPort

STORED_HOURS = 30 * 24
LAST_S = 3600 * (START + STORED_HOURS - 1)
WATER = {"temperature": 24.0, "salinity": 21.0, "tide": 1.2, "do_mgl": 6.5, "ph": 7.9}
LEAD_S = 40  # for the daemon to start and settle before the hour
BUSY_S = 30  # from just before the hour until the worker has gone
IDLE_S = 120

# Both releases run these.
_FILL_THE_STORE = """
import math, sys
from pathlib import Path
from reefcast.config import load_config
from reefcast.daemon.loop import Daemon
from reefcast.simulator import clock, instruments, terminal
config, fast = load_config(Path(sys.argv[1])), clock.FastClock({first_s})
def water():
    return {{name: mean * (1 + math.sin(fast.true_s / 7000) / 20) for name, mean in {water}.items()}}
(sonde,) = config.instrument
with terminal.VirtualPort(Path(sonde.port), instruments.VIRTUAL["line"](sonde, water)):
    Daemon(config, fast).run({last_s} + 1)
""".format(first_s=3600 * START, last_s=LAST_S, water=WATER)  # noqa: UP032
_REEFCAST_AT = """
import sys, time
shift_s, real = float(sys.argv.pop(1)), time.time
time.time = lambda: real() + shift_s
from reefcast.cli import main
main()
"""


class EmulatedBuoy:
    """With a month of synthetic readings, and a site model that its own release trained."""

    def __init__(self, board, folder, environment, broker, history):
        folder.mkdir()
        self._board = board
        self._environment = environment
        self._broker = broker
        self._name = folder.name
        self._counter = board.counter(folder.name)
        self._config = folder / "reefcast.toml"
        self._config.write_text(
            f'buoy = "{folder.name}"\nrtc = true\n[mqtt]\nhost = "127.0.0.1"\nport = {broker.port}\n'
            f'[[instrument]]\ndriver = "line"\nport = "sonde"\npoll = "?"\nfixed_to_bed = true\n'
            f"channels = {list(WATER)}\n"
        )
        for command in (
            [*REEFCAST, "train", history, "--position=37.22,-76.39", "--out", folder / "site.reef"],
            [*REEFCAST, "model", "install", folder / "site.reef", "--config", self._config],
            [sys.executable, "-c", _FILL_THE_STORE, self._config],
        ):
            arm64.run(*command, env=environment)
        shutil.copytree(folder / "state", folder / "saved")

    def _command(self, utc_s, *options):
        """From the saved state, with the clock at `utc_s`."""
        folder = self._config.parent
        shutil.rmtree(folder / "state")
        shutil.copytree(folder / "saved", folder / "state")
        shift_s = utc_s - time.time()
        return [self._board.python, "-c", _REEFCAST_AT, shift_s, "run", "--config", self._config, *options]

    def millions(self):
        """For one wake with `--once`, and for one hour of the daemon."""
        (sonde,) = load_config(self._config).instrument
        with (
            VirtualPort(Path(sonde.port), VIRTUAL["line"](sonde, lambda: WATER)),
            Subscriber(self._broker.port, f"reefcast/{self._name}/forecast") as heard,
        ):
            self._wake()  # which caches the bytecode, as install.sh does
            figures = self._wake(), self._hour(heard)
            assert all(forecast["model"].startswith("site@") for forecast in heard.of("forecast"))
        return figures

    def _wake(self):
        return self._counter.of_running(*self._command(LAST_S + 3600, "--once"), base=self._environment)

    def _hour(self, heard):
        """The busy seconds are counted whole, and the idle ones from a sample."""
        environment = self._counter.environment(self._environment)
        with process(self._command(LAST_S + 3600 - LEAD_S), env=environment, stderr=subprocess.DEVNULL) as daemon:
            time.sleep(LEAD_S - 2)
            before = self._counter.millions()
            time.sleep(BUSY_S)
            after = self._counter.millions()
            assert len(heard.received) == 4  # the retained forecast, and one from each run
            assert not psutil.Process(daemon.pid).children(), "the hour's work ran into the idle sample"
            time.sleep(IDLE_S)
            idle = self._counter.millions() - after
        return after - before + idle * (3600 - BUSY_S) / IDLE_S


def measure(table, board, history, work):
    (work / "released").mkdir()
    (work / "pi").mkdir()
    unpack_release(work / "released")
    releases = {"today": dict(os.environ), "old": environment_of_release(work / "released")}
    with Mosquitto(work / "pi") as broker, ThreadPoolExecutor() as pool:

        def millions(name):
            return EmulatedBuoy(board, work / "pi" / name, releases[name], broker, history).millions()

        ours, old = pool.map(millions, releases)
    for what, figure, rival in zip(("One `run --once`", "One hour of the daemon"), ours, old):
        table.add(f"{what}, Cortex-A53", "30 days stored", "million instructions", figure, rival, most_share=0.5)
