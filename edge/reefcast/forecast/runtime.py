"""The native runtimes. On the buoy, only the worker process imports this module."""

import ctypes
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from reefcast.core.arrays import Array

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # onnxruntime 1.32 reports home unless this is set before import
import onnxruntime


def onnx_session(graph: bytes, optimized: bool = True) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.inter_op_num_threads = 1
    options.log_severity_level = 3
    if not optimized:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.add_session_config_entry("session.disable_prepacking", "1")
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def load_forest(library: bytes, leaves: Array, outputs: int) -> Callable[[Array], Array]:
    """A function from contiguous float32 feature rows to the forest's outputs."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        path = Path(folder, "forest.so")
        path.write_bytes(library)
        function = ctypes.CDLL(str(path)).forest_predict
    function.restype = None  # and no `argtypes`, whose conversions take longer than a small forest
    table = leaves.ctypes.data_as(ctypes.c_void_p)  # keeps the array alive
    view = ctypes.c_char.from_buffer  # a fraction of the cost of `.ctypes`

    def predict(rows: Array) -> Array:
        result = np.zeros((len(rows), outputs), np.float32)
        function(ctypes.byref(view(rows.data)), len(rows), table, ctypes.byref(view(result.data)))
        return result

    return predict
