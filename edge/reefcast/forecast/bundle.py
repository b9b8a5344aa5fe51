"""The model bundle: a zip of a JSON manifest, compiled parts and plain arrays. Nothing in it is pickled."""

import hashlib
import platform
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import msgspec

from reefcast.durable import replacing
from reefcast.errors import UserError

FORMAT = 1
THIS_PLATFORM = f"{platform.system()}-{platform.machine()}".lower()
BUOY_PLATFORM = "linux-aarch64"

MANIFEST, NETWORK, PATHS, LEAVES = "manifest.json", "network.onnx", "paths.npy", "leaves.npy"
EXAMPLE_WINDOWS, EXAMPLE_HOURS, EXAMPLE_OUTPUTS = (f"selftest/{x}.npy" for x in ("windows", "hours", "outputs"))
_MEMBER = re.compile(r"([\w-]+/)?[\w-]+\.\w+")
_MOST_BYTES, _MOST_MEMBERS, _MOST_MANIFEST_BYTES = 1 << 30, 2000, 1 << 20


class Trained(msgspec.Struct, frozen=True):
    """What training saw of one variable. Errors are on the validation period."""

    unit: str
    low: float  # 0.1st and 99.9th percentiles
    high: float
    rmse: float | None
    naive_rmse: float | None
    weights: dict[str, float]


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    name: str
    recipe: dict[str, Any]
    seed: int
    position: tuple[float, float] | None
    training_period: tuple[str, str]
    validation_period: tuple[str, str]
    variables: dict[str, Trained]
    verdict: str
    fitted_to_site: bool  # false for the general model, and for a site bundle that fell back to it
    forest_outputs: int = 0
    sha256: dict[str, str] = {}

    @property
    def label(self) -> str:
        """The name in a forecast's `model`. Retraining under the same file name changes it."""
        if self.recipe["kind"] == "general":
            return self.name
        return f"{self.name}@{self.sha256[NETWORK][:8]}"


class _Version(msgspec.Struct):
    format: int


def library_member(platform_name: str) -> str:
    return f"{platform_name}/forest.so"


class Bundle:
    """Opening checks the manifest and the limits; each part is checked as it is read."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._archive() as archive:
            members = archive.infolist()
            if len(members) > _MOST_MEMBERS or sum(member.file_size for member in members) > _MOST_BYTES:
                raise ValueError(f"it unpacks to more than {_MOST_BYTES >> 20} MB or {_MOST_MEMBERS} files")
            if odd := [member.filename for member in members if not _MEMBER.fullmatch(member.filename)]:
                raise ValueError(f"it holds the unsafe path {odd[0]!r}")
            with archive.open(MANIFEST) as member:
                text = member.read(_MOST_MANIFEST_BYTES)
            if (version := msgspec.json.decode(text, type=_Version).format) != FORMAT:
                raise UserError(f"{path} is a format {version} bundle and this is format {FORMAT}; upgrade reefcast")
            self.manifest = msgspec.json.decode(text, type=Manifest)
            if {NETWORK, PATHS} - set(self.manifest.sha256):
                raise ValueError("its manifest lists no model")

    @contextmanager
    def open(self, name: str) -> Iterator[IO[bytes]]:
        with self._archive() as archive, archive.open(name) as member:
            if hashlib.file_digest(member, "sha256").hexdigest() != self.manifest.sha256[name]:  # type: ignore[call-overload]
                raise ValueError(f"the checksum of {name} is wrong")
            member.seek(0)
            yield member

    def verify(self) -> None:
        for name in self.manifest.sha256:
            with self.open(name):
                pass

    @contextmanager
    def _archive(self) -> Iterator[zipfile.ZipFile]:
        try:
            with zipfile.ZipFile(self.path) as archive:
                yield archive
        except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, RuntimeError) as error:
            raise UserError(
                f"{self.path} is not a usable model bundle: {error}. Copy it again, or make one with `reefcast train`"
            ) from error


def write_bundle(path: Path, manifest: Manifest, parts: dict[str, bytes]) -> None:
    checksums = {name: hashlib.sha256(data).hexdigest() for name, data in parts.items()}
    text = msgspec.json.format(msgspec.json.encode(msgspec.structs.replace(manifest, sha256=checksums)))
    with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        for name, data in ({MANIFEST: text} | parts).items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)  # undated, so reproducible
