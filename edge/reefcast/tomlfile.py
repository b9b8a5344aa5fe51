"""Reading a user's TOML file into a typed record."""

import tomllib
from pathlib import Path
from typing import TypeVar

import msgspec

from reefcast.errors import UserError

_MAX_BYTES = 1 << 20
Record = TypeVar("Record")


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A table of settings, in which a misspelt key is an error."""


def read_toml(path: Path, kind: type[Record]) -> Record:
    if path.stat().st_size > _MAX_BYTES:
        raise UserError(f"{path} is over 1 MB, too large for a settings file; check the name")
    try:
        return msgspec.convert(tomllib.loads(path.read_text("utf-8-sig")), kind)
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text; save it again as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UserError(f"{path} is not valid TOML: {error}. Text needs straight double quotes") from None
    except (msgspec.ValidationError, UserError) as error:
        raise UserError(f"{path}: {str(error).replace('$.', '')}. Correct that key and try again") from None
