"""Telling a file that is missing from one that cannot be reached."""

from pathlib import Path


def is_present(path: Path) -> bool:
    """Raises for a closed folder or a failing card, where `Path.exists` says no from Python 3.14 on."""
    try:
        path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return False
    return True
