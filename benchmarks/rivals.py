"""The paper's forests in scikit-learn, and the other ways to run them."""

import time

import numpy as np
import onnx
import tl2cgen
import treelite
from onnx import helper
from sklearn.ensemble import RandomForestRegressor

from reefcast.core.variables import present
from reefcast.forecast.features import fill_gaps
from reefcast_trainer.compile.forest_c import round_down
from reefcast_trainer.fit.paper import Scaler, complete
from reefcast_trainer.models.forest import OptimizedForest, Tree


def examples(windows, scaler=None):
    scaler = scaler or Scaler.of(windows, present(windows.values))
    kept = complete(windows, scaler.variables)
    return (
        scaler.apply(fill_gaps(kept.past())[0]).reshape(len(kept), -1),
        scaler.apply(kept.future()),
        scaler,
        kept,
    )


def fit_forest(rows, targets, trees=150):
    """As the scorecard's `paper_forest`, on every core."""
    settings = {"max_depth": 12, "min_samples_leaf": 10, "max_samples": 0.6, "max_features": "sqrt"}
    return RandomForestRegressor(trees, **settings, n_jobs=-1, random_state=0).fit(rows, targets)


def as_ours(forest):
    ours = OptimizedForest(trees=len(forest.estimators_))
    ours.n_features_in_ = forest.n_features_in_
    ours.trees_ = []
    for nodes in (estimator.tree_ for estimator in forest.estimators_):
        leaves = nodes.children_left < 0
        ours.trees_.append(
            Tree(
                nodes,
                np.arange(forest.n_features_in_),
                leaves.cumsum() - 1,
                np.float32(nodes.value[leaves, :, 0]),
            )
        )
    return ours


def as_onnx(forest):
    trees = [estimator.tree_ for estimator in forest.estimators_]
    width = forest.n_outputs_
    tree_ids = np.repeat(np.arange(len(trees)), [tree.node_count for tree in trees])
    node_ids = np.concatenate([np.arange(tree.node_count) for tree in trees])
    left, right, feature, threshold, value = (
        np.concatenate([getattr(tree, field) for tree in trees])
        for field in ("children_left", "children_right", "feature", "threshold", "value")
    )
    leaves = left < 0
    arrays = {
        "nodes_treeids": tree_ids,
        "nodes_nodeids": node_ids,
        "nodes_featureids": feature.clip(0),
        "nodes_values": round_down(threshold),
        "nodes_modes": np.where(leaves, "LEAF", "BRANCH_LEQ"),
        "nodes_truenodeids": left.clip(0),
        "nodes_falsenodeids": right.clip(0),
        "target_treeids": tree_ids[leaves].repeat(width),
        "target_nodeids": node_ids[leaves].repeat(width),
        "target_ids": np.tile(np.arange(width), leaves.sum()),
        "target_weights": value[leaves].ravel() / len(trees),
    }
    node = helper.make_node("TreeEnsembleRegressor", ["rows"], ["out"], domain="ai.onnx.ml", n_targets=width)
    for name, array in arrays.items():
        kind = {"i": "ints", "f": "floats", "U": "strings"}[array.dtype.kind]
        attribute = node.attribute.add(name=name, type=getattr(onnx.AttributeProto, kind.upper()))
        getattr(attribute, kind).extend((array.astype(bytes) if kind == "strings" else array).tolist())
    ends = [
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [None, size])]
        for name, size in (("rows", forest.n_features_in_), ("out", width))
    ]
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("ai.onnx.ml", 3)]
    return helper.make_model(
        helper.make_graph([node], "forest", *ends), opset_imports=opsets, ir_version=9
    ).SerializeToString()


def stock_tl2cgen(forest, library):
    """As it comes, with gcc on every core. Returns the predictor and the seconds that it took to build."""
    began = time.perf_counter()
    tl2cgen.export_lib(
        treelite.sklearn.import_model(forest), "gcc", library, {"parallel_comp": len(forest.estimators_)}
    )
    return tl2cgen.Predictor(library, nthread=1), time.perf_counter() - began
