"""`reefcast init`."""

import re
from argparse import Namespace
from importlib.resources import files
from pathlib import Path

import msgspec

from reefcast.errors import UserError

_EXAMPLE_PORT = re.compile(r'"/dev/serial/by-id/YOUR-[A-Z-]+"')


def example_of(driver: str) -> Path:
    examples = {path.stem: path for path in sorted(Path(str(files("reefcast_examples"))).glob("*.toml"))}
    if driver not in examples:
        raise UserError(f"there is no example of a driver {driver!r}; choose from {', '.join(examples)}")
    return examples[driver]


def stable_ports() -> list[str]:
    """Names that survive a replug. Adapters with no serial number have only the socket's name."""
    by_id, by_path = (sorted(Path("/dev/serial", kind).glob("*")) for kind in ("by-id", "by-path"))
    return [str(link) for link in {link.resolve(): link for link in [*by_path, *by_id]}.values()]


def instrument_block(driver: str, ports: list[str]) -> str:
    text = example_of(driver).read_text()
    quoted = (msgspec.json.encode(port).decode() for port in ports)
    return _EXAMPLE_PORT.sub(lambda example: next(quoted, example[0]), text[text.index("[[instrument]]") :])


def main(arguments: Namespace) -> None:
    ports = stable_ports()
    path = arguments.config
    if path.exists():
        raise UserError(f"{path} exists; edit it, or move it away first")
    state = "/var/lib/reefcast" if path.resolve().parent == Path("/etc/reefcast") else "state"
    common = Path(__file__).with_name("init.toml").read_text().replace("STATE", state)
    path.write_text(common + instrument_block(arguments.driver, ports))
    print(f"Wrote {path}. Serial adapters found: {', '.join(ports) or 'none'}.\nEdit it, then run `reefcast probe`.")
