"""From a fitted forest to C, through treelite and tl2cgen.

Stock tl2cgen writes a statement for every output of every leaf. Here each tree is a target of its own and
yields only its leaf's row in a table, which a short generated loop gathers and sums.
"""

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import tl2cgen
import treelite
from treelite.model_builder import Metadata, ModelBuilder, PostProcessorFunc, TreeAnnotation

from reefcast.core.arrays import Array
from reefcast.forecast.features import TRAINING_INPUTS
from reefcast_trainer.models.forest import OptimizedForest, Tree

_LEAVES_PER_FILE = 12_000
_LESS_OR_EQUAL = 3  # treelite's operator code

_ENTRY = "union Entry { float fvalue; };"
# Edits to tl2cgen's output that together halve the time to compile it. `verify` checks the result.
_EDITS = {
    r"\n +": "\n",
    # A NaN fails any comparison, so it needs no test of its own.
    r"!\(data\[\d+\]\.missing != -1\) \|\| \((\S+) <= ": r"!(\1 > ",
    r"\(data\[\d+\]\.missing != -1\) && ": "",
    # A leaf's value is a row number.
    r"float\* result": "int* result",
    r"\+=": "=",
    r'#include "header.h"': _ENTRY,
}
_GATHER = """{entry}
{declarations}
enum {{ ROW = {row}, FORESTS = {forests}, TREES = {trees}, WIDTH = {width} }};

__attribute__((visibility("default")))
void forest_predict(const float* rows, int count, const float* restrict table, float* restrict out) {{
  for (int i = 0; i < count; ++i, rows += ROW) {{
    int leaf[FORESTS * TREES];
{calls}    for (int f = 0; f < FORESTS; ++f, out += WIDTH)
      for (int t = 0; t < TREES; ++t) {{
        const float* vector = table + (long)leaf[f * TREES + t] * WIDTH;
        for (int k = 0; k < WIDTH; ++k) out[k] += vector[k];
      }}
  }}
}}
"""


def leaf_table(forest: OptimizedForest) -> Array:
    """(leaf, output): every tree's leaves in turn."""
    return np.concatenate([tree.leaves / np.float32(forest.trees) for tree in forest.trees_])


def round_down(thresholds: Array) -> Array:
    """To float32. Rounding to nearest would send a row that lies on a threshold down the wrong branch."""
    nearest = thresholds.astype(np.float32)
    return np.where(nearest > thresholds, np.nextafter(nearest, np.float32(-np.inf)), nearest)


def routing_model(trees: list[Tree], columns: int, first_row: int) -> treelite.Model:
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
    model = builder.commit()
    for index, tree in enumerate(trees):
        nodes = tree.nodes
        accessor = model.get_tree_accessor(index)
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


@contextlib.contextmanager
def _silenced() -> Iterator[None]:
    """tl2cgen 1.0 carries an older treelite, and says so from C++ on every call."""
    standard_error = os.dup(2)
    with Path(os.devnull).open("w") as nowhere, contextlib.redirect_stdout(nowhere):
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(standard_error, 2)
            os.close(standard_error)


def write_c(forest: OptimizedForest, folder: Path) -> None:
    """A few trees at a time, since tl2cgen would need gigabytes to hold the paper's forests whole."""
    trees = forest.trees_
    first_rows = np.cumsum([0, *(len(tree.leaves) for tree in trees)])
    per_file = max(1, _LEAVES_PER_FILE * len(trees) // int(first_rows[-1]))
    starts = range(0, len(trees), per_file)

    def write_trees(start: int) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            model = routing_model(trees[start : start + per_file], forest.n_features_in_, first_rows[start])
            tl2cgen.generate_c_code(model, scratch, {"parallel_comp": 1})
            text = Path(scratch, "tu0.c").read_text().replace("predict_unit0", f"route{start}")
        for pattern, replacement in _EDITS.items():
            text = re.sub(pattern, replacement, text)
        (folder / f"trees{start}.c").write_text(text)

    with _silenced(), ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as pool:
        list(pool.map(write_trees, starts))
    gather = _GATHER.format(
        entry=_ENTRY,
        declarations="".join(f"void route{start}(union Entry*, int*);\n" for start in starts),
        calls="".join(f"    route{start}((union Entry*)rows, leaf + {start});\n" for start in starts),
        row=TRAINING_INPUTS.row_size,
        forests=len(trees) // forest.trees,
        trees=forest.trees,
        width=trees[0].leaves.shape[1],
    )
    (folder / "gather.c").write_text(gather)
