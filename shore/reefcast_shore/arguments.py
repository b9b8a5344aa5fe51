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

    key = commands.add("key", "write a key for signing commands to buoys", "reefcast_shore.send.key:main")
    key.add_argument("--out", type=Path, required=True, help="its public half goes beside it, with .pub added")

    send = commands.add("send", "update a buoy through the broker", "reefcast_shore.send.command:main")
    send.add_argument("--config", type=Path, help="watch's, for its [mqtt]; default: a broker on this machine")
    send.add_argument("--key", type=Path, required=True, help="from `reefcast key`")
    send.add_argument("buoy", metavar="BUOY")
    send.add_argument("action", choices=["model", "rollback", "config", "service"])
    send.add_argument("what", nargs="?", metavar="FILE|start|end")
    send.add_argument("--hours", type=float, default=4, help="a visit ends by itself after this long (default: 4)")
