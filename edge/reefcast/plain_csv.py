"""Writing the plain CSV: `time` and a column per variable."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from reefcast.core.arrays import Array
from reefcast.core.series import HourlySeries
from reefcast.core.variables import FORECAST_VARIABLES
from reefcast.durable import replacing


def hour_labels(hours: Array) -> Array:
    """ISO 8601 times, in the shape of `hours`."""
    labels: Array = np.datetime_as_string(hours.astype("datetime64[h]"), unit="s", timezone="UTC")
    return labels


def write_plain_csv(path: Path, series: HourlySeries, names: Sequence[str] = FORECAST_VARIABLES) -> None:
    hours, values = series
    kept = ~np.isnan(values).all(axis=1)
    columns = [hour_labels(hours[kept]).tolist()]
    present = np.flatnonzero(~np.isnan(values).all(axis=0)).tolist()
    for variable in present:
        # Sondes repeat a few thousand values, so each is formatted once.
        distinct, where = np.unique(values[kept, variable], return_inverse=True)
        texts = ["" if np.isnan(value) else f"{value + 0:.8g}" for value in distinct]
        columns.append(np.array(texts, object)[where].tolist())
    header = ",".join(["time", *(names[variable] for variable in present)])
    with replacing(path) as draft:
        draft.write_text("\n".join([header, *map(",".join, zip(*columns))]) + "\n")


def weather_beside(path: Path) -> Path:
    """Where the weather goes that belongs to a record of water."""
    return path.with_name(f"{path.stem}.weather.csv")


def as_text(cell: str) -> str:
    """So that a spreadsheet does not run it as a formula."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell
