"""The model bundle: a zip of a JSON manifest, compiled parts and plain arrays. Nothing in it is pickled."""

import hashlib
import io
import platform
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from reefcast.core.arrays import Array
from reefcast.core.series import HISTORY_HOURS, SUMMARY_HOURS
from reefcast.core.variables import FORECAST_VARIABLES
from reefcast.durable import replacing
from reefcast.errors import UserError
from reefcast.forecast.features import Inputs

NEWEST_FORMAT = 2  # which declares its inputs. Format 1 always had these:
_FORMAT_1_SPREADS = {
    "temperature": 0.1, "salinity": 0.05, "vertical_velocity": 1e-5, "tide": 0.02,
    "do_percent": 1.0, "do_mgl": 0.08, "ph": 0.03,
}  # fmt: skip
FORMAT_1_INPUTS = Inputs(
    variables=tuple(_FORMAT_1_SPREADS),
    history_hours=48,
    min_spreads=_FORMAT_1_SPREADS,
    blocks=("values", "scaled_change", "known", "last", "spread", "calendar", "tides"),
)
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)  # damage under the others raises errors that vary by Python
THIS_PLATFORM = f"{platform.system()}-{platform.machine()}".lower()
BUOY_PLATFORM = "linux-aarch64"

MANIFEST = "manifest.json"
NETWORK = "network.onnx"
SCENARIOS = "paths.npy"
LEAVES = "leaves.npy"
WEATHER_MOMENTS = "weather/moments.npy"
WEATHER_EVIDENCE = "weather/evidence.npy"
EXAMPLE_WINDOWS = "selftest/windows.npy"
EXAMPLE_HOURS = "selftest/hours.npy"
EXAMPLE_OUTPUTS = "selftest/outputs.npy"
EXAMPLE_EXTREMES = "selftest/extremes.npy"
_MEMBER = re.compile(r"([\w-]+/)?[\w-]+\.\w+")
_MAX_BYTES = 1 << 30
_MAX_MEMBERS = 2000
_MAX_MANIFEST_BYTES = 1 << 20


class VariableStats(msgspec.Struct, frozen=True):
    """What training saw of one variable. Errors are on the validation period."""

    unit: str
    low: float  # 0.1st and 99.9th percentiles
    high: float
    rmse: float | None
    naive_rmse: float | None
    weights: dict[str, float]

    def listed_weights(self) -> str:
        return ", ".join(f"{part} {weight:.2f}" for part, weight in self.weights.items())


class TrainingSite(msgspec.Struct, frozen=True):
    """A record that the general model learnt from."""

    name: str
    position: tuple[float, float]
    period: tuple[str, str]


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    format: int = NEWEST_FORMAT
    name: str
    inputs: Inputs
    recipe: dict[str, Any]
    seed: int
    position: tuple[float, float] | None
    training_period: tuple[str, str]
    validation_period: tuple[str, str]
    variables: dict[str, VariableStats]
    verdict: str
    fitted_to_site: bool  # false for the general model, and for a site bundle that fell back to it
    sites: tuple[TrainingSite, ...] = ()  # only the general model has any
    forest_outputs: int = 0
    sha256: dict[str, str] = {}

    @property
    def is_general(self) -> bool:
        return bool(self.recipe["kind"] == "general")

    @property
    def learnt_period(self) -> tuple[str, str]:
        """Validation chooses a model's settings, and older bundles do not record that it was then fitted to it too."""
        return self.training_period[0], max(self.training_period[1], self.validation_period[1])

    @property
    def label(self) -> str:
        """The name in a forecast's `model`. Retraining under the same file name changes it."""
        if self.is_general:
            return self.name
        digits = int(self.sha256[NETWORK][:8], 16) ^ int(self.sha256.get(WEATHER_MOMENTS, "0")[:8], 16)
        return f"{self.name}@{digits:08x}"


class _Version(msgspec.Struct):
    format: int


