"""The optimized Random Forest of the oyster-reef paper, section 4."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse
from joblib import Parallel, delayed
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.tree import DecisionTreeRegressor, ExtraTreeRegressor

from reefcast.core.arrays import Array
from reefcast_trainer.progress import track


class Tree(NamedTuple):
    nodes: Any  # scikit-learn's tree, whose feature numbers index `columns`
    columns: Array
    leaf_of_node: Array
    leaves: Array  # leaf, output

    def predict(self, rows: Array) -> Array:
        found: Array = self.leaves[self.leaf_of_node[self.nodes.apply(rows.take(self.columns, axis=1))]]
        return found


def smoothing_matrix(leads: int, strengths: Array) -> Array:
    """Maps flattened (lead, variable) rows to smoothed ones. Strength 1 is a three-point moving average."""
    average = (np.eye(leads, k=-1) + np.eye(leads) + np.eye(leads, k=1)) / 3
    average[:, [0, -1]] = np.eye(leads)[:, [0, -1]]  # the ends have one neighbour, which would only add lag
    return np.kron(average, np.diag(strengths)) + np.kron(np.eye(leads), np.diag(1 - strengths))


@dataclass(eq=False, repr=False)
class OptimizedForest(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Fits targets shaped (row, lead, variable), with a vector in every leaf."""

    trees: int = 150
    max_depth: int = 12
    min_split: int = 5
    min_leaf: int = 10
    max_leaves: int | None = None
    subsample: float = 0.6  # drawn without replacement (4.5)
    honest: bool = True  # one half of the subsample chooses the splits, the other fills the leaves (4.2)
    shrinkage: float = 0.0  # tau of equation 7
    extra_trees: bool = False  # random thresholds (4.5)
    groups: Array | None = None  # each column's group, or -1 to leave it out (4.6)
    smoothing: Array | float = 0.0  # per variable, from 0 to 1 (4.4)
    per_lead: bool = True  # one forest per lead; otherwise one for all
    rank: int | None = None  # fit only this many principal components of the targets
    random_state: int = 0

    def fit(self, rows: Array, targets: Array) -> Self:
        """`rows` is (row, column), and `targets` (row, lead, variable)."""
        rows = np.asarray(rows, np.float32)
        self.n_features_in_ = rows.shape[1]
        self.shape_ = targets.shape[1:]
        flat = targets.reshape(len(targets), -1)
        self.mean_ = flat.mean(axis=0, dtype=float)
        self.basis_ = np.eye(flat.shape[1])
        if self.rank and not self.per_lead:
            self.basis_ = np.linalg.eigh(np.cov(flat.T))[1].T[::-1][: self.rank]
        parts = np.split((flat - self.mean_) @ self.basis_.T, self.shape_[0] if self.per_lead else 1, axis=1)
        seeds = np.random.SeedSequence(self.random_state).spawn(len(parts) * self.trees)
        jobs = (delayed(self._grow)(rows, parts[i // self.trees], seed) for i, seed in enumerate(seeds))
        grown = Parallel(-1, prefer="threads", return_as="generator")(jobs)
        self.trees_: list[Tree] = list(track(grown, "Forest", len(seeds)))
        return self

    def _grow(self, rows: Array, targets: Array, seed: np.random.SeedSequence) -> Tree:
        rng = np.random.default_rng(seed)
        drawn = rng.choice(len(rows), max(2, round(self.subsample * len(rows))), replace=False)
        splitting, estimating = np.array_split(drawn, 2) if self.honest else (drawn, drawn)
        groups = np.zeros(rows.shape[1], int) if self.groups is None else self.groups
        members = [np.flatnonzero(groups == group) for group in np.unique(groups[groups >= 0])]
        # Repeating columns until the groups are equally large makes a uniform draw pick a group first.
        columns = np.concatenate([np.resize(rng.permutation(m), max(map(len, members))) for m in members])
        tree = (ExtraTreeRegressor if self.extra_trees else DecisionTreeRegressor)(
            max_depth=self.max_depth,
            min_samples_split=self.min_split,
            min_samples_leaf=self.min_leaf,
            max_leaf_nodes=self.max_leaves,
            max_features=math.isqrt(int((groups >= 0).sum())),
            random_state=int(rng.integers(2**31)),
        ).fit(rows[splitting].take(columns, axis=1), targets[splitting])
        leaf_of_node = np.cumsum(tree.tree_.children_left < 0) - 1
        landed = leaf_of_node[tree.tree_.apply(rows[estimating].take(columns, axis=1))]
        membership = scipy.sparse.csr_array(
            (np.ones(len(landed)), (landed, np.arange(len(landed)))), (tree.get_n_leaves(), len(landed))
        )
        # The targets are centred, so this pulls each leaf towards the global mean, which an empty leaf gets.
        sizes = np.maximum(membership.sum(axis=1) + self.shrinkage, 1)[:, None]
        return Tree(tree.tree_, columns, leaf_of_node, (membership @ targets[estimating] / sizes).astype(np.float32))

    def leaf_means(self, rows: Array) -> Array:
        """What the compiled forest computes: each forest's mean leaf vector, side by side."""
        rows = np.asarray(rows, np.float32)

        def mean(start: int) -> Array:
            total = sum(tree.predict(rows).astype(float) for tree in self.trees_[start : start + self.trees])
            return np.asarray(total / self.trees)

        starts = range(0, len(self.trees_), self.trees)
        return np.hstack(Parallel(-1, prefer="threads")(delayed(mean)(start) for start in starts))

    def readout(self) -> tuple[Array, Array]:
        """The matrix and offset that turn `leaf_means` into smoothed, flattened predictions."""
        smooth = smoothing_matrix(self.shape_[0], np.broadcast_to(self.smoothing, math.prod(self.shape_[1:])))
        return self.basis_ @ smooth, self.mean_ @ smooth

    def predict(self, rows: Array) -> Array:
        """From (row, column) to (row, lead, variable)."""
        matrix, offset = self.readout()
        predicted: Array = (self.leaf_means(rows) @ matrix + offset).reshape(-1, *self.shape_)
        return predicted

    @property
    def feature_importances_(self) -> Array:
        """(column,): each one's share of the fall in impurity."""
        total = sum(
            np.bincount(tree.columns, tree.nodes.compute_feature_importances(), self.n_features_in_)
            for tree in self.trees_
        )
        return np.asarray(total / len(self.trees_))
