"""From a fitted forest to C, through treelite and tl2cgen.

Stock tl2cgen writes a statement for every output of every leaf. Here each tree is a target of its own and
yields only its leaf's row in a table, which a short generated loop gathers and sums.
"""

import contextlib
import os
import re
from pathlib import Path

import numpy as np
import tl2cgen
import treelite
from treelite.model_builder import Metadata, ModelBuilder, PostProcessorFunc, TreeAnnotation

from reefcast.forecast.features import ROW_SIZE
from reefcast.variables import Array
from reefcast_trainer.fit.forest import OptimizedForest, Tree

_LEAVES_PER_FILE = 12_000
_LESS_OR_EQUAL = 3  # treelite's operator code

# tl2cgen tests each value for its own missing mark before comparing it. A NaN fails any comparison, so one test
# does for both, which halves the branches to compile and to run.
_TWO_TESTS = {
    r"!\(data\[\d+\]\.missing != -1\) \|\| \((\S+) <= ": r"!(\1 > ",
    r"\(data\[\d+\]\.missing != -1\) && ": "",
}
_GATHER = """#include "header.h"

enum {{ ROW = {row}, FORESTS = {forests}, TREES = {trees}, WIDTH = {width} }};

__attribute__((visibility("default")))
void forest_predict(const float* rows, int count, const float* restrict table, float* restrict out) {{
  for (int i = 0; i < count; ++i, rows += ROW) {{
    float leaf[FORESTS * TREES] = {{0}};
    predict((union Entry*)rows, 1, leaf);
    for (int f = 0; f < FORESTS; ++f, out += WIDTH)
      for (int t = 0; t < TREES; ++t) {{
        const float* vector = table + (size_t)leaf[f * TREES + t] * WIDTH;
        for (int k = 0; k < WIDTH; ++k) out[k] += vector[k];
      }}
  }}
}}
"""


def leaf_table(forest: OptimizedForest) -> Array:
    return np.concatenate([tree.leaves / np.float32(forest.trees) for tree in forest.trees_])


def round_down(thresholds: Array) -> Array:
    """To float32. Rounding to nearest would send a row that lies on a threshold down the wrong branch."""
    nearest = thresholds.astype(np.float32)
    return np.where(nearest > thresholds, np.nextafter(nearest, np.float32(-np.inf)), nearest)


def routing_model(trees: list[Tree], columns: int) -> treelite.Model:
    count = len(trees)
    builder = ModelBuilder(
        threshold_type="float32",
        leaf_output_type="float32",
        metadata=Metadata(columns, "kRegressor", False, count, [1] * count, (1, 1)),
        tree_annotation=TreeAnnotation(count, list(range(count)), [0] * count),
        postprocessor=PostProcessorFunc("identity"),
        base_scores=[0.0] * count,
    )
    for _ in trees:  # stumps, filled in below by whole arrays: the builder takes five calls a node
        builder.start_tree()
        builder.start_node(0)
        builder.leaf(0.0)
        builder.end_node()
        builder.end_tree()
    model, first_row = builder.commit(), 0
    for index, tree in enumerate(trees):
        nodes, accessor = tree.nodes, model.get_tree_accessor(index)
        splits = nodes.children_left >= 0
        fields = {
            "num_nodes": [nodes.node_count],
            "node_type": splits,
            "cleft": nodes.children_left,
            "cright": nodes.children_right,
            "split_index": np.where(splits, tree.columns[nodes.feature * splits], -1),
            "default_left": nodes.missing_go_to_left,
            "threshold": round_down(nodes.threshold),
            "cmp": splits * _LESS_OR_EQUAL,
            "leaf_value": first_row + tree.leaf_of_node,
        }
        unused = (
            "category_list_right_child",
            "category_list_begin",
            "category_list_end",
            "leaf_vector_begin",
            "leaf_vector_end",
        )
        for name, values in (fields | dict.fromkeys(unused, splits * 0)).items():
            accessor.set_field(name, np.array(values, accessor.get_field(name).dtype))
        first_row += len(tree.leaves)
    return model


def generate_c(model: treelite.Model, folder: Path, files: int) -> None:
    # tl2cgen 1.0 carries an older treelite and says so on every call; `verify` checks the result instead.
    standard_error = os.dup(2)
    with Path(os.devnull).open("w") as nowhere, contextlib.redirect_stdout(nowhere):
        os.dup2(nowhere.fileno(), 2)
        try:
            tl2cgen.generate_c_code(model, folder, {"parallel_comp": files})
        finally:
            os.dup2(standard_error, 2)
            os.close(standard_error)


def write_c(forest: OptimizedForest, folder: Path) -> None:
    trees = forest.trees_
    leaves = sum(len(tree.leaves) for tree in trees)
    generate_c(routing_model(trees, forest.n_features_in_), folder, min(len(trees), 1 + leaves // _LEAVES_PER_FILE))
    for source in folder.glob("tu*.c"):
        text = source.read_text()
        for two_tests, one_test in _TWO_TESTS.items():
            text = re.sub(two_tests, one_test, text)
        source.write_text(text)
    sizes = {"forests": len(trees) // forest.trees, "trees": forest.trees, "width": trees[0].leaves.shape[1]}
    (folder / "gather.c").write_text(_GATHER.format(row=ROW_SIZE, **sizes))
