"""The figures of docs/accuracy.md, as Markdown: python benchmarks/accuracy.py STATIONS_FOLDER [SECTION...]

Bundles are kept in build/accuracy between runs; delete that folder after changing a model.
"""

import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from tables import markdown

from reefcast.alerts.lookout import KEEPING_SHARE
from reefcast.core.flags import FAIL, flags_of
from reefcast.core.series import HISTORY_HOURS, HourlySeries, as_readings
from reefcast.core.variables import DO_MGL, FORECAST_VARIABLES, VARIABLE_COUNT, present
from reefcast.forecast.installed import GENERAL
from reefcast.forecast.model import Model
from reefcast.outlets.files import write_hourly
from reefcast_trainer.evaluate import oxygen
from reefcast_trainer.evaluate.benchmark_data import FULL, prepare
from reefcast_trainer.evaluate.falls import OXYGEN_RULES
from reefcast_trainer.evaluate.replay import Forecaster, Replay
from reefcast_trainer.files.record import Record
from reefcast_trainer.fit.general import build, general_recipe, training_sites
from reefcast_trainer.fit.paper import complete
from reefcast_trainer.fit.training import train_site
from reefcast_trainer.fit.tuning import choose_smoothing, forest_from
from reefcast_trainer.metrics import rmse
from reefcast_trainer.models.fitted import errors_of
from reefcast_trainer.models.recipe import changed, load_recipe
from reefcast_trainer.windows import windows_of

STATIONS = Path(sys.argv[1])
WORK = Path("build/accuracy")
SCORED = {station.name: station for station in general_recipe().station[:5]}


@cache
def periods(name):
    """The record before the scorecard's test period, and the windows of that period."""
    station = SCORED[name]
    record = station.read(STATIONS, whole=True)
    early = record.hours * 3600 < station.until.timestamp()
    return record.part(early), windows_of(record.part(~early), station.position)


def site_bundle(name):
    if not (path := WORK / f"{name}.reef").exists():
        write_hourly(WORK / "history.csv", periods(name)[0])
        position = "--position={},{}".format(*SCORED[name].position)
        subprocess.run(
            [sys.executable, "-m", "reefcast", "train", WORK / "history.csv", position, "--out", path],
            check=True,
            stdout=sys.stderr,
        )
    return path


def scored_windows(name):
    test = periods(name)[1]
    return complete(test, present(test.values)).thinned(2000)


def warning_levels():
    """At the `train` sites that are held out, by a general model that is built without them."""
    held_out = general_recipe().held_out
    if not (path := WORK / "held_out.reef").exists():
        build(STATIONS.parent, path, held_out)
    forecaster = Forecaster.of(Model(path))
    hours = []
    for site in training_sites(STATIONS.parent):
        if site.name in held_out and DO_MGL in present(site.record.values):
            replay = Replay(OXYGEN_RULES)
            for _ in replay.forecasts(forecaster, windows_of(site.record, site.position)):
                pass
            hours += [_onsets_and_chances(site.record, rule, replay.risks) for rule in OXYGEN_RULES]
    groups = pd.concat(hours, ignore_index=True).groupby("threshold")
    rows = {
        f"under {threshold:g} mg/L, from {level}": _warning_figures(own, level)
        for threshold, own in groups
        for level in (0.2, 0.25, 0.3, 0.4, 0.5)
    }
    print(markdown(pd.DataFrame(rows).T))


def _onsets_and_chances(record, rule, risks):
    """By the definitions of `scorecard_sites.py warnings`."""
    every_hour = range(record.hours[0], record.hours[-1] + 1)
    measured = pd.Series(record.values[:, DO_MGL], record.hours).reindex(every_hour)
    chances = pd.Series({each.hour: each.risk.probability for each in risks if each.rule == rule.name})
    threshold = rule.when[0].threshold
    lowest = measured.rolling(24, min_periods=20).min()
    columns = {
        "clear": (lowest >= threshold) & lowest.shift(-24).notna() & measured.notna(),
        "event": lowest.shift(-24) < threshold,
        "onset": (measured < threshold) & (lowest.shift(1) >= threshold),
        "chance": chances.reindex(every_hour, fill_value=0),
    }
    return pd.DataFrame(columns).assign(threshold=threshold)


def _warning_figures(hours, level):
    decided = (hours.chance >= level) | (hours.chance < level * KEEPING_SHARE)
    warned = (hours.chance.where(decided).ffill() >= level).astype(bool)
    raised = warned & ~warned.shift(1, fill_value=False)
    return {
        "caught": warned.shift(3, fill_value=False)[hours.onset].mean(),
        "precision": hours.event[hours.clear & warned].mean(),
        "raised per onset": raised[hours.clear].sum() / hours.onset.sum(),
    }


def short_records():
    """Each is cut from just before the test period and from half a year earlier; the worse of the two is shown."""
    rows = {}
    for name, station in SCORED.items():
        history = periods(name)[0]
        test = scored_windows(name)
        general = errors_of(Forecaster.of(Model(GENERAL)).predict(test).value, test).ratio()
        for days in (14, 30, 90):
            cuts = [slice(end - 24 * days, end) for end in (len(history.hours), len(history.hours) - 4380)]
            fits = [train_site(history.part(c), load_recipe("default"), station.position, 0) for c in cuts]
            worse = max(errors_of(fit.fitted.predict(test).value, test).ratio() for fit in fits)
            rows.setdefault(name, {})[f"{days} days"] = worse / general
    print(markdown(pd.DataFrame(rows).T))


