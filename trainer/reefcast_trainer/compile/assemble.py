"""From a fitted model to a verified bundle."""

import io
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path

import msgspec
import numpy as np
import torch

from reefcast.core.arrays import Array
from reefcast.forecast import bundle
from reefcast.forecast.astronomy import clock_features
from reefcast.forecast.features import make_features
from reefcast.forecast.model import in_own_units
from reefcast.forecast.runtime import onnx_session
from reefcast_trainer.compile import forest_c, toolchain, verify
from reefcast_trainer.models.augment import drop_inputs
from reefcast_trainer.models.fitted import FittedModel
from reefcast_trainer.windows import Windows

_VERIFIED_WINDOWS = 300
_EXAMPLES = 6
_INTACT_EXAMPLES = 3  # the others have lost sensors or hours


def assemble(
    path: Path,
    manifest: bundle.Manifest,
    fitted: FittedModel,
    error_scenarios: Array,
    sample: Windows,
    say: Callable[[str], object],
) -> None:
    """`sample` gives the rows to verify on. A few of them are stored in the bundle for its self-test."""
    sample = sample.thinned(_VERIFIED_WINDOWS)
    weeks = sample.weeks()
    hours = sample.issued().astype(float)
    drop_inputs(weeks[_INTACT_EXAMPLES:], np.random.default_rng(0))
    hours[_INTACT_EXAMPLES - 1] = np.nan  # a clock that is not trusted
    features = make_features(weeks, clock_features(hours, manifest.position), manifest.inputs)
    inputs = fitted.inputs(features)
    outputs = fitted.outputs(features)

    graph = _export(fitted, inputs, len(outputs))
    session = onnx_session(graph)
    exported = session.run(None, {each.name: inputs[each.name].numpy() for each in session.get_inputs()})
    found, expected = (np.concatenate([part.ravel() for part in arrays]) for arrays in (exported, outputs))
    size = 1 + np.abs(expected)
    worst = verify.require_close("network", found / size, expected / size, verify.GRAPH_TOLERANCE)
    say(f"ONNX matches the fitted network within {worst:.0e}")
    prediction = in_own_units(features, *outputs)
    parts = {
        bundle.NETWORK: graph,
        bundle.SCENARIOS: _npy(error_scenarios),
        bundle.EXAMPLE_WINDOWS: _npy(weeks[:_EXAMPLES]),
        bundle.EXAMPLE_HOURS: _npy(hours[:_EXAMPLES]),
        bundle.EXAMPLE_OUTPUTS: _npy(prediction.curves()[:, :_EXAMPLES]),
        bundle.EXAMPLE_EXTREMES: _npy(prediction.extremes[:_EXAMPLES]),
    }
    if start := fitted.weather_start:
        parts |= {bundle.WEATHER_MOMENTS: _npy(start.moments), bundle.WEATHER_EVIDENCE: _npy(start.evidence)}
    if fitted.forest:
        table = forest_c.leaf_table(fitted.forest)
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            forest_c.write_c(fitted.forest, folder)
            parts |= {f"c/{source.name}": source.read_bytes() for source in sorted(folder.glob("*.c"))}
            libraries = toolchain.build_libraries(folder)
        worst = verify.verify_forest(fitted.forest, libraries[bundle.THIS_PLATFORM], table, features.rows)
        say(f"The compiled forest ({len(table):,} leaves) matches within {worst:.0e}, rows on thresholds included")
        parts |= {bundle.library_member(name): data for name, data in libraries.items()} | {bundle.LEAVES: _npy(table)}
        manifest = msgspec.structs.replace(manifest, forest_outputs=inputs["forest"].shape[1])
    bundle.write_bundle(path, manifest, parts)


def _export(fitted: FittedModel, inputs: dict[str, torch.Tensor], output_count: int) -> bytes:
    outputs = ["outputs", "extremes"][:output_count]
    graph = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        # The TorchScript exporter keeps the GRU as one operator and, unfolded, the weights under their names.
        torch.onnx.export(
            fitted.graph,
            tuple(tensor[:1] for tensor in inputs.values()),
            graph,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=outputs,
            dynamic_axes={name: {0: "window"} for name in (*inputs, *outputs)},
            opset_version=18,
            do_constant_folding=False,
            dynamo=False,
        )
    return graph.getvalue()


def _npy(array: Array) -> bytes:
    file = io.BytesIO()
    np.save(file, np.ascontiguousarray(array), allow_pickle=False)
    return file.getvalue()