def _current_manifest(text: bytes, path: Path) -> Manifest:
    """Migrated from whichever format it was written in."""
    found = msgspec.json.decode(text, type=_Version).format
    if found > NEWEST_FORMAT:
        raise UserError(f"{path} is a format {found} bundle, and this reads up to {NEWEST_FORMAT}; upgrade reefcast")
    fields = msgspec.json.decode(text, type=dict[str, Any])
    if found == 1:
        fields["inputs"] = msgspec.to_builtins(FORMAT_1_INPUTS)
    return msgspec.convert(fields, Manifest)


def _check_inputs(inputs: Inputs, path: Path) -> None:
    lacking = [name for name in inputs.variables if name not in FORECAST_VARIABLES]
    lacking += [name for name in inputs.blocks if name not in inputs.block_sizes]
    if inputs.history_hours > HISTORY_HOURS:
        lacking.append(f"{inputs.history_hours} hours of history")
    if inputs.summary_hours not in (0, SUMMARY_HOURS):
        lacking.append(f"a summary of {inputs.summary_hours} hours")
    if lacking:
        raise UserError(f"{path} needs {', '.join(lacking)}, which this release cannot give it; upgrade reefcast")
    if inputs.history_hours < 1 or not inputs.blocks or inputs.min_spreads.keys() != set(inputs.variables):
        raise ValueError("its manifest's inputs are incomplete")


def library_member(platform_name: str) -> str:
    return f"{platform_name}/forest.so"


class Bundle:
    """Opening checks the manifest and the limits; each part is checked as it is read."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._archive() as archive:
            members = archive.infolist()
            if len(members) > _MAX_MEMBERS or sum(member.file_size for member in members) > _MAX_BYTES:
                raise ValueError(f"it unpacks to more than {_MAX_BYTES >> 20} MB or {_MAX_MEMBERS} files")
            if odd := [member.filename for member in members if not _MEMBER.fullmatch(member.filename)]:
                raise ValueError(f"it holds the unsafe path {odd[0]!r}")
            with archive.open(MANIFEST) as member:
                text = member.read(_MAX_MANIFEST_BYTES)
            self.manifest = _current_manifest(text, path)
            _check_inputs(self.manifest.inputs, path)
            if {NETWORK, SCENARIOS} - set(self.manifest.sha256):
                raise ValueError("its manifest lists no model")

    def read(self, *names: str) -> list[bytes]:
        with self._archive() as archive:
            found = [archive.read(name) for name in names]
            for name, data in zip(names, found):
                self._check(name, hashlib.sha256(data).hexdigest())
        return found

    def arrays(self, *names: str) -> list[Array]:
        found = self.read(*names)
        with self._refusing():
            return [np.lib.format.read_array(io.BytesIO(data), allow_pickle=False) for data in found]

    def verify(self) -> None:
        with self._archive() as archive:
            for name in self.manifest.sha256:
                with archive.open(name) as member:
                    self._check(name, hashlib.file_digest(member, "sha256").hexdigest())  # type: ignore[call-overload]

    def _check(self, name: str, checksum: str) -> None:
        if checksum != self.manifest.sha256[name]:
            raise ValueError(f"the checksum of {name} is wrong")

    @contextmanager
    def _archive(self) -> Iterator[zipfile.ZipFile]:
        with self._refusing(), zipfile.ZipFile(self.path) as archive:
            if any(member.compress_type not in _METHODS for member in archive.infolist()):
                raise ValueError("it is compressed in a way that reefcast does not use")
            yield archive

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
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


def headline_of(manifest: Manifest) -> str:
    """As text: what it learnt from, and its verdict."""
    return f"Model {manifest.label}, trained on {' to '.join(manifest.learnt_period)}\n{manifest.verdict}"


def described(manifest: Manifest) -> str:
    """As text: its headline, and each variable's validation errors and weights."""
    lines = [headline_of(manifest)]
    lines.append(f"{'variable':<19}{'unit':<6}{'RMSE':>9}{'naive':>9}{'ratio':>7}  weights")
    for name, trained in manifest.variables.items():
        model, naive = (np.nan if error is None else error for error in (trained.rmse, trained.naive_rmse))
        weights = trained.listed_weights()
        lines.append(
            f"{name:<19}{trained.unit:<6}{model:>9.3g}{naive:>9.3g}{model / (naive or np.nan):>7.2f}  {weights}"
        )
    return "\n".join(lines)
