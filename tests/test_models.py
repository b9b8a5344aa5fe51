"""Installing bundles on the buoy, and what happens when one fails."""

import zipfile

import numpy as np
import pytest
import torch
from support import eventually, reefcast, variant

from reefcast.core.variables import PH, TEMPERATURE
from reefcast.errors import UserError
from reefcast.forecast import bundle, worker
from reefcast.forecast.features import Inputs
from reefcast.forecast.installed import GENERAL, rollback, site_bundle
from reefcast_trainer.compile.assemble import _export, _npy
from reefcast_trainer.models.fitted import FittedModel


def models_heard(heard, count):
    eventually(lambda: len(heard.of("forecast")) >= count)
    return [f["model"].split("@")[0] for f in sorted(heard.of("forecast"), key=lambda f: f["issued_at"])]


def test_install_and_rollback_need_no_restart(rig, heard, tmp_path):
    rig.at(11.2, lambda: rig.install(variant(tmp_path / "first.reef")))
    rig.at(12.2, lambda: rig.install(variant(tmp_path / "second.reef")))
    rig.at(13.2, lambda: rollback(rig.config.state_folder))
    rig.at(14.2, lambda: rollback(rig.config.state_folder))
    rig.run(16)
    assert models_heard(heard, 5) == ["general", "first", "second", "first", "general"]


def test_a_bundle_is_fed_the_inputs_that_it_declares(rig, heard, tmp_path):
    """Its graph says that pH and temperature, in that order, return to their values of five hours ago."""

    class Return(torch.nn.Module):
        def forward(self, rows):
            oldest = rows[:, 2:4].view(-1, 1, 1, 2).expand(-1, 1, 24, 2)  # after the two spreads
            return torch.cat([oldest, torch.ones_like(oldest), torch.ones_like(oldest)], dim=1)

    inputs = Inputs(("ph", "temperature"), 6, {"ph": 0.03, "temperature": 0.1}, ("spread", "scaled_change"))
    parts = {
        bundle.NETWORK: _export(FittedModel(Return()), {"rows": torch.zeros(1, inputs.row_size)}, output_count=1),
        bundle.SCENARIOS: _npy(np.zeros((5, 24, 2), np.float32)),
        bundle.EXAMPLE_WINDOWS: _npy(np.full((1, 6, 2), 8.0)),
        bundle.EXAMPLE_HOURS: _npy(np.zeros(1)),
        bundle.EXAMPLE_EXTREMES: _npy(np.full((1, 2, 11, 2), np.nan)),
        bundle.EXAMPLE_OUTPUTS: _npy(np.array([[8, 8], [0.03, 0.1], [0.03, 0.1]])[:, None, None].repeat(24, axis=2)),
    }
    rig.install(variant(tmp_path / "short.reef", parts, inputs=inputs, format=2))
    rig.run(12)
    assert models_heard(heard, 1) == ["short"]
    found = {name: each["value"][-1] for name, each in heard.of("forecast")[0]["variables"].items()}
    assert found == pytest.approx({"temperature": rig.values[6, TEMPERATURE], "ph": rig.values[6, PH]}, abs=1e-3)


def test_install_names_what_is_missing_or_unlike_the_training_data(rig, tmp_path):
    rig.values[:, 6], rig.values[:, 3] = np.nan, rig.values[:, 3] + 50
    rig.run(2)
    said = reefcast("model", "install", variant(tmp_path / "a.reef"), "--config", rig.config_file)
    assert "ph was in the training data but is missing" in said and "tide is about 5" in said
    assert "Model a@" in reefcast("model", "show", "--config", rig.config_file)


def appended(path, name, data):
    with zipfile.ZipFile(variant(path), "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, data)


def as_zstandard(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_ZSTANDARD) as archive:
        archive.writestr(bundle.MANIFEST, "{}")


BAD = {
    "compressed in a way": as_zstandard,
    "not a usable model bundle": lambda path: path.write_bytes(GENERAL.read_bytes()[:9000]),
    "unsafe path": lambda path: appended(path, "../evil.so", b""),
    "checksum of paths.npy": lambda path: appended(path, bundle.SCENARIOS, b"other"),
    "unpacks to more": lambda path: appended(path, "big.npy", bytes(9 << 20)),
    "upgrade reefcast": lambda path: variant(path, format=3),
    "needs wind, 168 hours": lambda path: variant(path, format=2, inputs=Inputs(("wind",), 168, {"wind": 1}, ())),
    "no forest built for": lambda path: variant(path, forest_outputs=32),
    "no usable paths.npy": lambda path: variant(path, {bundle.SCENARIOS: _npy(np.zeros((0, 24, 7), np.float32))}),
    "failed its self-test": lambda path: variant(path, {bundle.EXAMPLE_HOURS: _npy(np.zeros(6))}),
}


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize("cause", BAD)
def test_a_bad_bundle_never_replaces_the_working_one(rig, tmp_path, cause, monkeypatch):
    monkeypatch.setattr(bundle, "_MAX_BYTES", 8 << 20)
    rig.install(variant(tmp_path / "good.reef"))
    BAD[cause](tmp_path / "bad.reef")
    with pytest.raises(UserError, match=cause):
        rig.install(tmp_path / "bad.reef")
    assert [path.read_bytes() for path in rig.config.state_folder.iterdir()] == [(tmp_path / "good.reef").read_bytes()]


@pytest.mark.parametrize("spoil", [lambda path: path.write_bytes(b"\0" * 99), lambda path: path.symlink_to(path)])
def test_a_site_bundle_that_rots_falls_back_to_the_general_model(rig, heard, spoil):
    rig.config.state_folder.mkdir()
    spoil(site_bundle(rig.config.state_folder))
    rig.run(12)
    assert models_heard(heard, 1) == ["general"]
    eventually(lambda: "the site model failed" in "".join(heard.of("health")[-1]["model_warnings"]))


@pytest.mark.parametrize(
    ("fate", "code"),
    [("crashed (status -4)", "os.kill(os.getpid(), signal.SIGILL)"), ("hung", "signal.pause()")],
)
def test_a_runtime_that_dies_on_import_costs_no_reading(rig, heard, tmp_path, monkeypatch, fate, code):
    (tmp_path / "onnxruntime.py").write_text(
        f"import os, resource, signal\nresource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n{code}\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(worker, "TIMEOUT_S", 1 if fate == "hung" else 60)
    rig.run(13)
    assert models_heard(heard, 2) == ["naive", "naive"] and len(rig.readings()) == 13
    assert heard.of("forecast")[-1]["variables"]["ph"]["value"][0] in rig.values[11:13, 6]
    eventually(lambda: heard.of("health")[-1]["model_warnings"] == [f"the general model failed: its runtime {fate}"])
    assert any(report["active"] for report in heard.of("alert"))


def test_a_wake_forecasts_in_a_copy_of_itself_and_outlives_its_crash(harbour, monkeypatch):
    def wake():
        harbour.set_clock(harbour.now_s + 3600)
        harbour.wake_once()

    for _ in range(12):
        wake()
    assert models_heard(harbour.heard, 1) == ["general"]
    (harbour.folder / "onnxruntime.py").write_text(
        "import os, resource, signal, sys\nresource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n"
        "assert 'reefcast.commands.run' in sys.modules  # as only a copy has\nos.kill(os.getpid(), signal.SIGILL)\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(harbour.folder))
    wake()
    assert models_heard(harbour.heard, 2) == ["general", "naive"]
    crashed = "the general model failed: its runtime crashed (status -4)"
    eventually(lambda: harbour.health()["model_warnings"] == [crashed])
