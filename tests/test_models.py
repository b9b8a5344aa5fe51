"""Installing bundles on the buoy, and what happens when one fails."""

import zipfile

import msgspec
import numpy as np
import pytest
from support import eventually, reefcast

from reefcast.commands.model import install, rollback
from reefcast.errors import UserError
from reefcast.forecast import bundle, worker
from reefcast.forecast.installed import GENERAL, site_bundle
from reefcast_trainer.compile.assemble import _npy


def variant(path, parts=None, **changes):
    """The general bundle as if it were a site's, with valid checksums."""
    with zipfile.ZipFile(GENERAL) as archive:
        own = {name: archive.read(name) for name in archive.namelist() if name != bundle.MANIFEST}
    site = {"name": path.stem, "recipe": {"kind": "blend"}, "fitted_to_site": True}
    bundle.write_bundle(
        path, msgspec.structs.replace(bundle.Bundle(GENERAL).manifest, **site | changes), own | (parts or {})
    )
    return path


def models_heard(heard, count):
    eventually(lambda: len(heard.of("forecast")) >= count)
    return [f["model"].split("@")[0] for f in sorted(heard.of("forecast"), key=lambda f: f["issued_at"])]


def test_install_and_rollback_need_no_restart(rig, heard, tmp_path):
    rig.at(11.2, lambda: install(rig.config, variant(tmp_path / "first.reef")))
    rig.at(12.2, lambda: install(rig.config, variant(tmp_path / "second.reef")))
    rig.at(13.2, lambda: rollback(rig.config.state_folder))
    rig.at(14.2, lambda: rollback(rig.config.state_folder))
    rig.run(16)
    assert models_heard(heard, 5) == ["general", "first", "second", "first", "general"]


def test_install_names_what_is_missing_or_unlike_the_training_data(rig, tmp_path):
    rig.values[:, 6], rig.values[:, 3] = np.nan, rig.values[:, 3] + 50
    rig.run(2)
    said = reefcast("model", "install", variant(tmp_path / "a.reef"), "--config", rig.config_file)
    assert "ph was in the training data but is missing" in said and "tide is about 5" in said
    assert "Model a@" in reefcast("model", "show", "--config", rig.config_file)


def appended(path, name, data):
    with zipfile.ZipFile(variant(path), "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, data)


BAD = {
    "not a usable model bundle": lambda path: path.write_bytes(GENERAL.read_bytes()[:9000]),
    "unsafe path": lambda path: appended(path, "../evil.so", b""),
    "checksum of paths.npy": lambda path: appended(path, bundle.PATHS, b"other"),
    "unpacks to more": lambda path: appended(path, "big.npy", bytes(9 << 20)),
    "upgrade reefcast": lambda path: variant(path, format=2),
    "no forest built for": lambda path: variant(path, forest_outputs=32),
    "no usable paths.npy": lambda path: variant(path, {bundle.PATHS: _npy(np.zeros((0, 24, 7), np.float32))}),
    "failed its self-test": lambda path: variant(path, {bundle.EXAMPLE_HOURS: _npy(np.zeros(6))}),
}


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize("cause", BAD)
def test_a_bad_bundle_never_replaces_the_working_one(rig, tmp_path, cause, monkeypatch):
    monkeypatch.setattr(bundle, "_MOST_BYTES", 8 << 20)
    install(rig.config, variant(tmp_path / "good.reef"))
    BAD[cause](tmp_path / "bad.reef")
    with pytest.raises(UserError, match=cause):
        install(rig.config, tmp_path / "bad.reef")
    assert [path.read_bytes() for path in rig.config.state_folder.iterdir()] == [(tmp_path / "good.reef").read_bytes()]


def test_a_site_bundle_that_rots_falls_back_to_the_general_model(rig, heard):
    rig.config.state_folder.mkdir()
    site_bundle(rig.config.state_folder).write_bytes(b"\0" * 99)
    rig.run(12)
    assert models_heard(heard, 1) == ["general"]
    eventually(lambda: "the site model failed" in "".join(heard.of("health")[-1]["model_warnings"]))


@pytest.mark.parametrize(
    ("fate", "code"),
    [("crashed (status -4)", "os.kill(os.getpid(), signal.SIGILL)"), ("hung", "signal.pause()")],
)
def test_field_report_18_a_runtime_that_dies_on_import_costs_no_reading(rig, heard, tmp_path, monkeypatch, fate, code):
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