def lost_variable():
    """The largest rise in any other variable's RMSE."""
    rows = {}
    for name in SCORED:
        test = scored_windows(name)
        for label, model in (("site", Model(site_bundle(name))), ("general", Model(GENERAL))):

            def error(lost, model=model, test=test):
                past = test.weeks()
                past[..., lost] = np.nan
                return rmse(model.predict(past, test.issued(), test.position).value - test.future(), (0, 1))

            rows[f"{name}, {label}"] = {
                FORECAST_VARIABLES[v]: np.nanmax(error([v]) / error([])) for v in present(test.values)
            }
    print(markdown(pd.DataFrame(rows).T))


def low_oxygen():
    followed = []
    for name in SCORED:
        history, test = periods(name)
        followed.append(oxygen.follow(Forecaster.of(Model(site_bundle(name))), windows_of(history, None), test))
    warnings, values = (pd.concat(frames, ignore_index=True) for frames in zip(*followed))
    tables = oxygen.error_table(values), oxygen.warning_table(warnings), oxygen.reliability_table(warnings)
    print(*map(markdown, tables), sep="\n\n")


def quality_control():
    """On every top-of-hour value, rejected ones included, as a buoy would meet them."""
    counts = {}
    for folder in sorted(STATIONS.iterdir()):
        rows = pd.concat(
            pd.read_csv(p, dtype=str, encoding="latin-1").rename(columns=str.lower) for p in sorted(folder.glob("*.gz"))
        )
        rows.index = pd.to_datetime(rows.datetimestamp, utc=True)
        rows = rows[(rows.index.minute == 0) & ~rows.index.duplicated()].sort_index()
        columns = [
            "temp",
            "sal",
            "",
            max(("depth", "level"), key=lambda c: rows[c].count()),
            "do_pct",
            "do_mgl",
            "ph",
        ]
        values = rows.reindex(columns=columns).astype(float).to_numpy()
        values = np.where(values == -99, np.nan, values)
        marks = rows.reindex(columns=[f"f_{c}" for c in columns]).astype(str)
        rejected = marks.apply(lambda mark: mark.str.contains("<-")).to_numpy(bool) & ~np.isnan(values)
        accepted = ~rejected & ~np.isnan(values)
        hours = (rows.index - pd.Timestamp(0, tz="UTC")) // pd.Timedelta(hours=1)
        cleaned = Record(as_readings(HourlySeries(hours.to_numpy(), values)), {}).cleaned().readings
        flags = [flags_of(cleaned.column(name), cleaned.reasons_in(name)) for name in FORECAST_VARIABLES]
        failed = np.transpose(flags) == FAIL
        hypoxic = accepted & (values < 2) & (np.arange(VARIABLE_COUNT) == DO_MGL)
        hours = np.array([mask.any(axis=1) for kind in (accepted, hypoxic, rejected) for mask in (kind, kind & failed)])
        shifted = (rows.index.year == 1998) & (folder.name == "elksmwq")  # the archive's columns are out of place
        counts[folder.name] = hours[:, ~shifted].sum(axis=1)
        if shifted.any():
            counts["elksmwq, 1998"] = hours[:, shifted].sum(axis=1)
    table = pd.DataFrame(
        counts,
        ["accepted hours", "failed, %", "of them, DO < 2", "DO failed, %", "rejected hours", "caught, %"],
    ).T
    table.loc["pooled"] = table.sum()
    table.loc["pooled without elksmwq 1998"] = table.drop(["elksmwq, 1998", "pooled"]).sum()
    for total, part in zip(table.columns[::2], table.columns[1::2]):
        table[part] = 100 * table[part] / table[total]
    print(markdown(table))


def ablation():
    """One setting changed at a time, on Goodwin Islands: 24 leads, 20 trees each, every training window."""
    station = SCORED["cbvgiwq"]
    data = prepare(
        {"cbvgiwq": Record(as_readings(station.read(STATIONS, whole=True)), {}).cleaned()}, station.position, FULL, 0
    )
    train, validation, test = (data.flat(name) for name in ("train", "validation", "test"))
    base = changed(load_recipe("paper").forest, "trees", 20)
    measured = ~np.isin(data.variables, data.derived)
    changes = {
        "section 4.7, as in `paper.toml`": ("trees", 20),
        "no honest halves": ("honest", False),
        "no shrinkage": ("shrinkage", 0),
        "shrinkage 5": ("shrinkage", 5),
        "no subsampling": ("subsample", 1.0),
        "ExtraTrees thresholds": ("extra_trees", True),
        "no feature groups": ("groups", []),
        "depth 30": ("max_depth", 30),
        "leaves of 3": ("min_leaf", 3),
    }
    errors = {}
    for label, change in changes.items():
        forest = forest_from(changed(base, *change), np.tile(data.variables, HISTORY_HOURS), True, 0).fit(*train)
        smoothings = {label: base.smoothing} | ({} if errors else {"no smoothing": [0], "full smoothing": [1]})
        for name, strengths in smoothings.items():
            choose_smoothing(forest, strengths, validation)
            errors[name] = [
                np.log(rmse(forest.predict(rows) - truth, (0, 1))[measured]).mean()
                for rows, truth in (validation, test)
            ]
    table = pd.DataFrame(errors, ["validation", "test"]).T
    print(markdown(np.exp(table - table.iloc[0])))


if __name__ == "__main__":
    WORK.mkdir(parents=True, exist_ok=True)
    sections = {
        each.__name__: each
        for each in (quality_control, ablation, warning_levels, lost_variable, low_oxygen, short_records)
    }
    for section in sys.argv[2:] or sections:
        print(f"\n## {section}\n")
        sections[section]()
