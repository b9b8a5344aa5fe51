"""An emulated Cortex-A53 that counts its instructions."""

import os
import sys

import arm64
from support import ROOT


class Board:
    """Debian's arm64 Python and the buoy's libraries under QEMU. `python` starts it, and so can a guest."""

    def __init__(self, folder):
        folder.mkdir()
        self._folder = folder
        arm64.build_wheels(folder)
        root = arm64.user_mode_root(folder / "root", folder / "wheels")
        arm64.run("gcc", "-O2", "-shared", "-fPIC", ROOT / "benchmarks/count.c", "-o", folder / "count.so")
        # The static build takes no plugins.
        arm64.run("sh", "-c", "apt-get download qemu-user && dpkg -x qemu-user_*.deb qemu", cwd=folder)
        qemu = [folder / "qemu/usr/bin/qemu-aarch64", "-plugin", folder / "count.so", "-E", "PYTHONHASHSEED=0"]
        self.python = arm64.emulated_python(folder / "python", root, *qemu)

    def counter(self, name):
        return Counter(self._folder / f"{name}.count")


class Counter:
    """Of every process that is started with its `environment`, and of their children."""

    def __init__(self, path):
        self._path = path
        path.write_bytes(bytes(8))

    def environment(self, base=os.environ):
        return base | {"COUNTER": str(self._path)}

    def millions(self):
        return int.from_bytes(self._path.read_bytes(), sys.byteorder) / 1e6

    def of_running(self, *command, base=os.environ):
        before = self.millions()
        arm64.run(*command, env=self.environment(base))
        return self.millions() - before
