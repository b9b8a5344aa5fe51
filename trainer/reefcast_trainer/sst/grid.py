"""A table of temperatures and predictors, and the paper's nearest-neighbour columns."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.neighbors import BallTree

from reefcast.core.units import unit_key
from reefcast.errors import UserError
from reefcast_trainer.files.sources import tables_in
from reefcast_trainer.files.stamps import find_time, local_times
from reefcast_trainer.files.values import MISSING_NUMBERS

TIME = "time"  # seconds since 1970 as written: a zone would change neither the order nor the local day
_NEIGHBOURS = 4
_POSITION = ("lat(itude)?(north|n)?", "(lon|long|longitude)(east|e)?")


def read_grid(path: Path, date_order: str | None) -> pd.DataFrame:
    """Every numeric column, and `TIME` if there is one."""
    frames = []
    for table in tables_in(path):
        when = find_time(table)
        cells, _ = table.read(
            {column for column, header in enumerate(table.headers) if header} | (when.all() if when else set())
        )
        named = [(table.headers[i], cells[i].numbers()) for i in sorted(cells) if not when or i not in when.all()]
        if len(dict(named)) < len(named):
            raise UserError(f"{table.name} has two columns of the same name; rename one")
        frame = pd.DataFrame(dict(named)).replace(MISSING_NUMBERS, np.nan)
        if when:
            frame[TIME] = local_times(table, when, cells, date_order).seconds
        frames.append(frame.dropna(how="all").dropna(axis=1, how="all"))
    if not frames:
        raise UserError(f"{path}: found no header with rows of data below it; export it again as CSV")
    return pd.concat(frames, ignore_index=True)


def column_named(grid: pd.DataFrame, name: str, option: str) -> str:
    for column in sorted(grid.columns, key=lambda column: column != name):
        if column.lower() == name.strip().lower() and column != TIME:
            return column
    raise UserError(
        f"{option}: there is no numeric column {name!r}. There are: {', '.join(grid.columns.difference([TIME])[:60])}"
    )


def position_columns(grid: pd.DataFrame) -> list[str]:
    """Latitude and longitude, or neither."""
    found = [
        next((c for c in grid.columns if re.fullmatch(f"(?:{pattern})+", unit_key(c))), "") for pattern in _POSITION
    ]
    return found if all(found) else []


def neighbour_columns(grid: pd.DataFrame, coarse: pd.DataFrame, column: str) -> pd.DataFrame:
    """The same day's value at each of the four nearest coarse cells, and where those cells are.

    A coarse table with no position is one cell, nearest to everything.
    """
    if (TIME in grid) != (TIME in coarse):
        raise UserError("only one of the two tables has a time column; --coarse needs both to have one, or neither")
    here = position_columns(grid)
    there = position_columns(coarse)
    if there and not here:
        raise UserError("--coarse needs latitude and longitude columns in the main table")
    coarse = coarse.dropna(subset=[column, *there])
    cells, cell_of_row = np.unique(
        coarse[there].to_numpy() if there else np.zeros((len(coarse), 2)), axis=0, return_inverse=True
    )
    points = grid[here].fillna(0).to_numpy() if here else np.zeros((len(grid), 2))
    nearest = BallTree(np.radians(cells), metric="haversine").query(np.radians(points), min(_NEIGHBOURS, len(cells)))[1]
    days, coarse_days = (
        frame[TIME].to_numpy() // 86400 if TIME in frame else np.zeros(len(frame)) for frame in (grid, coarse)
    )
    values = coarse[column].groupby([coarse_days, cell_of_row]).mean()
    columns = {}
    for rank, cell in enumerate(nearest.T, 1):
        columns[f"coarse.n{rank}"] = values.reindex(pd.MultiIndex.from_arrays([days, cell])).to_numpy()
        if there:
            columns[f"lat.n{rank}"], columns[f"lon.n{rank}"] = cells[cell].T
    return pd.DataFrame(columns, grid.index)
