"""A hindcast's forecasts, alerts and risks as tables. The forecasts are written as they come."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from reefcast.core.arrays import Array
from reefcast.core.series import HORIZON_HOURS
from reefcast.core.times import HOUR_S, hour_moment, moment
from reefcast.core.variables import FORECAST_VARIABLES
from reefcast.durable import replacing
from reefcast.forecast.prediction import Prediction
from reefcast.outlets.csv_file import hour_labels
from reefcast.outlets.files import format_of, warn_if_unplaced
from reefcast.outlets.series import Row, Site
from reefcast_trainer.evaluate.replay import Raising, RuleHour

Write = Callable[[Array, Prediction], None]  # the hour of each forecast, and the forecasts
_COLUMNS = ["issued_at", "valid_at", "variable", "value", "lower", "upper"]
_TIME = pa.timestamp("us", "UTC")
_SCHEMA = pa.schema(zip(_COLUMNS, [_TIME, _TIME, pa.string(), *[pa.float64()] * 3]))
_CHUNK_HOURS = 512
_DECIMALS = 5  # a vertical velocity can be a fraction of a millimetre a second


def _rows(issued: Array, prediction: Prediction, label: Callable[[Array], pa.Array], kind: type) -> pa.Table:
    where = np.nonzero(~np.isnan(prediction.value))
    window, lead, variable = where
    hours, numbers = np.unique(issued[:, None] + np.arange(HORIZON_HOURS + 1), return_inverse=True)
    labels = label(hours)
    columns = [labels.take(numbers[window, 0]), labels.take(numbers[window, lead + 1])]
    columns.append(pa.array(FORECAST_VARIABLES).take(variable))
    columns += [values[where].astype(kind).round(_DECIMALS) for values in (prediction.value, *prediction.band())]
    return pa.table(columns, names=_COLUMNS)


def typed_rows(issued: Array, prediction: Prediction) -> pa.Table:
    return _rows(issued, prediction, lambda hours: pa.array(hours * HOUR_S * 10**6, _TIME), np.float64)


@contextmanager
def _csv(path: Path) -> Iterator[Write]:
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
    with path.open("wb") as file:

        def write(issued: Array, prediction: Prediction) -> None:
            rows = _rows(issued, prediction, lambda hours: pa.array(hour_labels(hours)), np.float32)
            pyarrow.csv.write_csv(rows, file, options)

        file.write(f"{','.join(_COLUMNS)}\n".encode())
        yield write


@contextmanager
def _parquet(path: Path) -> Iterator[Write]:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetWriter(path, _SCHEMA) as writer:
        yield lambda issued, prediction: writer.write_table(typed_rows(issued, prediction))


@contextmanager
def _netcdf(path: Path, site: Site, model: str, slots: list[int]) -> Iterator[Write]:
    """A grid of the time of issue by the lead."""
    from reefcast.outlets.cf import attributes_of
    from reefcast.outlets.netcdf_file import TIME, creating

    leads = np.arange(1, HORIZON_HOURS + 1)
    with creating(path, site, f"Forecasts for {site.name} by the model {model}") as file:
        grid = [file.dataset.createDimension("issued_at").name, file.dataset.createDimension("lead", len(leads)).name]
        issue = TIME | {"standard_name": "forecast_reference_time", "long_name": "time of issue"}
        issued_at = file.add("issued_at", "f8", grid[:1], issue)
        lead = {"standard_name": "forecast_period", "long_name": "lead", "units": "hours"}
        file.add("lead", "i4", grid[1:], dict(lead))[:] = leads
        chunks = {"chunksizes": (_CHUNK_HOURS, len(leads))}
        valid = TIME | {"standard_name": "time", "long_name": "time that is forecast"}
        valid_at = file.add("valid_at", "f8", grid, valid, compression="zlib", **chunks)
        file.coordinates.append("valid_at")
        variables = {}
        for slot in slots:
            name = FORECAST_VARIABLES[slot]
            meaning = attributes_of(name)
            with_band = meaning | {"ancillary_variables": f"{name}_lower {name}_upper"}
            variables[slot] = [file.add_data(name, "f4", grid, with_band, **chunks)]
            for edge in ("lower", "upper"):
                units = {key: value for key, value in meaning.items() if key.startswith("units")}
                described = units | {"long_name": f"{meaning['long_name']}: {edge} edge of the 90 % band"}
                variables[slot].append(file.add_data(f"{name}_{edge}", "f4", grid, described, **chunks))

        def write(issued: Array, prediction: Prediction) -> None:
            made = np.flatnonzero(~np.isnan(prediction.value).all(axis=(1, 2)))
            rows = slice(len(issued_at), len(issued_at) + len(made))
            if made.size:
                issued_at[rows] = issued[made] * HOUR_S
                valid_at[rows] = (issued[made, None] + leads) * HOUR_S
                for part, values in enumerate((prediction.value, *prediction.band())):
                    for slot in slots:
                        variables[slot][part][rows] = np.ma.masked_invalid(values[made, :, slot].round(_DECIMALS))

        yield write


@contextmanager
def writing(path: Path | None, site: Site, model: str, slots: list[int]) -> Iterator[Write]:
    """Each batch is written while the next is forecast. If the block fails, no file is left."""
    if path is None:
        yield lambda _issued, _prediction: None
        return
    kind = format_of(path)
    with replacing(path) as draft:
        opened: AbstractContextManager[Write]
        opened = (
            _netcdf(draft, site, model, slots) if kind == "NetCDF" else (_csv if kind == "CSV" else _parquet)(draft)
        )
        with opened as write, ThreadPoolExecutor(1) as writer:
            writes: list[Future[None]] = []
            yield lambda issued, prediction: writes.append(writer.submit(write, issued, prediction))
            for written in writes:
                written.result()
    if kind == "NetCDF":
        warn_if_unplaced(path, site)


def alert_rows(raisings: Iterable[Raising]) -> Iterator[Row]:
    yield ["since", "until", "name", "basis", "severity", "message"]
    for alert, until_s in raisings:
        until = None if until_s is None else moment(until_s)
        yield [alert.since, until, alert.name, alert.basis, alert.severity, alert.message]


def risk_rows(risks: Iterable[RuleHour]) -> Iterator[Row]:
    yield ["issued_at", "rule", "probability", "warning"]
    for each in risks:
        yield [hour_moment(each.hour), each.rule, each.risk.probability, int(each.warned)]
