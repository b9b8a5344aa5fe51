"""Training, hindcasting and forecasting, beside the paper's forests."""

import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
import rivals
import tl2cgen
import treelite
from support import REEFCAST
from timing import in_turns, per_call_us, run

import reefcast
from reefcast.core.variables import FORECAST_VARIABLES
from reefcast.forecast.bundle import THIS_PLATFORM
from reefcast.forecast.features import TRAINING_INPUTS
from reefcast.forecast.model import Model
from reefcast.forecast.runtime import load_forest, onnx_session
from reefcast.outlets.csv_file import hour_labels
from reefcast.outlets.files import write_hourly
from reefcast_trainer.compile import forest_c, toolchain
from reefcast_trainer.fit.general import general_recipe
from reefcast_trainer.windows import windows_of

YEAR = 8760


def measure(table, board, stations, work):
    station = general_recipe().station[0]
    record = station.read(stations, whole=True)
    later = record.part(slice(-YEAR, None))
    earlier_hours = len(record.hours) - YEAR
    for size, count, most_share in (("6 months", earlier_hours // 10, 0.5), ("5 years", earlier_hours, 0.2)):
        history = record.part(slice(count))
        write_hourly(work / "history.csv", history)
        began = time.perf_counter()
        peak_mb = run(*REEFCAST, "train", work / "history.csv", "--position=37.22,-76.39", "--out", work / "site.reef")
        ours = time.perf_counter() - began
        rows, targets, scaler, _ = rivals.examples(windows_of(history, None))
        began = time.perf_counter()
        forests = [rivals.fit_forest(rows, lead) for lead in targets.swapaxes(0, 1)]
        table.add("`train`", size, "s", ours, time.perf_counter() - began, most_share=most_share)
        table.add("`train`, peak memory", size, "MB", peak_mb, most=2000)
        table.add("Bundle, both architectures", size, "MB", (work / "site.reef").stat().st_size / 1e6, most=5)
        rows, _, _, kept = rivals.examples(windows_of(later, station.position), scaler)
        rows = rows[::13][:400]
        kept = kept[::13][:400]
        graph = whole_forecast(table, f"models of {size}", work / "site.reef", forests, rows, kept)
    for size, count in (("5 weeks", YEAR // 10), ("1 year", YEAR)):
        hindcast(table, size, later.part(slice(-count, None)), forests, scaler, work)
    one_row(table, forests[11], rows, work)
    instructions(table, board, graph, rows, kept, work)


def whole_forecast(table, size, bundle, forests, rows, windows):
    model = Model(bundle)
    pairs = list(zip(windows.weeks()[:, None], windows.issued()[:, None]))
    sessions = [onnx_session(graph := rivals.as_onnx(forest)) for forest in forests]
    np.testing.assert_allclose(sessions[-1].run(None, {"rows": rows})[0], forests[-1].predict(rows), atol=1e-4)
    ours, rival = per_call_us(
        (lambda pair: model.predict(*pair, None).band(), pairs),
        (lambda row: [session.run(None, {"rows": row}) for session in sessions], rows[:, None]),
    )
    table.add("One whole forecast, with bands", size, "µs", ours, rival, most_share=0.2)
    return graph


def hindcast(table, size, record, forests, scaler, work):
    write_hourly(work / "later.csv", record)
    rows, _, _, kept = rivals.examples(windows_of(record, None), scaler)

    def rival():
        value = (np.stack([forest.predict(rows) for forest in forests], axis=1) * scaler.scale + scaler.mean).round(5)
        window, lead, slot = np.indices(value.shape).reshape(3, -1)
        labels = hour_labels(np.arange(record.hours[0], record.hours[-1] + 25))
        first = kept.issued()[window] - record.hours[0]
        keys = {
            "issued_at": labels[first],
            "valid_at": labels[first + lead + 1],
            "variable": np.array(FORECAST_VARIABLES)[scaler.variables][slot],
        }
        pd.DataFrame(keys | dict.fromkeys(("value", "lower", "upper"), value.ravel())).to_csv(
            work / "rival.csv", index=False
        )

    out = work / "f.csv"
    command = partial(run, *REEFCAST, "hindcast", work / "later.csv", "--model", work / "site.reef", "--out", out)
    water = reefcast.read(work / "later.csv")
    call = partial(reefcast.hindcast, water, reefcast.load_model(work / "site.reef"), out=out)
    with warnings.catch_warnings(action="ignore"):
        command_s, called_s, rival_s = in_turns(command, call, rival, repeats=5)
    table.add("`hindcast`", size, "s", command_s, rival_s, most_share=0.5)
    table.add("`reefcast.hindcast` in Python, with no scores", size, "s", called_s, rival_s, most_share=0.5)


def one_row(table, forest, rows, work):
    trees = forest.estimators_
    padded = np.pad(rows, ((0, 0), (0, TRAINING_INPUTS.row_size - rows.shape[1])))
    for count in (15, 150):
        forest.estimators_ = trees[:count]
        forest.n_estimators = count
        (folder := work / f"c{count}").mkdir()
        forest_c.write_c(ours := rivals.as_ours(forest), folder)
        leaves = forest_c.leaf_table(ours)
        predict = load_forest(toolchain.build_library(folder, THIS_PLATFORM), leaves, leaves.shape[1])
        np.testing.assert_allclose(predict(padded), forest.predict(rows), atol=1e-4)
        session = onnx_session(rivals.as_onnx(forest))
        model = treelite.sklearn.import_model(forest)
        stock, _ = rivals.stock_tl2cgen(forest, folder / "stock.so")
        others = {
            "ONNX Runtime": lambda row, session=session: session.run(None, {"rows": row}),
            "GTIL": lambda row, model=model: treelite.gtil.predict(model, row, nthread=1),
            "stock tl2cgen": lambda row, stock=stock: stock.predict(tl2cgen.DMatrix(row.astype(float))),
        }
        own_us, *others_us = per_call_us(
            (predict, padded[:, None]), *((call, rows[:, None]) for call in others.values())
        )
        best, name = min(zip(others_us, others))
        table.add(
            "One row through one forest",
            f"{count} trees; fastest rival {name}",
            "µs",
            own_us,
            best,
            most_share=0.5,
        )


_COUNTED = """
import sys, numpy as np
from pathlib import Path
from reefcast.forecast.model import Model, onnx_session
work, ours, calls = Path(sys.argv[1]), sys.argv[2] == "ours", int(sys.argv[3])
data = dict(np.load(work / "inputs.npz"))
runner = Model(work / "site.reef") if ours else onnx_session((work / "rival.onnx").read_bytes())
for i in range(calls):
    one = slice(i, i + 1)
    if ours:
        runner.predict(data["past"][one], data["hours"][one], None).band()
    else:
        runner.run(None, {"rows": data["rows"][one]})
"""


def instructions(table, board, graph, rows, windows, work):
    """The difference between 100 and 300 calls. The rival is one of its forests, times 24."""
    np.savez(work / "inputs.npz", rows=rows, past=windows.weeks(), hours=windows.issued())
    (work / "rival.onnx").write_bytes(graph)
    counter = board.counter("forecast")

    def millions(who):
        # The first run caches the bytecode.
        _, few, many = (counter.of_running(board.python, "-c", _COUNTED, work, who, calls) for calls in (1, 100, 300))
        return (many - few) / 200

    table.add(
        "One whole forecast, Cortex-A53",
        "models of 5 years",
        "million instructions",
        millions("ours"),
        24 * millions("rival"),
    )
