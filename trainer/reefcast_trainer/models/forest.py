"""The optimized Random Forest of the oyster-reef paper, section 4."""

import math
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse
from joblib import Parallel, delayed
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.tree import DecisionTreeRegressor, ExtraTreeRegressor
from sklearn.utils import Tags, check_consistent_length, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from reefcast.core.arrays import Array
from reefcast_trainer.progress import track

_ROWS = {"dtype": np.float32, "order": "C", "ensure_all_finite": "allow-nan"}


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
    """A scikit-learn regressor, with a vector in every leaf. Rows may have missing values.

    Targets are (row,), (row, output) or (row, lead, variable), and predictions have the same shape. The numbers in
    brackets are the paper's sections.
    """

    trees: int = 150
    max_depth: int = 12
    min_split: int = 5
    min_leaf: int = 5  # in the half that chooses the splits, and so about 10 in the subsample
    max_leaves: int | None = None
    subsample: float = 0.6  # drawn without replacement (4.5)
    honest: bool = True  # one half of the subsample chooses the splits, the other fills the leaves (4.2)
    shrinkage: float = 0.0  # tau of equation 7
    extra_trees: bool = False  # random thresholds (4.5)
    groups: Array | None = None  # each column's group, or -1 to leave it out (4.6)
    smoothing: Array | float = 0.0  # per variable, from 0 to 1 (4.4)
    per_lead: bool = True  # one forest per lead; otherwise one for all
    rank: int | None = None  # fit only this many principal components of the targets
    random_state: int | np.random.RandomState | None = 0

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """`X` is (row, column)."""
        if self.trees < 1 or not 0 < self.subsample <= 1 or self.shrinkage < 0:
            raise ValueError("trees must be 1 or more, subsample above 0 and at most 1, and shrinkage not negative")
        checks_of_targets = {"ensure_2d": False, "allow_nd": True}
        rows, targets = validate_data(
            self, X, y, validate_separately=(_ROWS | {"ensure_min_samples": 2}, checks_of_targets)
        )
        check_consistent_length(rows, targets)
        if targets.ndim > 3:
            raise ValueError("y must be (row,), (row, output) or (row, lead, variable)")
        if self.groups is not None and (np.shape(self.groups) != rows.shape[1:] or np.max(self.groups) < 0):
            raise ValueError("groups must have a number for each column of X, and at least one that is not negative")
        self.target_shape_ = targets.shape[1:]
        self.shape_ = (1, 1, *self.target_shape_)[-2:]  # (lead, variable)
        flat = targets.reshape(len(targets), -1)
        self.mean_ = flat.mean(axis=0, dtype=float)
        self.basis_ = np.eye(flat.shape[1])
        if self.rank and not self.per_lead:
            self.basis_ = np.linalg.eigh(np.atleast_2d(np.cov(flat.T)))[1].T[::-1][: self.rank]
        parts = np.split((flat - self.mean_) @ self.basis_.T, self.shape_[0] if self.per_lead else 1, axis=1)
        state = self.random_state
        seed = state if isinstance(state, Integral) else check_random_state(state).randint(2**31)
        seeds = np.random.SeedSequence(seed).spawn(len(parts) * self.trees)
        groups = np.zeros(rows.shape[1], int) if self.groups is None else np.asarray(self.groups)
        used = np.flatnonzero(groups >= 0)
        rows = rows.take(used, axis=1)  # each tree copies its own rows, so they are made narrow first
        jobs = (delayed(self._grow)(rows, groups[used], parts[i // self.trees], seed) for i, seed in enumerate(seeds))
        grown = Parallel(-1, prefer="threads", return_as="generator")(jobs)
        self.trees_: list[Tree] = [
            tree._replace(columns=used[tree.columns]) for tree in track(grown, "Forest", len(seeds))
        ]
        return self

    def _grow(self, rows: Array, groups: Array, targets: Array, seed: np.random.SeedSequence) -> Tree:
        rng = np.random.default_rng(seed)
        drawn = rng.choice(len(rows), max(2, round(self.subsample * len(rows))), replace=False)
        splitting, estimating = np.array_split(drawn, 2) if self.honest else (drawn, drawn)
        members = [np.flatnonzero(groups == group) for group in np.unique(groups)]
        # Repeating columns until the groups are equally large makes a uniform draw pick a group first.
        columns = np.concatenate([np.resize(rng.permutation(m), max(map(len, members))) for m in members])
        tree = (ExtraTreeRegressor if self.extra_trees else DecisionTreeRegressor)(
            max_depth=self.max_depth,
            min_samples_split=self.min_split,
            min_samples_leaf=self.min_leaf,
            max_leaf_nodes=self.max_leaves,
            max_features=math.isqrt(len(groups)),
            random_state=int(rng.integers(2**31)),
        ).fit(rows[splitting].T[columns].T, targets[splitting])  # column by column in memory, as a split reads them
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

    def predict(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        rows = validate_data(self, X, reset=False, **_ROWS)
        matrix, offset = self.readout()
        predicted: Array = (self.leaf_means(rows) @ matrix + offset).reshape(-1, *self.target_shape_)
        return predicted

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """R², averaged over the outputs, whatever their shape."""
        predicted = self.predict(X)
        flat = (np.reshape(np.asarray(each), (len(predicted), -1)) for each in (y, predicted))
        return float(r2_score(*flat, sample_weight=sample_weight))

    @property
    def feature_importances_(self) -> Array:
        """(column,): each one's share of the fall in impurity."""
        check_is_fitted(self)
        total = sum(
            np.bincount(tree.columns, tree.nodes.compute_feature_importances(), self.n_features_in_)
            for tree in self.trees_
        )
        return np.asarray(total / len(self.trees_))
