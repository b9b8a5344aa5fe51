"""Choosing predictors, and splitting so that neighbours cannot leak across."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from reefcast.core.arrays import Array
from reefcast.errors import UserError
from reefcast_trainer.sst.grid import TIME, position_columns

_BLOCKS_A_SIDE = 5
_MIN_ROWS = 100


class Part(NamedTuple):
    predictors: pd.DataFrame
    target: Array
    blocks: Array  # rows of one block stay together in cross-validation too


class Study(NamedTuple):
    train: Part
    validation: Part
    test: Part
    method: str


def refuse_restatements(grid: pd.DataFrame, target: str, predictors: list[str]) -> None:
    """A column that is the target rescaled, or less a constant for each place, gives a perfect score and no skill."""
    columns = grid[list(dict.fromkeys([target, *predictors]))]
    place = position_columns(grid)
    views = [columns]
    if place and len(grid) > 3 * len(grid[place].drop_duplicates()):
        views.append(columns - columns.groupby([grid[name] for name in place]).transform("mean"))
    for name in predictors:
        pairs = [pd.DataFrame({"target": view[target], "predictor": view[name]}) for view in views]
        # A HotSpot may be cut off at zero.
        pairs += [pairs[0][pairs[0].predictor > pairs[0].predictor.min()]]
        if any(len(pair) >= 30 and abs(pair.corr().to_numpy()[0, 1]) > 0.9999 for pair in pairs):
            raise UserError(
                f"{name} merely restates {target}, so it cannot be a predictor; name the others with --predictors"
            )


def design(grid: pd.DataFrame, target: str, predictors: list[str]) -> Study:
    place = position_columns(grid)
    rows = grid.dropna(subset=[target, *predictors, *([TIME] if TIME in grid else place)])
    if len(rows) < _MIN_ROWS:
        raise UserError(
            f"only {len(rows)} rows have the target and every predictor, and {_MIN_ROWS} are needed; "
            "name fewer --predictors"
        )
    refuse_restatements(rows, target, predictors)
    varying = [name for name in predictors if rows[name].nunique() > 1]
    if not varying or rows[target].nunique() < 2:
        raise UserError("the target or every predictor is constant; name other columns")
    if TIME in rows and rows[TIME].nunique() >= 10:
        order = rows[TIME].rank(method="dense").to_numpy() - 1
        method = "by time"
        blocks: Array = order * 10 // (order.max() + 1)
    elif place:
        sides = [(rows[name].rank(method="dense") - 1) * _BLOCKS_A_SIDE // rows[name].nunique() for name in place]
        squares = pd.factorize(sides[0] * _BLOCKS_A_SIDE + sides[1], sort=True)[0]
        if (count := squares.max() + 1) < 6:
            raise UserError(
                f"the table has only {count} places and too few times to split without a leak; give more of either"
            )
        blocks = np.random.default_rng(0).permutation(count)[squares] * 10 // count
        method = "by spatial block"
    else:
        raise UserError(
            "the table has neither a time nor latitude and longitude, so it cannot be split without a leak; add one"
        )
    last = np.unique(blocks)[-2]
    before = blocks[blocks < last].max()
    masks = blocks < before, blocks == before, blocks >= last
    train, validation, test = (
        Part(rows.loc[mask, varying], rows[target].to_numpy()[mask], blocks[mask]) for mask in masks
    )
    return Study(train, validation, test, method)
