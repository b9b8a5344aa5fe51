"""Each of the paper's optimizations, shown against the same forest with it switched off."""

import numpy as np
import pytest
from sklearn.base import clone

from reefcast.errors import UserError
from reefcast.forecast.bundle import BUOY_PLATFORM, THIS_PLATFORM
from reefcast.forecast.features import TRAINING_INPUTS
from reefcast.forecast.runtime import load_forest
from reefcast_trainer.compile import forest_c, toolchain, verify
from reefcast_trainer.fit.tuning import Examples, choose_smoothing
from reefcast_trainer.models.forest import OptimizedForest

RNG = np.random.default_rng(0)
ROWS = RNG.normal(size=(600, 9)).astype(np.float32)
SIGNAL = np.stack([np.sign(ROWS[:, 0]), 5 + 2 * np.sign(ROWS[:, 0])], axis=1)[:, None]
NOISE = RNG.normal(size=(600, 1, 2))


def grown(targets=NOISE, rows=ROWS, **settings):
    return OptimizedForest(**{"trees": 10} | settings).fit(rows, targets)


def nodes(forest, field, leaves):
    return np.concatenate([getattr(t.nodes, field)[(t.nodes.children_left < 0) == leaves] for t in forest.trees_])


def test_a_leaf_holds_a_vector_and_the_estimator_clones():
    forest = clone(OptimizedForest(trees=40)).set_params(min_leaf=2, groups=np.array([0] + [-1] * 8)).fit(ROWS, SIGNAL)
    assert forest.trees_[0].leaves.shape[1] == 2
    assert np.abs(forest.predict(ROWS) - SIGNAL).mean() < 0.05
    assert forest.feature_importances_.argmax() == 0


def test_the_limits_bind():
    free = {"max_depth": 30, "min_split": 2, "min_leaf": 1}

    def measures(**limit):
        forest = grown(**free | limit)
        sizes = [nodes(forest, "n_node_samples", leaves).min() for leaves in (False, True)]
        return (
            max(t.nodes.max_depth for t in forest.trees_),
            *sizes,
            max(len(t.leaves) for t in forest.trees_),
        )

    depth, split, leaf, leaves = measures()
    assert measures(max_depth=4)[0] == 4 < depth
    assert measures(min_split=40)[1] >= 40 > split
    assert measures(min_leaf=15)[2] >= 15 > leaf
    assert measures(max_leaves=6)[3] == 6 < leaves


def test_honest_leaves_do_not_echo_the_noise_that_chose_the_splits():
    def echo(honest):
        trees = grown(honest=honest, trees=30).trees_
        chosen = np.concatenate([t.nodes.value[t.nodes.children_left < 0, :, 0] for t in trees])
        return np.corrcoef(chosen.ravel(), np.concatenate([t.leaves for t in trees]).ravel())[0, 1]

    assert abs(echo(True)) < 0.15 and echo(False) > 0.99


def test_shrinkage_is_equation_7():
    plain, shrunk = (grown(SIGNAL + NOISE, honest=False, shrinkage=tau, trees=1) for tau in (0, 20))
    sizes = nodes(plain, "n_node_samples", leaves=True)[
        plain.trees_[0].leaf_of_node[plain.trees_[0].nodes.apply(ROWS[:, plain.trees_[0].columns].copy())]
    ]
    weight = (20 / (20 + sizes))[:, None, None]
    np.testing.assert_allclose(
        shrunk.predict(ROWS),
        (1 - weight) * plain.predict(ROWS) + weight * (SIGNAL + NOISE).mean(axis=0),
        atol=1e-5,
    )


def test_subsampling_is_without_replacement():
    forest = grown(np.eye(600)[:, None], honest=False, subsample=0.4, min_split=1000, trees=1)
    assert np.unique((forest.predict(ROWS[:1]) * 240).round(3), return_counts=True)[1].tolist() == [360, 240]


def test_extra_trees_draw_their_thresholds():
    whole_numbers = ROWS.round()
    exact, drawn = (
        nodes(grown(rows=whole_numbers, extra_trees=extra), "threshold", leaves=False) % 0.5 == 0
        for extra in (False, True)
    )
    assert exact.all() and not drawn.any()


def test_a_group_is_drawn_before_a_column():
    def share_of_the_lone_column(groups):
        trees = grown(groups=groups, extra_trees=True, max_depth=1, trees=300).trees_
        return np.mean([tree.columns[tree.nodes.feature[0]] == 0 for tree in trees])

    assert share_of_the_lone_column(np.array([0] + [1] * 8)) == pytest.approx(1 / 2, abs=0.1)
    assert share_of_the_lone_column(None) == pytest.approx(1 / 9, abs=0.06)


def test_smoothing_is_a_moving_average_chosen_per_variable():
    def targets(seed):
        zigzag = np.broadcast_to(10.0 * (np.arange(6) % 2), (600, 6))
        return np.stack([np.random.default_rng(seed).normal(size=(600, 6)), zigzag], axis=2)

    forest = grown(targets(1), min_leaf=1, trees=2)
    rough = forest.predict(ROWS)
    choose_smoothing(forest, [0, 1], Examples(ROWS, targets(2)))
    assert forest.smoothing.tolist() == [1, 0]
    np.testing.assert_allclose(forest.predict(ROWS)[:, 2, 0], rough[:, 1:4, 0].mean(axis=1))
    np.testing.assert_allclose(forest.predict(ROWS)[..., 1], rough[..., 1])


@pytest.mark.slow
def test_rows_on_thresholds_and_nan_take_the_fitted_branch(tmp_path, monkeypatch):
    rows = RNG.normal(size=(600, TRAINING_INPUTS.row_size)).astype(np.float32)
    forest = grown(RNG.normal(size=(600, 3, 2)), rows, extra_trees=True)
    table = forest_c.leaf_table(forest)
    monkeypatch.setattr(forest_c, "_LEAVES_PER_FILE", 100)

    def built(platform_name=THIS_PLATFORM):
        forest_c.write_c(forest, tmp_path)
        return toolchain.build_library(tmp_path, platform_name)

    library = built()
    assert verify.verify_forest(forest, library, table, rows) < 1e-6
    odd = np.array([np.nan, -np.nan, 0.0, -0.0, 1e-45, -1e-45, np.inf, -np.inf], np.float32)
    lost = np.where(RNG.random(rows.shape) < 0.3, RNG.choice(odd, rows.shape), rows)
    np.testing.assert_allclose(load_forest(library, table, 6)(lost), forest.leaf_means(lost), atol=1e-6)

    elf = built(BUOY_PLATFORM)  # field report 20: aarch64, with every loaded segment aligned for 64 KiB pages
    segments = np.frombuffer(elf, np.uint64, 7 * elf[56], 64).reshape(-1, 7)
    assert elf[18] == 183 and set(segments[segments[:, 0] % 2**32 == 1, 6]) == {65536}

    monkeypatch.setattr(forest_c, "round_down", np.float32)
    with pytest.raises(UserError, match="differs from the fitted"):
        verify.verify_forest(forest, built(), table, rows)
