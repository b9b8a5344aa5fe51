"""Building the generated C for the buoy and for this machine."""

import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from reefcast.errors import UserError
from reefcast.forecast.bundle import BUOY_PLATFORM, THIS_PLATFORM
from reefcast_trainer.progress import track

_ZIG = [sys.executable, "-m", "ziglang", "cc", "-fno-sanitize=undefined"]
# Plain ARMv8.0 and 64 KiB alignment run on every 64-bit Pi, the Pi 5's 16 KiB pages included.
# The older instruction selector takes half the time.
_FOR_BUOY = [*_ZIG, "-target", "aarch64-linux-gnu.2.28", "-mcpu=generic", "-fno-global-isel"]


def compiler(platform_name: str) -> list[str]:
    if platform_name == BUOY_PLATFORM:
        return _FOR_BUOY
    return shlex.split(os.environ.get("CC", "")) or [*_ZIG, "-mcpu=baseline"]


def build_library(folder: Path, platform_name: str) -> bytes:
    command = [*compiler(platform_name), "-fPIC", "-g0", "-fvisibility=hidden"]
    sources = sorted(folder.glob("*.c"))

    def to_object(source: Path) -> str:
        # Optimizing the trees takes twelve times as long, and gains a fifth of a few microseconds.
        level = "-O0" if source.name.startswith("trees") else "-O3"
        _run([*command, level, "-c", source.name, "-o", f"{source.stem}.o"], folder)
        return f"{source.stem}.o"

    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        objects = list(track(pool.map(to_object, sources), f"Compiling {platform_name}", len(sources)))
    alignment = ["-Wl,-z,max-page-size=65536"] if platform_name == BUOY_PLATFORM else []
    _run([*command, "-O1", "-shared", "-s", *alignment, *objects, "-o", "forest.so"], folder)
    return (folder / "forest.so").read_bytes()


def build_libraries(folder: Path) -> dict[str, bytes]:
    return {name: build_library(folder, name) for name in sorted({BUOY_PLATFORM, THIS_PLATFORM})}


def _run(command: list[str], folder: Path) -> None:
    try:
        subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True)
    except (subprocess.CalledProcessError, OSError) as error:
        cause = error.stderr[-500:] if isinstance(error, subprocess.CalledProcessError) else error
        raise UserError(f"the C compiler failed: {cause}\nUnset CC to use the one installed with reefcast") from None
