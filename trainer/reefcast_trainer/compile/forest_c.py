"""From a fitted forest to C, through treelite and tl2cgen.

Stock tl2cgen writes a statement for every output of every leaf. Here each tree is a target of its own and
yields only its leaf's row in a table, which a short generated loop gathers and sums.

The trees compare keys: whole numbers in the order of the floats that they stand for. A threshold is then part of its
instruction, and not one more read from memory. Each row gives its keys twice, with NaN above all and then below all.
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

_ROW = TRAINING_INPUTS.row_size
_LEAVES_PER_FILE = 12_000
_LESS_OR_EQUAL = 3  # treelite's operator codes
_GREATER = 4

# Edits to tl2cgen's output, in order: the first ones find each tree by its indentation. `verify` checks the result.
_EDITS = {
    # A leaf leaves its tree in one jump. Unoptimized, it would take one for each `else` around it.
    r"(?m)^  if ": "do { if ",
    r"(?m)^  }$": "} } while (0);",
    r"(?m)^ {4,}result.*": r"\g<0> break;",
    r"\n +": "\n",
    # The trees compare keys, of which none is missing.
    r"union Entry\* data": "const int* key",
    r"\(data\[\d+\]\.missing != -1\) && ": "",
    r"data(\[\d+\])\.fvalue (\S+) \(double\)": r"key\1 \2 (int)",
    # A leaf's value is a row number.
    r"double\* result": "int* result",
    r"\+=": "=",
    r'#include "header.h"': "",
}
_GATHER = """{declarations}
enum {{ ROW = {row}, FORESTS = {forests}, TREES = {trees}, WIDTH = {width}, MOST = 0x7fffffff, INFINITE = 0x7f800000 }};

__attribute__((visibility("default")))
void forest_predict(const int* rows, int count, const float* restrict table, float* restrict out) {{
  for (int i = 0; i < count; ++i, rows += ROW) {{
    int key[2 * ROW], leaf[FORESTS * TREES];
    for (int c = 0; c < ROW; ++c) {{
      int size = rows[c] & MOST, ordered = rows[c] < 0 ? -size : size;
      key[c] = size > INFINITE ? MOST : ordered;
      key[ROW + c] = size > INFINITE ? -MOST : ordered;
    }}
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


def _keys(values: Array) -> Array:
    """Of float32 values, as the generated loop makes them."""
    sizes = np.abs(values).view(np.int32)
    return np.where(values < 0, -sizes, sizes)


def routing_model(trees: list[Tree], first_row: int) -> treelite.Model:
    count = len(trees)
    builder = ModelBuilder(
        threshold_type="float64",
        leaf_output_type="float64",
        metadata=Metadata(2 * _ROW, "kRegressor", False, count, [1] * count, (1, 1)),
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
        columns = tree.columns[nodes.feature * splits] + _ROW * nodes.missing_go_to_left.astype(int)
        # The commoner branch comes first, so that it follows on in memory.
        swapped = nodes.n_node_samples[nodes.children_right] > nodes.n_node_samples[nodes.children_left]
        fields = {
            "num_nodes": [nodes.node_count],
            "node_type": splits,
            "cleft": np.where(swapped, nodes.children_right, nodes.children_left),
            "cright": np.where(swapped, nodes.children_left, nodes.children_right),
            "split_index": np.where(splits, columns, -1),
            "threshold": _keys(round_down(nodes.threshold)),
            "cmp": splits * np.where(swapped, _GREATER, _LESS_OR_EQUAL),
            "leaf_value": first_row + tree.leaf_of_node,
        }
        unused = (
            "default_left",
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
            model = routing_model(trees[start : start + per_file], first_rows[start])
            tl2cgen.generate_c_code(model, scratch, {"parallel_comp": 1})
            text = Path(scratch, "tu0.c").read_text().replace("predict_unit0", f"route{start}")
        for pattern, replacement in _EDITS.items():
            text = re.sub(pattern, replacement, text)
        (folder / f"trees{start}.c").write_text(text)

    with _silenced(), ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as pool:
        list(pool.map(write_trees, starts))
    gather = _GATHER.format(
        declarations="".join(f"void route{start}(const int*, int*);\n" for start in starts),
        calls="".join(f"    route{start}(key, leaf + {start});\n" for start in starts),
        row=_ROW,
        forests=len(trees) // forest.trees,
        trees=forest.trees,
        width=trees[0].leaves.shape[1],
    )
    (folder / "gather.c").write_text(gather)
