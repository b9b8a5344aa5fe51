"""`reefcast benchmark`."""

import json
from argparse import Namespace
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
import xgboost

from reefcast.core.variables import DO_MGL, FORECAST_VARIABLES
from reefcast.errors import UserError
from reefcast.outlets.csv_file import hour_labels
from reefcast_trainer.api.inputs import read_options
from reefcast_trainer.commands.console import reading_in, talking
from reefcast_trainer.evaluate import oxygen, report
from reefcast_trainer.evaluate.benchmark_data import FULL, QUICK, SPLITS, BenchmarkData, Entry, prepare
from reefcast_trainer.evaluate.contenders import DEFAULT, MODELS, OPTIMIZED
from reefcast_trainer.evaluate.replay import Forecaster
from reefcast_trainer.evaluate.scores import MEASURES, Results, spelt_out
from reefcast_trainer.files.record import CleanRecord, read_sites
from reefcast_trainer.page import Page, report_folder, write_csv
from reefcast_trainer.progress import track


def run(data: BenchmarkData) -> dict[str, Entry]:
    """By model."""
    return {name: model(data) for name, model in track(MODELS.items(), "Models")}


def results_of(data: BenchmarkData, entries: Mapping[str, Entry]) -> Results:
    tests = {name: site.shared["test"] for name, site in data.sites.items()}
    return Results(
        [FORECAST_VARIABLES[i] for i in data.variables],
        [FORECAST_VARIABLES[i] for i in data.derived],
        data.sizes.leads,
        np.repeat(list(tests), [len(test) for test in tests.values()]),
        np.concatenate([test.issued() for test in tests.values()]),
        data.in_own_units(data.flat("test").targets),
        {name: data.in_own_units(entry.forecasts) for name, entry in entries.items()},
    )


def reductions(data: BenchmarkData) -> str:
    """In words, how this run differs from the paper's."""
    if data.sizes == FULL:
        return "This run used the paper's full sizes."
    counts = ", ".join(f"{len(data.pooled[name].rows):,} {name}" for name in SPLITS)
    trees = [round(count * data.sizes.tree_share) for count in (200, 150)]
    return (
        "To take minutes, this run is smaller than the paper's: leads "
        f"{', '.join(map(str, data.sizes.leads))} of the 24, "
        f"so no smoothing; {trees[0]} trees for 200 and {trees[1]} for 150; and a sample of the windows ({counts}). "
        "--full runs the paper's sizes."
    )


def _oxygen_tables(data: BenchmarkData, forecasters: Mapping[str, Forecaster]) -> dict[str, pd.DataFrame]:
    if DO_MGL not in data.variables:
        return {}
    followed = [
        oxygen.follow(forecaster, data.sites[name].whole["train"], data.sites[name].whole["test"])
        for name, forecaster in track(forecasters.items(), "Low oxygen")
    ]
    warnings, values = (pd.concat(frames, ignore_index=True) for frames in zip(*followed))
    return {
        "oxygen_errors": oxygen.error_table(values),
        "oxygen_warnings": oxygen.warning_table(warnings),
        "oxygen_reliability": oxygen.reliability_table(warnings),
    }


def _save_tables(folder: Path, results: Results, seed: int) -> None:
    scopes = {"all sites": results} | {site: results.at(site) for site in dict.fromkeys(results.sites)}
    tables = {
        "errors": {
            s: pd.concat({m: r.by_variable(m) for m in MEASURES}, names=["measure", "model"]).reset_index()
            for s, r in scopes.items()
        },
        "errors_by_lead": {site: scope.by_lead() for site, scope in scopes.items()},
        "skill": {site: scope.skill(seed) for site, scope in scopes.items()},
    }
    for name, by_site in tables.items():
        write_csv(pd.concat(by_site, names=["site"]).reset_index(level=0), folder / f"{name}.csv")
    window, lead, slot = np.indices(results.actual.shape).reshape(3, -1)
    keys = {"site": results.sites[window], "issued_at": hour_labels(results.hours)[window]}
    keys |= {"lead": np.array(results.leads)[lead], "variable": np.array(results.labels)[slot]}
    values = {"actual": results.actual} | results.forecasts
    write_csv(
        pd.DataFrame(keys | {name: array.ravel() for name, array in values.items()}),
        folder / "predictions.csv",
    )


def _describe_run(data: BenchmarkData, records: Mapping[str, CleanRecord], optimized: Entry) -> dict[str, object]:
    packages = ("reefcast", "numpy", "pandas", "scikit-learn", "statsmodels", "torch")
    return {
        "seed": data.seed,
        "sizes": reductions(data),
        "versions": {name: version(name) for name in packages} | {"xgboost": xgboost.__version__},
        "optimized_forest": optimized.settings,
        "sites": {
            name: {split: windows.period() for split, windows in site.whole.items()}
            | {"removed": records[name].dropped}
            for name, site in data.sites.items()
        },
    }


@talking()
def main(arguments: Namespace) -> None:
    folder = report_folder(arguments.out)
    sites = read_sites(arguments.files, read_options(reading_in(arguments)), print)
    records = {name: record.cleaned() for name, record in sites.items()}
    if arguments.position and len(records) > 1:
        raise UserError("--position is one site's; leave it out when there are several")
    data = prepare(records, arguments.position, FULL if arguments.full else QUICK, arguments.seed)
    folder.mkdir(parents=True, exist_ok=True)
    print(reductions(data))
    entries = run(data)
    results = results_of(data, entries)
    low_oxygen = _oxygen_tables(data, entries[DEFAULT].forecasters)
    _save_tables(folder, results, data.seed)
    (folder / "run.json").write_text(json.dumps(_describe_run(data, records, entries[OPTIMIZED]), indent=1) + "\n")

    skill = results.skill(data.seed)
    overall = skill[skill.variable == "all"].set_index("model").ratio.sort_values()
    lead = (
        f"The lowest error was {overall.index[0]}'s, at {overall.iloc[0]:.2f} of the naive forecast's. "
        f"{reductions(data)}"
    )
    page = Page(f"reefcast benchmark: {', '.join(records)}", lead)
    page.section(
        "Data",
        "Each site is split 70/10/20 by time and standardized on its training part. Scores are on the test part.",
    )
    page.table(
        pd.DataFrame(
            {n: {s: " to ".join(w.period()) for s, w in site.whole.items()} for n, site in data.sites.items()}
        ).T
    )
    page.table(pd.DataFrame({name: record.dropped for name, record in records.items()}).astype("Int64"))
    report.add_scores(page, results, data.seed)
    if low_oxygen:
        page.section(
            "Low oxygen",
            f"The {DEFAULT} over every test hour, as on the buoy: errors, warnings (in days) and their reliability.",
        )
    for name, table in low_oxygen.items():
        page.table(table)
        write_csv(table.reset_index(names="case"), folder / f"{name}.csv")
    for site in records:
        if len(records) > 1:
            page.section(f"Skill at {site}")
            page.table(spelt_out(results.at(site).skill(data.seed)))
        report.add_diagnostics(page, results.at(site), OPTIMIZED, f"The {OPTIMIZED} at {site}")
    if (importances := entries[OPTIMIZED].importances) is not None:
        report.add_importances(page, importances, results.variables, f"the {OPTIMIZED}")
    page.write(folder / "report.html")
    print(
        f"RMSE over the naive forecast's, with 95 % intervals:\n{spelt_out(skill)['all'].to_string()}\nWrote "
        f"{folder}/report.html"
    )
