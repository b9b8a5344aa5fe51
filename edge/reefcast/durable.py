"""Replacing a file so that a crash or power cut leaves the old one or the new one, whole."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from reefcast.errors import UserError
from reefcast.presence import is_present


def check_destination(path: Path, *inputs: Path) -> None:
    """Fail before the work, not after it."""
    is_folder = is_present(path) and path.is_dir()  # `is_present` raises for a closed folder
    if is_folder or not path.parent.is_dir():
        raise UserError(f"cannot write {path}: name a file in a folder that exists")
    if path.resolve() in [source.resolve() for source in inputs]:
        raise UserError(f"{path} is also an input; give the output another name")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    check_destination(path)
    if path.exists() and not path.is_file():  # /dev/stdout or a pipe
        yield path
        return
    path = path.resolve()
    draft = path.with_name(f".{path.name}.part")
    try:
        yield draft
        sync(draft)
        draft.replace(path)
        sync(path.parent)
    except OSError as error:
        if error.filename == str(draft):  # a name that the user never gave
            error.filename = str(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


def sync(path: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
