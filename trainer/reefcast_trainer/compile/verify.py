"""Checking compiled models against the fitted ones, before a bundle is written."""

import numpy as np

from reefcast.core.arrays import Array
from reefcast.errors import UserError
from reefcast.forecast.runtime import load_forest
from reefcast_trainer.models.forest import OptimizedForest

FOREST_TOLERANCE = 1e-4  # its outputs are of order 1
GRAPH_TOLERANCE = 2e-3  # in spreads


def threshold_rows(forest: OptimizedForest, rows: Array, count: int = 100) -> Array:
    """Real rows moved onto a split that they reach: exactly, one float32 step to each side, and NaN."""
    rng = np.random.default_rng(0)
    moved = []
    for row in rows[rng.integers(len(rows), size=count)]:
        tree = forest.trees_[rng.integers(len(forest.trees_))]
        node = rng.choice(tree.nodes.decision_path(row[None, tree.columns]).indices)
        if tree.nodes.children_left[node] >= 0:
            edge = np.float32(tree.nodes.threshold[node])
            copies = np.tile(row, (4, 1))
            sides = np.nextafter(edge, np.array([-np.inf, np.inf], np.float32))
            copies[:, tree.columns[tree.nodes.feature[node]]] = [edge, *sides, np.nan]
            moved.append(copies)
    return np.concatenate([rows, *moved])


def verify_forest(forest: OptimizedForest, library: bytes, table: Array, rows: Array) -> float:
    """Returns the largest difference, on `rows` (row, column) and on copies of them moved onto thresholds."""
    rows = threshold_rows(forest, rows)
    expected = forest.leaf_means(rows)
    return require_close("forest", load_forest(library, table, expected.shape[1])(rows), expected, FOREST_TOLERANCE)


def require_close(part: str, compiled: Array, fitted: Array, tolerance: float) -> float:
    """Returns the largest difference, and refuses one over the tolerance."""
    difference = float(np.nan_to_num(np.abs(compiled - fitted)).max())
    if difference > tolerance or (np.isnan(compiled) != np.isnan(fitted)).any():
        raise UserError(
            f"the compiled {part} differs from the fitted one by {difference:.2g}, so no bundle was written. "
            "Unset CC if it is set, and install the versions in constraints.txt"
        )
    return difference
