"""The shore's command line."""

from pathlib import Path

from reefcast.cli import Commands


def add_commands(commands: Commands) -> None:
    watch = commands.add(
        "watch",
        "serve the fleet page, keep the record ashore and wake someone",
        "reefcast_shore.command:main",
    )
    watch.add_argument("--config", type=Path, help="default: a broker on this machine, and no webhook")
    action = watch.add_mutually_exclusive_group()
    action.add_argument("--test-webhook", action="store_true", help="send a test notification and exit")
    action.add_argument("--export", metavar="BUOY", help="write that buoy's record to --out as the plain CSV and exit")
    watch.add_argument("--out", type=Path)
