"""From a file to a bundle, and from the bundle to a subscriber."""

import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from support import START, eventually, reefcast

from reefcast import train
from reefcast.core.series import HourlySeries
from reefcast.core.variables import FORECAST_VARIABLES, PH, by_variable, present
from reefcast.errors import UserError
from reefcast.forecast.bundle import Bundle
from reefcast.forecast.installed import GENERAL, MODELS
from reefcast.forecast.model import Model
from reefcast.outlets.files import write_hourly
from reefcast.simulator.estuary import POSITION, estuary
from reefcast_trainer.fit.training import train_site
from reefcast_trainer.models.fitted import errors_of
from reefcast_trainer.models.recipe import load_recipe
from reefcast_trainer.synthetic import synthetic_record
from reefcast_trainer.windows import split, windows_of

LATER = START + np.arange(1500)
UNSEEN = windows_of(HourlySeries(LATER, estuary(LATER, seed=5)), POSITION)[48:-24:5]


def errors(bundle, past=None):
    return errors_of(
        Model(bundle).predict(UNSEEN.weeks() if past is None else past, UNSEEN.issued(), POSITION).value,
        UNSEEN,
    )


def test_no_window_crosses_a_split():
    hours = np.arange(1000)
    parts = split(HourlySeries(hours, np.tile(hours[:, None], 7).astype(float)), None, 0.7, 0.8)
    spans = [(np.nanmin(part.past()), np.nanmax(part.future())) for part in parts]
    assert spans == [(0, 699), (700, 799), (800, 999)]


@pytest.mark.slow
def test_a_short_record_falls_back_to_the_general_model_and_says_so(tmp_path):
    write_hourly(tmp_path / "short.csv", synthetic_record(days=9))
    model = train(tmp_path / "short.csv", tmp_path / "short.reef", position=POSITION)
    assert "falls back to the general model" in model.manifest.verdict
    assert errors(model.path).ratio() == pytest.approx(errors(GENERAL).ratio(), rel=1e-4)
    with pytest.raises(UserError, match="at least a week"):
        train_site(synthetic_record(days=3), load_recipe("default"), POSITION, 0)


def test_a_bad_recipe_names_its_key(tmp_path):
    for old, new in (("min_leaf = 20", "min_lief = 20"), ("shrinkage = [5, 40]", "shrinkage = [-1]")):
        (tmp_path / "mine.toml").write_text((MODELS / "default.toml").read_text().replace(old, new))
        with pytest.raises(UserError, match=new.split()[0]):
            load_recipe(str(tmp_path / "mine.toml"))


@pytest.mark.slow
def test_the_bundle_is_whole_and_holds_no_pickle(site_bundle):
    manifest = Bundle(site_bundle).manifest
    names = zipfile.ZipFile(site_bundle).namelist()
    assert (
        {"linux-aarch64/forest.so", "network.onnx", "c/trees0.c", "c/gather.c"}
        <= set(names)
        == {"manifest.json", *manifest.sha256}
    )
    assert {name.rsplit(".")[-1] for name in names} == {"json", "so", "onnx", "npy", "c"}
    assert (
        list(manifest.variables) == list(FORECAST_VARIABLES)
        and manifest.position == POSITION
        and site_bundle.stat().st_size < 5e6
    )
    assert all(
        word in site_bundle.with_suffix(".txt").read_text()
        for word in ("naive", "linear", "forest", "gru", "thresholds")
    )
    assert manifest.verdict[:30] in site_bundle.with_name("site.report.html").read_text()


@pytest.mark.slow
def test_the_site_model_beats_the_general_one_and_survives_a_lost_sensor(site_bundle):
    site = errors(site_bundle)
    assert site.ratio() < 0.95 * errors(GENERAL).ratio()
    past = UNSEEN.weeks()
    past[..., PH] = np.nan
    assert (np.delete(errors(site_bundle, past).model / site.model, PH) < 1.1).all()
    untimed = Model(site_bundle).predict(UNSEEN.weeks(), np.full(len(UNSEEN), np.nan), None)
    assert errors_of(untimed.value, UNSEEN).ratio() < 1


@pytest.mark.slow
def test_the_same_input_and_seed_give_the_same_forecasts():
    forecasts = [
        train_site(synthetic_record(days=60), load_recipe("default"), POSITION, seed).fitted.predict(UNSEEN).curves()
        for seed in (1, 1, 2)
    ]
    assert np.array_equal(forecasts[0], forecasts[1]) and not np.array_equal(forecasts[0], forecasts[2])


