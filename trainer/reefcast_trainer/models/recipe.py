"""Recipes: TOML files that say what to fit."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from reefcast.core.variables import FORECAST_VARIABLES
from reefcast.errors import UserError
from reefcast.forecast.installed import MODELS
from reefcast.presence import is_present
from reefcast.tomlfile import Settings, read_toml

Count = Annotated[int, Meta(ge=1, le=100_000)]


class ForestSettings(Settings, frozen=True, kw_only=True):
    trees: Annotated[int, Meta(ge=1, le=1000)]
    max_depth: Annotated[int, Meta(ge=1, le=30)]
    min_split: Annotated[int, Meta(ge=2)]
    min_leaf: Count
    max_leaves: Annotated[int, Meta(ge=2)] | None = None
    subsample: Annotated[float, Meta(gt=0, le=1)]
    honest: bool
    shrinkage: Annotated[float, Meta(ge=0)]
    extra_trees: bool
    groups: list[list[str]]
    smoothing: Annotated[list[Annotated[float, Meta(ge=0, le=1)]], Meta(min_length=1)]
    rank: Count | None = None

    def __post_init__(self) -> None:
        if unknown := {name for group in self.groups for name in group} - set(FORECAST_VARIABLES):
            raise ValueError(f"{unknown.pop()!r} in `groups` is not one of {', '.join(FORECAST_VARIABLES)}")


class NetworkSettings(Settings, frozen=True, kw_only=True):
    steps: Annotated[int, Meta(ge=0, le=1_000_000)]
    learning_rate: Annotated[float, Meta(gt=0, le=1)]
    weight_decay: Annotated[float, Meta(ge=0, le=10)]


class Recipe(Settings, frozen=True, kw_only=True):
    kind: Literal["blend", "paper"]
    forest: ForestSettings
    gru: NetworkSettings
    search: dict[str, list[bool | int | float]] = {}  # other forest settings to try on validation data

    def __post_init__(self) -> None:
        for key, values in self.search.items():
            for value in values:
                changed(self.forest, key, value)


def changed(settings: ForestSettings, key: str, value: object) -> ForestSettings:
    return msgspec.convert(msgspec.structs.asdict(settings) | {key: value}, ForestSettings)


def load_recipe(name_or_path: str) -> Recipe:
    path = MODELS / f"{name_or_path}.toml" if name_or_path in ("default", "paper") else Path(name_or_path)
    if not is_present(path) or not path.is_file():
        raise UserError(
            f"there is no recipe {name_or_path!r}; give default, paper, or an edited copy of one from {MODELS}"
        )
    return read_toml(path, Recipe)
