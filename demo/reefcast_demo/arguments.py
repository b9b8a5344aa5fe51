"""The demo's command line. It imports nothing heavy, so that `--help` is quick."""

import argparse
from pathlib import Path

from reefcast.cli import Commands, position
from reefcast_trainer.arguments import add_reading_options, natural


def port(text: str) -> int:
    if not (text.isdecimal() and int(text) < 1 << 16):
        raise argparse.ArgumentTypeError("give a number up to 65535, such as 8080")
    return int(text)


def add_commands(commands: Commands) -> None:
    demo = commands.add("demo", "run a small virtual fleet on a fast clock", "reefcast_demo.command:main", "demo")
    demo.add_argument("--data", type=Path, nargs="+", dest="files", metavar="FILE", help="default: a synthetic estuary")
    demo.add_argument("--model", default="general", metavar="BUNDLE")
    demo.add_argument("--broker", metavar="HOST:PORT", help="default: an embedded one")
    demo.add_argument("--hours", type=natural, metavar="N", help="exit after this many simulated hours")
    demo.add_argument("--port", type=port, metavar="N", help="of the page; default: 8080, or any that is free")
    demo.add_argument("--position", type=position, metavar="LAT,LON")
    add_reading_options(demo)
