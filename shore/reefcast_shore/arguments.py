"""The shore's command line."""

import argparse
from datetime import date
from pathlib import Path

from reefcast.cli import Commands, position


def day(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise argparse.ArgumentTypeError("give a date as year, month and day, such as 2025-06-30") from None


def add_commands(commands: Commands) -> None:
    watch = commands.add(
        "watch",
        "serve the fleet page, keep the record ashore and wake someone",
        "reefcast_shore.command:main",
    )
    watch.add_argument("--config", type=Path, help="default: a broker on this machine, and nobody to tell")
    action = watch.add_mutually_exclusive_group()
    action.add_argument("--test-webhook", action="store_true", help="send a test notification to [webhook] and exit")
    action.add_argument("--test-recipient", metavar="NAME", help="likewise, to each URL of that [[recipient]]")
    action.add_argument(
        "--export",
        metavar="BUOY",
        help="write that buoy's record to --out (.csv, .parquet or .nc), with any weather beside it",
    )
    watch.add_argument("--out", type=Path)
    watch.add_argument("--raw", action="store_true", help="with --export: every reading, with its flag and origin")

    weather = commands.add("weather", "fetch past weather from Open-Meteo", "reefcast_shore.weather.command:main")
    weather.add_argument(
        "--position", type=position, required=True, metavar="LAT,LON", help="it is sent to the service"
    )
    weather.add_argument("--from", type=day, required=True, dest="first", metavar="DATE")
    weather.add_argument("--to", type=day, required=True, dest="last", metavar="DATE")
    weather.add_argument("--out", type=Path, required=True)
    weather.add_argument("--config", type=Path, help="watch's, for its [weather]; default: the non-commercial service")

    key = commands.add("key", "write a key for signing commands to buoys", "reefcast_shore.send.key:main")
    key.add_argument("--out", type=Path, required=True, help="its public half goes beside it, with .pub added")

    send = commands.add("send", "update a buoy through the broker", "reefcast_shore.send.command:main")
    send.add_argument("--config", type=Path, help="watch's, for its [mqtt]; default: a broker on this machine")
    send.add_argument("--key", type=Path, required=True, help="from `reefcast key`")
    send.add_argument("buoy", metavar="BUOY")
    send.add_argument("action", choices=["model", "rollback", "config", "service"])
    send.add_argument("what", nargs="?", metavar="FILE|start|end")
    send.add_argument("--hours", type=float, default=4, help="a visit ends by itself after this long (default: 4)")
