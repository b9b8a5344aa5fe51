"""Crossing between a record's in-memory, stored and wire types."""

from typing import TypeVar

import msgspec

Kind = TypeVar("Kind")


def recast(record: object, kind: type[Kind]) -> Kind:
    """A copy as `kind`, field by field and by name, all the way down. Fields that `kind` lacks are left behind."""
    return msgspec.convert(record, kind, from_attributes=True)
