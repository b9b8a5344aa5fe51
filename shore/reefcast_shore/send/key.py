"""`reefcast key`."""

from argparse import Namespace
from pathlib import Path

from reefcast.downlink.signatures import new_key_files
from reefcast.durable import check_destination
from reefcast.errors import UserError


def main(arguments: Namespace) -> None:
    private_path: Path = arguments.out
    check_destination(private_path)
    public_path = private_path.with_name(f"{private_path.name}.pub")
    for path in (private_path, public_path):
        if path.exists():
            raise UserError(f"{path} exists, and buoys may depend on it; give --out another name")
    private, public = new_key_files()
    private_path.touch(0o600, exist_ok=False)
    private_path.write_bytes(private)
    public_path.write_bytes(public)
    print(f"Wrote {private_path}. Whoever has it can run code on your buoys, so keep it private, and back it up.")
    print(f"Wrote {public_path}. Copy it beside each buoy's configuration, and add there:\n")
    print(f'[downlink]\npublic_key_file = "{public_path.name}"')
    print("\nFor a spare key, add its line to the buoys' existing file instead.")
