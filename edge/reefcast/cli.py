"""The `reefcast` command. Each command's work is imported only when it is called."""

import argparse
import gc
import importlib
import io
import logging
import os
import re
import sys
import warnings
from collections.abc import Callable
from importlib.metadata import entry_points, version
from pathlib import Path

from reefcast.errors import UserError, install_advice

DEFAULT_CONFIG = Path("/etc/reefcast/reefcast.toml")


def position(text: str) -> tuple[float, float]:
    """Degrees north and east."""
    try:
        latitude, longitude = map(float, text.split(","))
        if abs(latitude) <= 90 and abs(longitude) <= 180:
            return latitude, longitude
    except ValueError:
        pass
    raise argparse.ArgumentTypeError("give LAT,LON in degrees north and east, such as --position=37.22,-76.39")


class Commands:
    """What the other packages are handed, through the `reefcast.commands` entry point."""

    def __init__(self, parser: argparse.ArgumentParser) -> None:
        self._parsers = parser.add_subparsers(metavar="COMMAND", required=True)

    def add(self, name: str, summary: str, work: str, extra: str = "") -> argparse.ArgumentParser:
        """`work` is `module:function`; `extra` is what must be installed for it."""
        parser = self._parsers.add_parser(name, help=summary, description=summary)
        parser.set_defaults(work=work, extra=extra)
        return parser


def _add_buoy_commands(commands: Commands) -> None:
    def add(name: str, summary: str) -> argparse.ArgumentParser:
        parser = commands.add(name, summary, f"reefcast.commands.{name}:main")
        default = (
            "reefcast.toml" if Path("reefcast.toml").exists() or not DEFAULT_CONFIG.parent.is_dir() else DEFAULT_CONFIG
        )
        parser.add_argument("--config", type=Path, default=Path(default), help="default: %(default)s")
        return parser

    add("init", "write a commented configuration").add_argument("--driver", default="exo", help="default: exo")
    add("probe", "check the configuration, each instrument and the broker")
    add("run", "measure, forecast and publish").add_argument(
        "--once",
        action="store_true",
        help="take one sample, deliver and exit, for buoys that wake on a timer",
    )
    add("status", "show the buoy's health").add_argument(
        "--check", action="store_true", help="fail unless the daemon is running and making progress"
    )
    export = add("export", "write the stored readings to a file")
    export.add_argument("--out", type=Path, required=True, help=".csv, .parquet or .nc")
    export.add_argument("--raw", action="store_true", help="every reading, with its flag and origin")
    model = add("model", "install, show or roll back the site model")
    model.add_argument("action", choices=["install", "show", "rollback"])
    model.add_argument("bundle", type=Path, nargs="?")
    service = add("service", "mark the sonde as hauled out, or as back in the water")
    service.add_argument("action", choices=["start", "end"])
    service.add_argument("--hours", type=float, default=4, help="ends by itself after this long (default: 4)")
    simulate = commands.add("simulate", "serve a virtual instrument", "reefcast.commands.simulate:main")
    simulate.add_argument("driver")
    simulate.add_argument("--link", type=Path, default=Path("sonde"), help="where its port appears (default: ./sonde)")


def _with_signs_attached(words: list[str]) -> list[str]:
    """argparse would take a value such as `-05:00` or `-14.7,145.4` for an option."""
    attached: list[str] = []
    for word in words:
        if attached and re.fullmatch(r"--[\w-]+", attached[-1]) and re.match(r"-\d", word):
            attached[-1] += f"={word}"
        else:
            attached.append(word)
    return attached


def _loaded(work: str) -> Callable[[argparse.Namespace], None]:
    """Modules last as long as the process, so looking for garbage among them only costs time."""
    module, function = work.split(":")
    gc.disable()
    try:
        found: Callable[[argparse.Namespace], None] = getattr(importlib.import_module(module), function)
    finally:
        gc.freeze()
        gc.enable()
    return found


def main() -> None:
    parser = argparse.ArgumentParser(prog="reefcast", description="24-hour water forecasts, made on the buoy.")
    parser.add_argument("--version", action="version", version=version("reefcast"))
    commands = Commands(parser)
    _add_buoy_commands(commands)
    for plugin in entry_points(group="reefcast.commands"):
        plugin.load()(commands)
    arguments = parser.parse_args(_with_signs_attached(sys.argv[1:]))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a terminal that has no degree sign
    logging.basicConfig(format="%(levelname)s %(message)s")
    logging.getLogger("reefcast").setLevel(logging.INFO)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its threads cost the buoy memory, and fight the trainer's
    warnings.showwarning = lambda message, *_where, **_more: print(f"Warning: {message}")
    try:
        _loaded(arguments.work)(arguments)
    except ModuleNotFoundError as error:
        if not arguments.extra:
            raise
        sys.exit(f"reefcast: this command needs {error.name}. {install_advice(arguments.extra)}")
    except UserError as error:
        sys.exit(f"reefcast: {error}")
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        sys.exit(f"reefcast: {where}{error.strerror or error}; check the name, the permissions and the free space")
    except KeyboardInterrupt:
        sys.exit(130)
    gc.freeze()  # or else the exit looks through all that the work loaded
