"""Release 0.1, from this repository's history."""

import os
import subprocess
import tomllib

from support import ROOT, unavailable


def unpack_release(folder):
    archive = subprocess.run(["git", "archive", "4c6653c"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        unavailable("the history of the repository is not here")
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
    (folder / "edge/reefcast_models").symlink_to("../models")
    (folder / "edge/reefcast_examples").symlink_to("../deploy/examples")
    project = tomllib.loads((folder / "pyproject.toml").read_text())["project"]
    commands = "".join(f"{name} = {work}\n" for name, work in project["entry-points"]["reefcast.commands"].items())
    metadata = folder / "edge/reefcast-0.1.0.dist-info"  # so that it finds its own commands, and not today's
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: reefcast\nVersion: 0.1.0\n")
    (metadata / "entry_points.txt").write_text(f"[reefcast.commands]\n{commands}")


def environment_of_release(folder):
    """In which Python imports what was unpacked there."""
    path = os.pathsep.join(str(folder / part) for part in ("edge", "shore", "trainer"))
    return os.environ | {"PYTHONPATH": path, "PYTHONSAFEPATH": "1"}  # the working folder has today's metadata
