"""What goes with a command: checked ashore, and cut to what the buoy needs."""

import tempfile
from pathlib import Path

from reefcast.config import Config
from reefcast.downlink.protocol import MAX_CONTENT_BYTES, Action
from reefcast.errors import UserError
from reefcast.forecast.bundle import Bundle, library_member, write_bundle
from reefcast.tomlfile import read_toml


def _within_limit(action: Action, path: Path, content: bytes) -> bytes:
    if len(content) > MAX_CONTENT_BYTES[action]:
        raise UserError(
            f"{path} comes to {len(content):,} bytes, and at most {MAX_CONTENT_BYTES[action]:,} can be sent; "
            "make it smaller, or install it on the buoy itself"
        )
    return content


def model_for(path: Path, platform: str) -> bytes:
    """The bundle without its C source, or the libraries of other machines."""
    bundle = Bundle(path)
    own_library = library_member(platform)
    if bundle.manifest.forest_outputs and own_library not in bundle.manifest.sha256:
        raise UserError(f"{path} has no forest built for this buoy's {platform}; train it again on such a machine")
    kept = [name for name in bundle.manifest.sha256 if name == own_library or not name.endswith((".c", ".so"))]
    parts = dict(zip(kept, bundle.read(*kept)))
    with tempfile.TemporaryDirectory() as folder:
        cut = Path(folder, "cut.reef")
        write_bundle(cut, bundle.manifest, parts)
        return _within_limit("model", path, cut.read_bytes())


def configuration_for(path: Path, buoy: str) -> bytes:
    """The file as it is. No key can hold a password, so a valid one has none."""
    config = read_toml(path, Config)
    if config.buoy != buoy:
        raise UserError(f"{path} is for {config.buoy}, and `buoy` cannot be changed from the shore; make it {buoy}")
    return _within_limit("config", path, path.read_bytes())
