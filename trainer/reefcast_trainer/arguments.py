"""The workstation's command line. It imports nothing heavy, so that `--help` is quick."""

import argparse
from pathlib import Path

from reefcast.cli import Commands, position


def natural(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**31:
        raise argparse.ArgumentTypeError("give a whole number, 0 or more")
    return int(text)


def add_reading_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading files")
    group.add_argument("--tz", metavar="ZONE", help="for files that name none: America/New_York, or --tz=-05:00")
    group.add_argument(
        "--column",
        action="append",
        default=[],
        metavar="VARIABLE=HEADER[:UNIT]",
        help="HEADER `none` leaves it out; time=HEADER names the time",
    )
    group.add_argument("--date-order", choices=["mdy", "dmy", "ymd"], help="for dates like 01/02/2024")
    group.add_argument("--station", action="append", default=[], metavar="NAME", help="keep only this station's rows")
    group.add_argument("--depth", metavar="N[-N]", help="keep only the samples at this depth, in the file's own unit")


def add_commands(commands: Commands) -> None:
    def add(name: str, summary: str, module: str, extra: str, out: str | None = None) -> argparse.ArgumentParser:
        parser = commands.add(name, summary, f"reefcast_trainer.{module}:main", extra)
        parser.add_argument("files", type=Path, nargs="+", metavar="FILE")
        parser.add_argument("--out", type=Path, required=out is None, default=out and Path(out))
        parser.add_argument("--position", type=position, metavar="LAT,LON")
        if name in ("train", "hindcast"):
            parser.add_argument("--weather", type=Path, metavar="FILE", help="the forecast that was at hand each hour")
        add_reading_options(parser)
        return parser

    clean = add("clean", "turn logger exports into hourly values, as .csv, .parquet or .nc", "commands.clean", "files")
    clean.add_argument("--raw", action="store_true", help="keep the logger's own times, flags and other channels")
    train = add("train", "fit, compile and verify a site model", "commands.train", "train")
    train.add_argument("--recipe", default="default", metavar="NAME_OR_TOML", help="default, paper or your own file")
    train.add_argument("--seed", type=natural, default=0)
    hindcast = add("hindcast", "write what the buoy would have forecast each hour", "commands.hindcast", "files")
    hindcast.add_argument("--model", default="general", metavar="BUNDLE", help="a .reef file, or general (default)")
    hindcast.add_argument(
        "--alerts", type=Path, metavar="FILE", help="also write what the default rules would have raised"
    )
    hindcast.add_argument(
        "--risks", type=Path, metavar="FILE", help="also write each default rule's chance and warning, hour by hour"
    )
    hindcast.add_argument("--report", type=Path, metavar="FILE", help="also draw the scores, as an .html page")
    benchmark = add("benchmark", "compare models on identical windows", "commands.benchmark", "train", "benchmark")
    benchmark.add_argument("--full", action="store_true", help="the paper's full sizes; takes hours")
    benchmark.add_argument("--seed", type=natural, default=0)

    sst = commands.add("sst", "compare models of sea-surface temperature", "reefcast_trainer.sst.command:main", "train")
    sst.add_argument("table", type=Path, metavar="TABLE")
    goal = sst.add_mutually_exclusive_group(required=True)
    goal.add_argument("--target", metavar="COLUMN", help="fit and compare models of this column")
    goal.add_argument("--apply", type=Path, metavar="MODEL", help="predict with a saved model.json")
    sst.add_argument("--predictors", nargs="+", metavar="COLUMN", help="default: every other numeric column")
    sst.add_argument("--coarse", type=Path, metavar="TABLE", help="a coarser grid, for nearest-neighbour predictors")
    sst.add_argument("--coarse-column", metavar="COLUMN", help="its temperature (default: the target's name)")
    sst.add_argument("--date-order", choices=["mdy", "dmy", "ymd"])
    sst.add_argument("--out", type=Path, help="a folder (default: sst), or with --apply a .csv or .parquet file")
