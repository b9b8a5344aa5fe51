"""`reefcast hindcast`: what the buoy would have said each hour, by the buoy's own code."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.csv

from reefcast.durable import check_destination, replacing
from reefcast.errors import UserError
from reefcast.forecast.features import SHORTEST_HISTORY
from reefcast.forecast.installed import locate
from reefcast.forecast.model import Model
from reefcast.forecast.prediction import DECIMALS, Prediction
from reefcast.forecast.tracker import Tracker
from reefcast.plain_csv import hour_labels
from reefcast.variables import HORIZON, VARIABLES, Array
from reefcast_trainer.files.command import read_files
from reefcast_trainer.fit.windows import Windows, windows_of
from reefcast_trainer.progress import track

_HEADER = b"issued_at,valid_at,variable,value,lower,upper\n"


def predictor(model: Model) -> Callable[[Windows], Prediction]:
    return lambda windows: model.predict(windows.past(), windows.issued(), windows.position)


def replay(predict: Callable[[Windows], Prediction], windows: Windows) -> Iterator[tuple[Windows, Prediction]]:
    """Forecasts in batches, with bands adapted hour by hour as on the buoy."""
    tracker = Tracker()
    for batch in track(windows.batches(), "Forecasting"):
        prediction, observed = predict(batch), batch.values[batch.origins]
        for index, hour in enumerate(batch.issued().tolist()):
            tracker.settle(hour, observed[index])
            _, prediction.below[index], prediction.above[index] = tracker.issue(hour, prediction.one(index))
        yield batch, prediction


def _rows(issued: Array, prediction: Prediction) -> pa.Table:
    window, lead, variable = where = np.nonzero(~np.isnan(prediction.value))
    hours, numbers = np.unique(issued[:, None] + np.arange(HORIZON + 1), return_inverse=True)
    labels = pa.array(hour_labels(hours))
    columns = [
        labels.take(numbers[window, 0]),
        labels.take(numbers[window, lead + 1]),
        pa.array(VARIABLES).take(variable),
    ]
    columns += [values[where].round(DECIMALS) for values in (prediction.value, *prediction.band())]
    return pa.table(columns, names=_HEADER.decode().strip().split(","))


def main(arguments: Namespace) -> None:
    check_destination(arguments.out, locate(arguments.model))
    model = Model(locate(arguments.model))
    model.self_test()
    windows = windows_of(read_files(arguments).checked(), arguments.position)
    count, options = 0, pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
    with replacing(arguments.out) as draft, draft.open("wb") as file, ThreadPoolExecutor(1) as writer:

        def write(issued: Array, prediction: Prediction) -> None:
            pyarrow.csv.write_csv(_rows(issued, prediction), file, options)

        file.write(_HEADER)
        writes = []
        for batch, prediction in replay(predictor(model), windows):
            writes.append(writer.submit(write, batch.issued(), prediction))  # while the next batch is forecast
            count += int((~np.isnan(prediction.value)).any(axis=(1, 2)).sum())
        for written in writes:
            written.result()
        if not count:
            raise UserError(f"nothing to forecast: a variable needs {SHORTEST_HISTORY} hourly values within 48 hours")
    print(f"Wrote {count} forecasts by {model.manifest.label} to {arguments.out}")
