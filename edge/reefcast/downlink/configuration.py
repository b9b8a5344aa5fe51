"""Which configuration is in force, and what one from the shore may change."""

from pathlib import Path
from typing import Literal, NamedTuple

from reefcast.config import Config, load_config
from reefcast.downlink.ledger import downlink_folder, read_ledger
from reefcast.downlink.protocol import sha256_of
from reefcast.errors import UserError

_SECRET_FILES = ("password_file", "cert_file", "key_file")


class Setup(NamedTuple):
    """A configuration, and where it is from."""

    config: Config
    source: Literal["local", "sent", "trial"]
    path: Path
    sha256: str
    local_path: Path
    local_sha256: str  # as it was loaded

    def describe(self) -> str:
        if self.source == "local":
            return f"{self.path}, the local file"
        if self.source == "trial":
            return f"{self.path}, sent from the shore and on trial"
        return f"{self.path}, sent from the shore; it overrides {self.local_path} until that is edited"


def sent_config_path(state_folder: Path, sha256: str) -> Path:
    return downlink_folder(state_folder) / f"{sha256[:16]}.toml"


def in_force(local_path: Path) -> Setup:
    """The one that was sent, unless the local file has changed since or the sent one no longer loads."""
    config = load_config(local_path)
    local_path = local_path.resolve()
    sha256 = sha256_of(local_path.read_bytes())
    local = Setup(config, "local", local_path, sha256, local_path, sha256)
    sent = read_ledger(config.state_folder).config if config.downlink else None
    if sent is None or sent.local_sha256 != local.sha256:
        return local
    try:
        setup = replacement_of(local, sent_config_path(config.state_folder, sent.sha256))
    except UserError:
        return local
    return setup._replace(source="sent") if setup.sha256 == sent.sha256 else local


def replacement_of(current: Setup, path: Path) -> Setup:
    """A file from the shore, ready for its trial. Its paths are relative to the local file."""
    config = load_config(path, current.local_path.parent)
    _check_what_must_stay(current.config, config)
    return Setup(config, "trial", path, sha256_of(path.read_bytes()), current.local_path, current.local_sha256)


def _check_what_must_stay(old: Config, new: Config) -> None:
    pairs: dict[str, tuple[object, object]] = {
        "buoy": (old.buoy, new.buoy),
        "state": (old.state, new.state),
        "downlink.public_key_file": (
            old.downlink and old.downlink.public_key_file,
            new.downlink and new.downlink.public_key_file,
        ),
    }
    pairs |= {f"mqtt.{key}": (getattr(old.mqtt, key), getattr(new.mqtt, key)) for key in _SECRET_FILES}
    if old.mqtt.tls:
        pairs |= {"mqtt.tls": (True, new.mqtt.tls), "mqtt.ca_file": (old.mqtt.ca_file, new.mqtt.ca_file)}
    if not old.mqtt.allow_cleartext_password:
        pairs["mqtt.allow_cleartext_password"] = False, new.mqtt.allow_cleartext_password
    for key, (was, asked) in pairs.items():
        if asked != was:
            remedy = (
                "leave it out" if was is None else f"keep it as {str(was).lower() if was in (True, False) else was}"
            )
            raise UserError(f"`{key}` cannot be changed from the shore; {remedy}")
