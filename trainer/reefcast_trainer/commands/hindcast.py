"""`reefcast hindcast`: what the buoy would have said each hour, by the buoy's own code."""

import csv
from argparse import Namespace
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from reefcast.alerts.rules import rules_from
from reefcast.core.arrays import Array
from reefcast.core.series import HORIZON_HOURS
from reefcast.core.times import iso
from reefcast.core.variables import FORECAST_VARIABLES
from reefcast.durable import check_destination, replacing
from reefcast.errors import UserError
from reefcast.forecast.features import MIN_HISTORY_HOURS
from reefcast.forecast.installed import locate
from reefcast.forecast.model import Model
from reefcast.forecast.prediction import DECIMALS, Prediction
from reefcast.plain_csv import hour_labels
from reefcast_trainer.commands.reading import read_cleaned, read_weather_for
from reefcast_trainer.evaluate.replay import Forecaster, Raising, Replay, ReplayWithAlerts, RuleHour
from reefcast_trainer.windows import Windows, windows_of

_HEADER = b"issued_at,valid_at,variable,value,lower,upper\n"


def _rows(issued: Array, prediction: Prediction) -> pa.Table:
    where = np.nonzero(~np.isnan(prediction.value))
    window, lead, variable = where
    hours, numbers = np.unique(issued[:, None] + np.arange(HORIZON_HOURS + 1), return_inverse=True)
    labels = pa.array(hour_labels(hours))
    columns = [
        labels.take(numbers[window, 0]),
        labels.take(numbers[window, lead + 1]),
        pa.array(FORECAST_VARIABLES).take(variable),
    ]
    columns += [values[where].round(DECIMALS) for values in (prediction.value, *prediction.band())]
    return pa.table(columns, names=_HEADER.decode().strip().split(","))


def _count(prediction: Prediction) -> int:
    return int((~np.isnan(prediction.value)).any(axis=(1, 2)).sum())


def _write_forecasts(path: Path, batches: Iterable[tuple[Windows, Prediction]]) -> int:
    """Returns how many there were. With none, no file is written."""
    counted = ((batch, prediction, count) for batch, prediction in batches if (count := _count(prediction)))
    first = next(counted, None)
    if first is None:
        return 0
    total = 0
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
    with replacing(path) as draft, draft.open("wb") as file, ThreadPoolExecutor(1) as writer:

        def write(issued: Array, prediction: Prediction) -> None:
            pyarrow.csv.write_csv(_rows(issued, prediction), file, options)

        file.write(_HEADER)
        writes = []
        for batch, prediction, count in chain([first], counted):
            writes.append(writer.submit(write, batch.issued(), prediction))  # while the next batch is forecast
            total += count
        for written in writes:
            written.result()
    return total


def _write_alerts(path: Path, raisings: Iterable[Raising]) -> None:
    with replacing(path) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["since", "until", "name", "basis", "severity", "message"])
        for alert, until_s in raisings:
            until = "" if until_s is None else iso(until_s)
            writer.writerow(
                [iso(alert.since.timestamp()), until, alert.name, alert.basis, alert.severity, alert.message]
            )


def _write_risks(path: Path, risks: Sequence[RuleHour]) -> None:
    labels = hour_labels(np.array([each.hour for each in risks], np.int64))
    with replacing(path) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["issued_at", "rule", "probability", "warning"])
        for label, each in zip(labels, risks):
            writer.writerow([label, each.rule, each.risk.probability, int(each.warned)])


def _check_destinations(arguments: Namespace, bundle: Path) -> None:
    options: dict[Path, str] = {}
    for option in ("out", "alerts", "risks"):
        if path := getattr(arguments, option):
            check_destination(path, bundle, *arguments.files, *filter(None, [arguments.weather]))
            if (other := options.setdefault(path.resolve(), option)) != option:
                raise UserError(f"--{option} and --{other} name the same file; give each its own")


def main(arguments: Namespace) -> None:
    bundle = locate(arguments.model)
    _check_destinations(arguments, bundle)
    model = Model(bundle)
    model.self_test()
    record = read_cleaned(arguments)
    weather = read_weather_for(record.hourly, arguments)
    if weather and not model.weather_start:
        print(f"Warning: {bundle} cannot use weather, here or on a buoy; train it again with this release")
        weather = None
    windows = windows_of(record.hourly, arguments.position)
    rules = rules_from(presets=[], own=[], off=[]) if arguments.alerts or arguments.risks else []
    replay = ReplayWithAlerts(record, rules) if arguments.alerts else Replay(rules)
    count = _write_forecasts(arguments.out, replay.forecasts(Forecaster.of(model, weather), windows))
    if isinstance(replay, ReplayWithAlerts):
        raisings = replay.finish()
        _write_alerts(arguments.alerts, raisings)
        print(f"Wrote {len(raisings)} alerts to {arguments.alerts}")
    if arguments.risks and count:
        _write_risks(arguments.risks, replay.risks)
        print(f"Wrote {len(replay.risks)} probabilities to {arguments.risks}")
    if rules and "do_mgl" not in record.layout.variables:
        print("No oxygen rule could be judged: they need mg/L, or per cent with temperature and salinity")
    if not count:
        raise UserError(f"nothing to forecast: a variable needs {MIN_HISTORY_HOURS} good hourly values within 48 hours")
    print(f"Wrote {count} forecasts by {model.manifest.label} to {arguments.out}")
    if weather:
        print(f"{replay.count_with_weather} had enough weather to use.")
        print("If that weather was observed and not forecast, these flatter: a buoy knows tomorrow's less well.")