@pytest.mark.slow
def test_the_demo_delivers_what_hindcast_says(site_bundle, broker, heard, tmp_path):
    water = estuary(LATER[:90], seed=5)
    water[30:32, 1] = water[50:60, 3] = water[70:72] = np.nan
    water[40, 0] = 44
    write_hourly(tmp_path / "later.csv", HourlySeries(LATER[:90], water))
    reefcast(
        "demo",
        "--data",
        tmp_path / "later.csv",
        "--model",
        site_bundle,
        "--broker",
        f"127.0.0.1:{broker.port}",
        "--hours",
        90,
    )
    reefcast("hindcast", tmp_path / "later.csv", "--model", site_bundle, "--out", tmp_path / "hindcast.csv")
    eventually(lambda: len(heard.of("forecast")) == 79)
    assert {forecast["model"] for forecast in heard.of("forecast")} == {Bundle(site_bundle).manifest.label}
    rows = [
        (forecast["issued_at"], valid_at, name, v["value"][lead], v["lower"][lead], v["upper"][lead])
        for forecast in sorted(heard.of("forecast"), key=lambda forecast: forecast["issued_at"])
        for lead, valid_at in enumerate(forecast["valid_at"])
        for name, v in forecast["variables"].items()
    ]
    hindcast = pd.read_csv(tmp_path / "hindcast.csv")
    rounding = 5e-4  # the buoy sends three decimals
    pd.testing.assert_frame_equal(pd.DataFrame(rows, columns=hindcast.columns), hindcast, atol=1e-4 + rounding)


@pytest.mark.slow
def test_an_edited_paper_recipe_runs_in_the_daemon(tmp_path, rig, heard):
    recipe = (
        (MODELS / "paper.toml").read_text().replace("trees = 150", "trees = 4").replace("steps = 1500", "steps = 150")
    )
    (tmp_path / "small.toml").write_text(recipe)
    hours, values = synthetic_record(days=60)
    values[:, [1, 4]] = np.nan
    write_hourly(tmp_path / "site.csv", HourlySeries(hours, values))
    reefcast("train", tmp_path / "site.csv", "--recipe", tmp_path / "small.toml", "--out", tmp_path / "paper.reef")
    manifest = Bundle(tmp_path / "paper.reef").manifest
    assert manifest.forest_outputs == 24 * 5 and any(v.weights["gru"] for v in manifest.variables.values())
    reefcast("model", "install", tmp_path / "paper.reef", "--config", rig.config_file)
    rig.run(13)
    forecast = eventually(lambda: heard.of("forecast"))[-1]
    assert forecast["model"] == manifest.label and list(forecast["variables"]) == [
        FORECAST_VARIABLES[i] for i in present(values)
    ]
    assert "salinity is measured here but was not in the training data" in heard.of("health")[-1]["model_warnings"]


@pytest.mark.slow
def test_the_benchmark_scores_sites_on_identical_windows(tmp_path, monkeypatch):
    from reefcast import cli
    from reefcast_trainer.commands import benchmark
    from reefcast_trainer.evaluate.benchmark_data import Sizes

    for seed, site in enumerate(("north", "=south")):
        (tmp_path / site).mkdir()
        hours, values = synthetic_record(days=70, seed=seed)
        values[:, 2] *= np.nan if seed else 1
        write_hourly(tmp_path / site / "a.csv", HourlySeries(hours, values + by_variable(tide=10 * seed)))
    monkeypatch.setattr(benchmark, "QUICK", Sizes((1, 24), (600, 100, 12), 0.04, 20))
    monkeypatch.setattr(
        "sys.argv",
        [
            "reefcast",
            "benchmark",
            str(tmp_path / "north"),
            str(tmp_path / "=south"),
            "--out",
            str(tmp_path / "out"),
        ],
    )
    cli.main()
    predictions, table = (pd.read_csv(tmp_path / f"out/{name}.csv") for name in ("predictions", "errors"))
    assert not predictions.isna().any().any() and len(predictions.columns) == 5 + 10
    assert set(table.site) == {"all sites", "north", "'=south"}
    rows = predictions[(predictions.site == "north") & (predictions.variable == "ph")]
    scored = table.set_index(["site", "measure", "model"]).loc["north", "RMSE", "GRU"]
    assert scored["ph"] == pytest.approx(np.sqrt(((rows.GRU - rows.actual) ** 2).mean()), rel=1e-2)
    assert scored["mean"] == pytest.approx(
        scored[["temperature", "salinity", "tide", "do_percent", "do_mgl", "ph"]].mean(), rel=1e-4
    )
    assert "vertical_velocity (derived)" in scored
    assert predictions[predictions.variable == "tide"].groupby("site")["optimized forest"].mean().diff().abs().iloc[
        1
    ] == pytest.approx(10, abs=0.5)
    assert json.loads((tmp_path / "out/run.json").read_text())["sites"]["north"]["test"][1] == "2026-05-31T23:00:00Z"
    assert "smaller than the paper" in (tmp_path / "out/report.html").read_text()
